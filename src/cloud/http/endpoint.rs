//! URLs that stand in for a cloud's own. Errors quote none, since one may hold a password.

use std::{net::IpAddr, str::FromStr};

use anyhow::{Context, ensure};
use http::Uri;

use crate::node::scalar::deserialize_from_str;

/// An `http` or `https` URL with no user and no query.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint(pub String);

/// An endpoint that is sent a bearer token, which must not cross a network in the clear.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TokenEndpoint(pub String);

fn parse(text: &str) -> anyhow::Result<Uri> {
    let is_plain = |uri: &Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.authority().is_some_and(|host| !host.host().is_empty() && !host.as_str().contains('@'))
            && uri.query().is_none()
    };
    text.parse().ok().filter(is_plain).context("expected a URL with no user or query, such as https://example.com")
}

impl FromStr for Endpoint {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        parse(text).map(|_| Self(text.to_owned()))
    }
}

impl FromStr for TokenEndpoint {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let uri = parse(text)?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        ensure!(
            uri.scheme_str() == Some("https") || is_local,
            "the endpoint must be https, or http on loopback, since it is sent a bearer token"
        );
        Ok(Self(text.to_owned()))
    }
}

deserialize_from_str!(Endpoint);
deserialize_from_str!(TokenEndpoint);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_only_over_tls_or_to_loopback() {
        for url in ["https://example.com/a", "http://127.0.0.1:1", "http://[::1]:1", "http://localhost"] {
            assert!(url.parse::<TokenEndpoint>().is_ok(), "{url}");
        }
        for url in ["http://example.com", "http://127.0.0.1.example.com"] {
            assert!(url.parse::<TokenEndpoint>().is_err() && url.parse::<Endpoint>().is_ok(), "{url}");
        }
        for url in ["example.com", "ftp://example.com", "https://me:secret@example.com", "https://example.com/?secret"]
        {
            assert!(!url.parse::<Endpoint>().unwrap_err().to_string().contains("secret"), "{url}");
        }
    }
}
