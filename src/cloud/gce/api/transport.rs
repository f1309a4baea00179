//! Requests to one of Google's APIs, each with a token.
//!
//! They do not go through the SDK's clients, which read a reply of any size and parse a page as a whole.

use std::env;

use anyhow::Context;
use http::{HeaderValue, Method, StatusCode, header::HOST};
use reqwest::{RequestBuilder, Url};

use super::{
    credentials::{Source, Tokens},
    errors,
};
use crate::cloud::{
    CloudError, TokenEndpoint,
    http::{
        reply,
        rest::{self, Reply},
    },
};

const GOOGLES_DOMAIN: &str = "googleapis.com";

#[derive(Clone, Copy)]
pub struct Api {
    /// The first part of its host's name.
    service: &'static str,
    root: &'static str,
    scope: &'static str,
}

impl Api {
    pub const COMPUTE: Self = Self { service: "compute", root: "/compute/v1", scope: "compute" };
    pub const BILLING: Self = Self { service: "cloudbilling", root: "/v1", scope: "cloud-billing.readonly" };
}

pub struct Transport {
    http: reqwest::Client,
    api: Api,
    /// Ends in the API's root.
    root: String,
    host: Option<HeaderValue>,
    tokens: Tokens,
}

impl Transport {
    pub fn new(api: Api, endpoint: Option<&TokenEndpoint>, source: Source) -> anyhow::Result<Self> {
        let domain = env::var("GOOGLE_CLOUD_UNIVERSE_DOMAIN").unwrap_or_else(|_| GOOGLES_DOMAIN.into());
        let origin =
            endpoint.map_or_else(|| format!("https://{}.{domain}", api.service), |endpoint| endpoint.0.clone());
        let origin = origin.trim_end_matches('/').trim_end_matches(Api::COMPUTE.root).trim_end_matches(api.root);
        let root = format!("{origin}{}", api.root);
        let url: Url = root.parse().context("the endpoint is not a URL")?;
        let host = service_behind(url.host_str().unwrap_or_default(), api.service, &domain)
            .map(HeaderValue::try_from)
            .transpose()?;
        let http = rest::client().http1_only().build().context("cannot set up HTTPS")?;
        Ok(Self { http, api, root, host, tokens: Tokens::new(source, api.scope)? })
    }

    /// `path` follows the API's root, and is made of names that have been checked.
    pub fn request(&self, method: Method, path: &str, query: &[(&str, &str)]) -> Result<RequestBuilder, CloudError> {
        let url = Url::parse_with_params(&format!("{}/{path}", self.root), query);
        let url = url.map_err(|error| CloudError::refused("InvalidRequest", &error.to_string()))?;
        Ok(self.host.iter().fold(self.http.request(method, url), |request, host| request.header(HOST, host)))
    }

    /// Gives a successful reply to a request that needs `permission`.
    pub async fn send(&self, request: RequestBuilder, permission: &str) -> Result<Reply, CloudError> {
        let (headers, source) = self.tokens.headers().await?;
        let reply = rest::send(request.headers(headers), reply::DOCUMENT_BYTES).await?;
        if reply.status.is_success() {
            source.worked();
            return Ok(reply);
        }
        let error = errors::of_call(&reply, &format!("{permission} and, on a VM, the {} access scope", self.api.scope));
        Err(if reply.status == StatusCode::UNAUTHORIZED { source.refused(error) } else { error })
    }
}

/// Google's private addresses, such as `restricted.googleapis.com`, serve every API and must be told which is meant.
fn service_behind(host: &str, service: &str, universe: &str) -> Option<String> {
    let within = |domain| Some((host.strip_suffix(domain)?.strip_suffix('.')?, domain));
    let (name, domain) = within(universe).or_else(|| within(GOOGLES_DOMAIN))?;
    let is_its_own = name.split('.').next() == Some(service) || name.ends_with(&format!("-{service}"));
    (!is_its_own).then(|| format!("{service}.{domain}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_googles_shared_addresses_are_told_the_service() {
        for host in ["restricted.googleapis.com", "compute-vpc.p.googleapis.com"] {
            assert_eq!(service_behind(host, "compute", GOOGLES_DOMAIN).as_deref(), Some("compute.googleapis.com"));
        }
        for host in ["compute.googleapis.com", "compute.us-east1.rep.googleapis.com", "proxy.example.com", "127.0.0.1"]
        {
            assert_eq!(service_behind(host, "compute", GOOGLES_DOMAIN), None, "{host}");
        }
    }
}
