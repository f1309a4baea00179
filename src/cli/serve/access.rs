//! The flags that say where gRPC is served, and who may do what there.

use std::{path::PathBuf, sync::Arc};

use anyhow::ensure;
use clap::builder::NonEmptyStringValueParser;
use prometheus_client::registry::Registry;

use crate::{
    grpc::{Tls, TlsFiles, Writers},
    net::{Address, Listener},
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where to serve gRPC: HOST:PORT, ":PORT" for every address, or unix:PATH, which has no TLS; may be repeated
    #[arg(long, visible_alias = "address", value_name = "ADDR", default_value = "127.0.0.1:8086")]
    listen: Vec<Address>,

    /// The server's certificate chain, for mutual TLS. All three files are read again when they change
    #[arg(long, visible_alias = "cert", value_name = "FILE", requires_all = ["tls_key", "tls_client_ca"])]
    tls_cert: Option<PathBuf>,

    /// The server's private key
    #[arg(long, visible_alias = "key-cert", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// The authority that clients' certificates must come from
    #[arg(long, visible_alias = "ca-cert", value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,

    /// Let only certificates with this name change anything, or unix:PATH for all who use that socket; may be repeated
    #[arg(long, visible_alias = "tls-writer", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    writer: Vec<String>,

    /// Serve gRPC without TLS beyond loopback. Whoever reaches the port can then delete machines
    #[arg(long, conflicts_with = "tls_cert")]
    allow_plaintext: bool,
}

impl Args {
    pub fn tls(&self, registry: &mut Registry) -> anyhow::Result<Option<Arc<Tls>>> {
        if let (Some(cert), Some(key), client_ca @ Some(_)) =
            (self.tls_cert.clone(), self.tls_key.clone(), self.tls_client_ca.clone())
        {
            return Ok(Some(Arc::new(Tls::load(TlsFiles { cert, key, client_ca }, registry)?)));
        }
        for address in &self.listen {
            if let Address::Tcp(address) = address {
                ensure!(
                    address.is_loopback() || self.allow_plaintext,
                    "--listen {address} is not loopback, and whoever reaches it could delete machines. \
                     Give --tls-cert, --tls-key and --tls-client-ca, or else --allow-plaintext"
                );
            }
        }
        Ok(None)
    }

    pub fn writers(&self) -> anyhow::Result<Writers> {
        for name in &self.writer {
            let Some(path) = Address::socket_path(name) else {
                ensure!(self.tls_cert.is_some(), "--writer {name} names a certificate, and so needs --tls-cert");
                continue;
            };
            let is_served = self.listen.iter().any(|address| matches!(address, Address::Unix(own) if own == path));
            ensure!(is_served, "--writer {name} is not one of the addresses under --listen");
        }
        Ok(Writers(self.writer.clone()))
    }

    pub async fn bind(&self) -> anyhow::Result<Vec<Listener>> {
        let mut listeners = Vec::new();
        for address in &self.listen {
            listeners.push(address.bind().await?);
        }
        Ok(listeners)
    }
}
