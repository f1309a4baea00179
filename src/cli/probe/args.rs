//! The flags of every command that asks a running server.

use std::path::PathBuf;

use crate::{
    cli::output::Format,
    grpc::{Client, ClientTls},
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The server's gRPC address: HOST:PORT or unix:PATH
    #[arg(long, value_name = "ADDR", env = "OUTRIGGER_SERVER", default_value = "127.0.0.1:8086")]
    server: String,

    #[arg(short, long, value_name = "FORMAT", default_value = "table", ignore_case = true)]
    output: Format,

    /// A client certificate, if the server uses TLS
    #[arg(long, value_name = "FILE", requires_all = ["tls_key", "tls_ca"])]
    tls_cert: Option<PathBuf>,

    /// The client certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// The authority that the server's certificate comes from
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,

    /// The name in the server's certificate, if it is not the host in --server
    #[arg(long, value_name = "NAME", requires = "tls_cert")]
    tls_server_name: Option<String>,
}

impl Args {
    pub async fn connect(self) -> anyhow::Result<(Client, Format)> {
        let Self { server, output, tls_cert, tls_key, tls_ca, tls_server_name: server_name } = self;
        let tls = tls_cert.zip(tls_key).zip(tls_ca).map(|((cert, key), ca)| ClientTls { cert, key, ca, server_name });
        Ok((Client::connect(&server, tls).await?, output))
    }
}
