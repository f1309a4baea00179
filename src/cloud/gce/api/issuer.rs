//! Tokens that we fetch ourselves: the SDK knows no `token-url`, and reads a metadata server's reply of any size.

use std::time::Duration;

use http::{
    HeaderMap, HeaderValue,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use jiff::Timestamp;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{sync::Mutex, time::Instant};

use super::metadata;
use crate::cloud::{
    CloudError, ErrorKind,
    http::{
        reply,
        rest::{self, Reply},
    },
};

/// How long before its end a token is replaced.
const RENEWAL_MARGIN: Duration = Duration::from_mins(1);
const LONGEST_LIFE: Duration = Duration::from_hours(12);

/// A service that exchanges the metadata server's token for its own.
#[derive(Clone)]
pub struct TokenUrl {
    pub url: reqwest::Url,
    pub body: String,
}

pub struct Issuer {
    token_url: Option<TokenUrl>,
    /// Locked during a fetch, so that the calls that wait for one share it.
    issued: Mutex<Option<Issued>>,
}

struct Issued {
    headers: HeaderMap,
    renew_at: Instant,
}

impl Issuer {
    pub fn new(token_url: Option<TokenUrl>) -> Self {
        Self { token_url, issued: Mutex::default() }
    }

    pub async fn headers(&self) -> Result<HeaderMap, CloudError> {
        let mut issued = self.issued.lock().await;
        let current = match (issued.take().filter(|issued| Instant::now() < issued.renew_at), &self.token_url) {
            (Some(current), _) => current,
            (None, Some(token_url)) => exchange(token_url, from_metadata_server().await?).await?,
            (None, None) => from_metadata_server().await?,
        };
        Ok(issued.insert(current).headers.clone())
    }
}

async fn from_metadata_server() -> Result<Issued, CloudError> {
    #[derive(Deserialize)]
    struct Token {
        access_token: String,
        expires_in: Option<u64>,
    }

    let token: Token = read("the metadata server", metadata::get("instance/service-accounts/default/token").await)?;
    Issued::new(&token.access_token, token.expires_in.map_or(LONGEST_LIFE, Duration::from_secs))
}

async fn exchange(token_url: &TokenUrl, identity: Issued) -> Result<Issued, CloudError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Token {
        access_token: String,
        expire_time: String,
    }

    let http = rest::client().build().map_err(|error| no_token(true, &error.to_string()))?;
    let request = http.post(token_url.url.clone()).headers(identity.headers).header(CONTENT_TYPE, "application/json");
    let token: Token = read("token-url", rest::send(request.body(token_url.body.clone()), reply::SHORT_BYTES).await)?;
    let expiry: Timestamp =
        token.expire_time.parse().map_err(|_| no_token(true, "token-url's expireTime is no time"))?;
    Issued::new(&token.access_token, Duration::try_from(expiry.duration_since(Timestamp::now())).unwrap_or_default())
}

/// Errors quote nothing of the reply, which may hold a token.
fn read<T: DeserializeOwned>(issuer: &str, answer: Result<Reply, CloudError>) -> Result<T, CloudError> {
    let failed = |is_transient, why: &str| no_token(is_transient, &format!("{issuer} gave no token: {why}"));
    let Reply { status, body, .. } = answer.map_err(|error| failed(true, error.message()))?;
    if !status.is_success() {
        let is_transient = matches!(status.as_u16(), 408 | 429 | 500..);
        return Err(failed(is_transient, &format!("it answered {status}")));
    }
    serde_json::from_slice(&body).map_err(|_| failed(true, "its reply is not a token with a lifetime"))
}

pub fn no_token(is_transient: bool, why: &str) -> CloudError {
    let advice = "no access token; check the credentials file, Workload Identity or the VM's service account";
    let kind = if is_transient { ErrorKind::NotApplied } else { ErrorKind::Denied };
    CloudError::new(kind, "NoCredentials", &format!("{advice}: {why}"))
}

impl Issued {
    fn new(token: &str, lifetime: Duration) -> Result<Self, CloudError> {
        let bearer = HeaderValue::try_from(format!("Bearer {token}"));
        let mut bearer = bearer.map_err(|_| no_token(true, "the token is malformed"))?;
        bearer.set_sensitive(true);
        let renew_at = Instant::now() + lifetime.min(LONGEST_LIFE).saturating_sub(RENEWAL_MARGIN);
        Ok(Self { headers: HeaderMap::from_iter([(AUTHORIZATION, bearer)]), renew_at })
    }
}
