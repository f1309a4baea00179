//! Access tokens: from a credentials file, from the metadata server, or from the cloud config's `token-url`.

use std::{
    env, fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use google_cloud_auth::{
    credentials::{
        CacheableResource, Credentials, CredentialsProvider, EntityTag, external_account,
        external_account_authorized_user, impersonated, mds,
        service_account::{self, AccessSpecifier},
        user_account,
    },
    errors::CredentialsError,
};
use http::{
    Extensions, HeaderMap, HeaderValue,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustls::pki_types::{PrivatePkcs8KeyDer, pem::PemObject};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::text_file;

const COMPUTE_SCOPE: &str = "https://www.googleapis.com/auth/compute";

/// Shorter than a call's own time limit, so that a call that never had a token is known not to have been sent.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(10);

/// How long before its end a token from `token-url` is replaced.
const RENEWAL_MARGIN: Duration = Duration::from_mins(1);

type Headers = Result<CacheableResource<HeaderMap>, CredentialsError>;

pub enum Source {
    File(PathBuf),
    TokenUrl(TokenUrl),
    /// A VM's service account, or a pod's under Workload Identity.
    MetadataServer,
}

#[derive(Clone)]
pub struct TokenUrl {
    pub url: reqwest::Url,
    pub body: String,
}

impl Source {
    /// The order of Google's Application Default Credentials.
    pub fn from_environment() -> Self {
        let named = env::var_os("GOOGLE_APPLICATION_CREDENTIALS").filter(|path| !path.is_empty()).map(PathBuf::from);
        let gclouds = env::var_os("HOME")
            .map(|home| Path::new(&home).join(".config/gcloud/application_default_credentials.json"));
        named.or(gclouds.filter(|path| path.exists())).map_or(Self::MetadataServer, Self::File)
    }

    /// The SDK starts to fetch a token at once.
    fn open(&self) -> anyhow::Result<Credentials> {
        match self {
            Self::File(path) => CredentialsFile::read(path)?.open().with_context(|| path.display().to_string()),
            Self::TokenUrl(target) => Ok(Exchange::new(target.clone())?.into()),
            Self::MetadataServer => Ok(mds::Builder::default().build()?),
        }
    }
}

/// Opens its source on first use, and again after any failure. The SDK's credentials never recover from an error
/// that they take for permanent, such as a Workload Identity binding that has yet to take effect, or from a request
/// that hangs.
#[derive(Clone)]
pub struct Tokens {
    source: Arc<Source>,
    opened: Arc<Mutex<Option<Credentials>>>,
}

impl Tokens {
    pub fn new(source: Source) -> anyhow::Result<Self> {
        if let Source::File(path) = &source {
            CredentialsFile::read(path)?;
        }
        Ok(Self { source: Arc::new(source), opened: Arc::default() })
    }

    /// Makes the next call start afresh, which also picks up a replaced key.
    pub fn forget(&self) {
        self.opened.lock().take();
    }

    fn credentials(&self) -> anyhow::Result<Credentials> {
        let mut opened = self.opened.lock();
        let credentials = opened.take().map_or_else(|| self.source.open(), Ok)?;
        Ok(opened.insert(credentials).clone())
    }
}

impl CredentialsProvider for Tokens {
    async fn headers(&self, extensions: Extensions) -> Headers {
        let credentials =
            self.credentials().map_err(|error| CredentialsError::from_msg(false, format!("{error:#},")))?;
        let headers = timeout(TOKEN_TIMEOUT, credentials.headers(extensions)).await;
        headers
            .unwrap_or_else(|elapsed| Err(CredentialsError::from_source(true, elapsed)))
            .inspect_err(|_| self.forget())
    }

    /// Agrees with what the SDK's clients expect, to save asking the metadata server.
    async fn universe_domain(&self) -> Option<String> {
        env::var("GOOGLE_CLOUD_UNIVERSE_DOMAIN").ok()
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokens").finish_non_exhaustive()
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

    fn open(self) -> anyhow::Result<Credentials> {
        let built = match self {
            Self::ServiceAccount(json) => service_account::Builder::new(json)
                .with_access_specifier(AccessSpecifier::from_scopes([COMPUTE_SCOPE]))
                .build(),
            Self::User(json) => user_account::Builder::new(json).build(),
            Self::Impersonated(json) => impersonated::Builder::new(json).build(),
            Self::External(json) => external_account::Builder::new(json).build(),
            Self::ExternalUser(json) => external_account_authorized_user::Builder::new(json).build(),
        };
        built.map_err(|_| anyhow!("a field is missing or malformed; use the file as Google issued it"))
    }
}

/// Trades the metadata server's token for the one that `token-url` issues.
struct Exchange {
    target: TokenUrl,
    identity: Credentials,
    http: reqwest::Client,
    /// Locked during a trade, so that the calls that wait for one share it.
    issued: tokio::sync::Mutex<Option<Issued>>,
}

struct Issued {
    headers: HeaderMap,
    renew_at: Instant,
}

impl Exchange {
    fn new(target: TokenUrl) -> anyhow::Result<Self> {
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(Self { target, identity: mds::Builder::default().build()?, http, issued: tokio::sync::Mutex::default() })
    }

    async fn trade(&self) -> Result<Issued, CredentialsError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Reply {
            access_token: String,
            expire_time: String,
        }

        let malformed =
            || CredentialsError::from_msg(false, "token-url did not answer with accessToken and expireTime,");
        let failed = |error: reqwest::Error| {
            let is_transient = error.status().is_none_or(|status| status.is_server_error() || status == 429);
            CredentialsError::new(is_transient, "token-url gave no token,", error.without_url())
        };
        let CacheableResource::New { data: identity, .. } = self.identity.headers(Extensions::new()).await? else {
            return Err(CredentialsError::from_msg(true, "the metadata server gave no token,"));
        };
        let request =
            self.http.post(self.target.url.clone()).headers(identity).header(CONTENT_TYPE, "application/json");
        let response =
            request.body(self.target.body.clone()).send().await.and_then(reqwest::Response::error_for_status);
        let body = response.map_err(failed)?.bytes().await.map_err(failed)?;

        let reply: Reply = serde_json::from_slice(&body).map_err(|_| malformed())?;
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", reply.access_token)).map_err(|_| malformed())?;
        bearer.set_sensitive(true);
        let expiry: Timestamp = reply.expire_time.parse().map_err(|_| malformed())?;
        let lifetime = Duration::try_from(expiry.duration_since(Timestamp::now())).unwrap_or_default();
        let renew_at = Instant::now() + lifetime.min(Duration::from_hours(12)).saturating_sub(RENEWAL_MARGIN);
        Ok(Issued { headers: HeaderMap::from_iter([(AUTHORIZATION, bearer)]), renew_at })
    }
}

impl CredentialsProvider for Exchange {
    async fn headers(&self, _: Extensions) -> Headers {
        let mut issued = self.issued.lock().await;
        let current = match issued.take().filter(|issued| Instant::now() < issued.renew_at) {
            Some(current) => current,
            None => self.trade().await?,
        };
        Ok(CacheableResource::New { entity_tag: EntityTag::new(), data: issued.insert(current).headers.clone() })
    }

    async fn universe_domain(&self) -> Option<String> {
        None
    }
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchange").finish_non_exhaustive()
    }
}
