//! The HTTP client beneath the SDK.
//!
//! The SDK's core logs bearer tokens, follows links to any host, and hides `Retry-After` and the details of errors.
//! So it is given no token and sees no failed response: both stay in here.

use std::{fmt, time::Duration};

use async_trait::async_trait;
use azure_core_legacy::{self as sdk, auth::AccessToken};
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use reqwest::{RequestBuilder, Url};

use super::{credentials::Credentials, errors};
use crate::cloud::{CloudError, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Azure's load balancers forget an idle connection, without a word, after four minutes.
const IDLE_TIMEOUT: Duration = Duration::from_mins(1);
/// The largest real answer, a region's VM sizes, is a few MiB.
const MOST_BYTES: usize = 32 << 20;

pub fn http_client() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("outrigger/", env!("CARGO_PKG_VERSION")))
}

pub struct Transport {
    http: reqwest::Client,
    endpoint: Url,
    credentials: Credentials,
}

/// A successful answer.
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Transport {
    pub fn new(http: reqwest::Client, endpoint: Url, credentials: Credentials) -> Self {
        Self { http, endpoint, credentials }
    }

    pub fn endpoint(&self) -> &Url {
        &self.endpoint
    }

    pub async fn get(&self, url: &Url) -> Result<Reply, CloudError> {
        self.send(self.request(Method::GET, url)?).await
    }

    fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder, CloudError> {
        let (ours, theirs) = (self.endpoint.origin(), url.origin());
        if theirs != ours {
            let [ours, theirs] = [ours, theirs].map(|origin| origin.ascii_serialization());
            let message = format!("a link in Azure's answer leads to {theirs}, and the token goes only to {ours}");
            return Err(CloudError::refused(errors::FOREIGN_LINK, &message));
        }
        Ok(self.http.request(method, url.clone()))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Reply, CloudError> {
        let token = self.credentials.token().await?;
        let mut response = request.bearer_auth(token.secret()).send().await.map_err(unanswered)?;
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unanswered)? {
            if body.len() + chunk.len() > MOST_BYTES {
                return Err(errors::malformed(&format!("an answer is larger than {} MiB", MOST_BYTES >> 20)));
            }
            body.extend_from_slice(&chunk);
        }
        let reply = Reply { status, headers, body: body.into() };
        if status.is_success() { Ok(reply) } else { Err(errors::from_reply(status, reply.retry_after(), &reply.body)) }
    }

    async fn relay(&self, request: &sdk::Request) -> Result<sdk::Response, CloudError> {
        let method = Method::from_bytes(request.method().as_ref().as_bytes());
        let (Ok(method), sdk::Body::Bytes(body)) = (method, request.body()) else {
            return Err(CloudError::unsupported("this kind of request"));
        };
        let mut outgoing = self.request(method, request.url())?.body(body.clone());
        for (name, value) in request.headers().iter().filter(|(name, _)| **name != sdk::headers::AUTHORIZATION) {
            outgoing = outgoing.header(name.as_str(), value.as_str());
        }
        let reply = self.send(outgoing).await?;

        let mut headers = sdk::headers::Headers::new();
        for (name, value) in reply.headers.iter().filter_map(|(name, value)| Some((name, value.to_str().ok()?))) {
            headers.insert(name.to_string(), value.to_owned());
        }
        let status = sdk::StatusCode::try_from(reply.status.as_u16()).unwrap_or(sdk::StatusCode::Ok);
        Ok(sdk::Response::new(status, headers, Box::pin(futures::stream::iter([Ok(reply.body)]))))
    }
}

impl Reply {
    pub fn retry_after(&self) -> Option<Duration> {
        errors::parse_retry_after(self.headers.get(http::header::RETRY_AFTER)?.to_str().ok()?)
    }
}

fn unanswered(error: reqwest::Error) -> CloudError {
    let (kind, code) = match error.is_connect() {
        true => (ErrorKind::NotApplied, "ConnectionFailed"),
        false => (ErrorKind::Unknown, "NoAnswer"),
    };
    // An operation's URL is signed.
    CloudError::caused_by(kind, code, &error.without_url())
}

#[async_trait]
impl sdk::HttpClient for Transport {
    /// [`errors::from_sdk`] takes the error out again.
    async fn execute_request(&self, request: &sdk::Request) -> sdk::Result<sdk::Response> {
        self.relay(request).await.map_err(|error| sdk::Error::new(sdk::error::ErrorKind::Other, error))
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").field("endpoint", &self.endpoint.as_str()).finish_non_exhaustive()
    }
}

/// What the SDK gets in place of a credential.
#[derive(Debug)]
pub struct NoCredential;

#[async_trait]
impl sdk::auth::TokenCredential for NoCredential {
    async fn get_token(&self, _scopes: &[&str]) -> sdk::Result<AccessToken> {
        Ok(AccessToken::new("none", std::time::UNIX_EPOCH.into()))
    }

    async fn clear_cache(&self) -> sdk::Result<()> {
        Ok(())
    }
}
