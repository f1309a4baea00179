//! The two sources of tokens: a managed identity endpoint, and Entra ID.

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use axum::{
    Form, Json, Router,
    extract::{Path, Query},
    http::{HeaderMap, StatusCode},
    routing::{get, post},
};
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::task::AbortOnDropHandle;

/// Everything that must stay out of logs has this in it.
pub const HUSH: &str = "hush";
pub const HEADER_SECRET: &str = "hush-header";
pub const CLIENT_SECRET: &str = "hush-secret";
pub const URL_SIGNATURE: &str = "hush-signature";
const FEDERATED_TOKEN: &str = "hush-federated";

pub const TENANT: &str = "00000000-0000-0000-0000-000000000001";
pub const CLIENT: &str = "00000000-0000-0000-0000-000000000002";

type Fields = HashMap<String, String>;

pub fn token_for(resource: &str) -> String {
    format!("hush-token-for-{}", resource.trim_start_matches("https://"))
}

/// What `IDENTITY_ENDPOINT` names.
pub fn managed_identity() -> Router {
    let issue = async |headers: HeaderMap, Query(query): Query<Fields>| {
        let is_assigned = query.get("client_id").is_none_or(|client| client == CLIENT);
        if !is_assigned || headers.get("x-identity-header").is_none_or(|secret| secret != HEADER_SECRET) {
            return Err(StatusCode::BAD_REQUEST);
        }
        let (resource, expires) = (&query["resource"], jiff::Timestamp::now().as_second() + 86_400);
        Ok(Json(json!({
            "access_token": token_for(resource), "token_type": "Bearer", "resource": resource,
            "expires_on": expires.to_string(),
        })))
    };
    Router::new().route("/msi/token", get(issue))
}

/// Entra ID, over TLS because the SDK insists.
pub struct Authority {
    address: SocketAddr,
    folder: TempDir,
    _task: AbortOnDropHandle<()>,
}

impl Authority {
    pub async fn start() -> Self {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
        let tls = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![issued.cert.der().clone()], key.into())
            .unwrap();
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("roots.pem"), issued.cert.pem()).unwrap();
        std::fs::write(folder.path().join("federated-token"), FEDERATED_TOKEN).unwrap();

        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = socket.local_addr().unwrap();
        let router = Router::new().route("/{tenant}/oauth2/v2.0/token", post(exchange));
        let serve = axum::serve(TlsListener(socket, Arc::new(tls).into()), router);
        Self { address, folder, _task: AbortOnDropHandle::new(tokio::spawn(async { serve.await.unwrap() })) }
    }

    /// Makes the server use and trust this authority.
    pub fn env(&self) -> Vec<(String, String)> {
        let host = ("AZURE_AUTHORITY_HOST".into(), format!("https://{}/", self.address));
        vec![host, ("SSL_CERT_FILE".into(), self.file("roots.pem"))]
    }

    /// The service account token that Kubernetes would project into the pod.
    pub fn federated_token_file(&self) -> String {
        self.file("federated-token")
    }

    fn file(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }
}

async fn exchange(Path(tenant): Path<String>, Form(form): Form<Fields>) -> (StatusCode, Json<Value>) {
    let has = |name: &str, value: &str| form.get(name).is_some_and(|given| given == value);
    let is_proven = has("client_secret", CLIENT_SECRET) || has("client_assertion", FEDERATED_TOKEN);
    if tenant != TENANT || !has("client_id", CLIENT) || !has("grant_type", "client_credentials") || !is_proven {
        let description = "AADSTS7000215: Invalid client secret provided.";
        let error = json!({"error": "invalid_client", "error_codes": [7_000_215], "error_description": description});
        return (StatusCode::UNAUTHORIZED, Json(error));
    }
    let token = token_for(form["scope"].strip_suffix("/.default").unwrap());
    (StatusCode::OK, Json(json!({"token_type": "Bearer", "expires_in": 3599, "access_token": token})))
}

struct TlsListener(TcpListener, TlsAcceptor);

impl axum::serve::Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = self.0.accept().await.unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
