//! Access tokens: from a credentials file, from the metadata server, or from the cloud config's `token-url`.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, anyhow, bail, ensure};
use google_cloud_auth::credentials::{
    CacheableResource, Credentials, external_account, external_account_authorized_user, impersonated,
    service_account::{self, AccessSpecifier},
    user_account,
};
use http::{Extensions, HeaderMap};
use rustls::pki_types::{PrivatePkcs8KeyDer, pem::PemObject};
use serde_json::Value;
use tokio::{task::spawn_blocking, time::timeout};

use super::issuer::{Issuer, TokenUrl, no_token};
use crate::{
    cloud::{
        CloudError,
        http::login::{Login, Opened, TOKEN_TIMEOUT},
    },
    text_file,
};

#[derive(Clone)]
pub enum Source {
    File(PathBuf),
    TokenUrl(TokenUrl),
    /// A VM's service account, or a pod's under Workload Identity.
    MetadataServer,
}

pub enum Provider {
    Sdk(Credentials),
    Own(Issuer),
}

impl Source {
    /// The order of Google's Application Default Credentials.
    pub fn from_environment() -> Self {
        let named = env::var_os("GOOGLE_APPLICATION_CREDENTIALS").filter(|path| !path.is_empty()).map(PathBuf::from);
        let gclouds = env::var_os("HOME")
            .map(|home| Path::new(&home).join(".config/gcloud/application_default_credentials.json"));
        named.or(gclouds.filter(|path| path.exists())).map_or(Self::MetadataServer, Self::File)
    }

    fn open(&self, scope: &str) -> anyhow::Result<Provider> {
        Ok(match self {
            Self::File(path) => {
                Provider::Sdk(CredentialsFile::read(path)?.open(scope).with_context(|| path.display().to_string())?)
            }
            Self::TokenUrl(token_url) => Provider::Own(Issuer::new(Some(token_url.clone()))),
            Self::MetadataServer => Provider::Own(Issuer::new(None)),
        })
    }
}

impl Provider {
    async fn headers(&self) -> Result<HeaderMap, CloudError> {
        match self {
            Self::Own(issuer) => issuer.headers().await,
            Self::Sdk(credentials) => match credentials.headers(Extensions::new()).await {
                Ok(CacheableResource::New { data, .. }) => Ok(data),
                Ok(CacheableResource::NotModified) => Err(no_token(true, "the SDK gave none")),
                Err(error) => Err(no_token(error.is_transient(), &format!("{:#}", anyhow!(error)))),
            },
        }
    }
}

/// Opens its source on first use, and again after any failure, which also picks up a replaced key. The SDK's
/// credentials never recover from an error that they take for permanent, or from a request that hangs.
pub struct Tokens {
    source: Source,
    /// What a service account's key signs its tokens for, such as `compute`.
    scope: &'static str,
    login: Login<Provider>,
}

impl Tokens {
    pub fn new(source: Source, scope: &'static str) -> anyhow::Result<Self> {
        if let Source::File(path) = &source {
            CredentialsFile::read(path)?;
        }
        Ok(Self { source, scope, login: Login::default() })
    }

    /// The headers that carry a token, and the provider to tell what Google made of it.
    pub async fn headers(&self) -> Result<(HeaderMap, Arc<Opened<Provider>>), CloudError> {
        // A file that never answers must not stop the other clouds, whose thread this is.
        let open = || async {
            let (source, scope) = (self.source.clone(), self.scope);
            let opened = spawn_blocking(move || source.open(scope)).await.unwrap_or_else(|error| Err(error.into()));
            opened.map_err(|error| no_token(false, &format!("{error:#}")))
        };
        let provider = self.login.get(open).await?;
        let headers = timeout(TOKEN_TIMEOUT, provider.headers()).await;
        let headers = headers.unwrap_or_else(|_| Err(no_token(true, "the request for one had no answer")));
        Ok((headers.inspect_err(|_| provider.discard())?, provider))
    }
}

/// Read here rather than by the SDK, whose errors can quote the file, and so the key.
enum CredentialsFile {
    ServiceAccount(Value),
    User(Value),
    Impersonated(Value),
    External(Value),
    ExternalUser(Value),
}

impl CredentialsFile {
    fn read(path: &Path) -> anyhow::Result<Self> {
        Self::parse(&text_file::read(path)?).with_context(|| path.display().to_string())
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        let json: Value = serde_json::from_str(text)
            .map_err(|error| anyhow!("line {} is not JSON; use the file as Google issued it", error.line()))?;
        Ok(match json["type"].as_str() {
            Some("service_account") => {
                for field in ["client_email", "private_key_id", "private_key", "project_id"] {
                    ensure!(json[field].is_string(), "{field} is missing; use the file as Google issued it");
                }
                let key =
                    PrivatePkcs8KeyDer::from_pem_slice(json["private_key"].as_str().unwrap_or_default().as_bytes());
                ensure!(key.is_ok(), "private_key is not a PEM key; check that its line breaks were not escaped twice");
                Self::ServiceAccount(json)
            }
            Some("authorized_user") => Self::User(json),
            Some("impersonated_service_account") => Self::Impersonated(json),
            Some("external_account") => Self::External(json),
            Some("external_account_authorized_user") => Self::ExternalUser(json),
            _ => bail!("type is not that of a Google credentials file, such as service_account or external_account"),
        })
    }

    fn open(self, scope: &str) -> anyhow::Result<Credentials> {
        let built = match self {
            Self::ServiceAccount(json) => service_account::Builder::new(json)
                .with_access_specifier(AccessSpecifier::from_scopes([format!(
                    "https://www.googleapis.com/auth/{scope}"
                )]))
                .build(),
            Self::User(json) => user_account::Builder::new(json).build(),
            Self::Impersonated(json) => impersonated::Builder::new(json).build(),
            Self::External(json) => external_account::Builder::new(json).build(),
            Self::ExternalUser(json) => external_account_authorized_user::Builder::new(json).build(),
        };
        built.map_err(|_| anyhow!("a field is missing or malformed; use the file as Google issued it"))
    }
}
