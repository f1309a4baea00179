//! Requests to Resource Manager, each with a token.
//!
//! They do not go through the SDK, whose core logs tokens, follows links to any host and parses a page as a whole.

use http::{Method, StatusCode};
use reqwest::{RequestBuilder, Url};

use super::{credentials::Credentials, errors};
use crate::cloud::{
    CloudError,
    http::{
        reply,
        rest::{self, Reply},
    },
};

pub struct Transport {
    http: reqwest::Client,
    endpoint: Url,
    credentials: Credentials,
}

impl Transport {
    pub fn new(http: reqwest::Client, endpoint: Url, credentials: Credentials) -> Self {
        Self { http, endpoint, credentials }
    }

    /// `path` is a resource's id, and each of `more` is one further segment, whatever it holds.
    pub fn url(&self, path: &str, more: &[&str], query: &[(&str, &str)]) -> Url {
        let mut url = self.endpoint.clone();
        url.set_path(path);
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(more);
        }
        url.query_pairs_mut().extend_pairs(query);
        url
    }

    pub fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, CloudError> {
        let (ours, theirs) = (self.endpoint.origin(), url.origin());
        if theirs != ours {
            let [ours, theirs] = [ours, theirs].map(|origin| origin.ascii_serialization());
            let message = format!("a link in Azure's answer leads to {theirs}, and the token goes only to {ours}");
            return Err(CloudError::refused(errors::FOREIGN_LINK, &message));
        }
        Ok(self.http.request(method, url))
    }

    /// Gives a successful reply. `throttled` is shown a 429.
    pub async fn send(&self, request: RequestBuilder, throttled: impl FnOnce(&Reply)) -> Result<Reply, CloudError> {
        let (token, source) = self.credentials.token().await?;
        let reply = rest::send(request.bearer_auth(token.secret()), reply::DOCUMENT_BYTES).await?;
        if reply.status.is_success() {
            source.worked();
            return Ok(reply);
        }
        if reply.status == StatusCode::TOO_MANY_REQUESTS {
            throttled(&reply);
        }
        let error = errors::from_reply(reply.status, reply.retry_after(), &reply.body);
        Err(if reply.status == StatusCode::UNAUTHORIZED { source.refused(error) } else { error })
    }
}
