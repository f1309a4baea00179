//! Azure's separate clouds.

use std::str::FromStr;

use anyhow::ensure;
use reqwest::Url;

use crate::{
    cloud::TokenEndpoint,
    node::{Invalid, scalar::deserialize_from_str},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Realm {
    pub resource_manager: &'static str,
    pub authority: &'static str,
    /// The Retail Prices API, which is known to cover only the public cloud.
    pub prices: Option<&'static str>,
}

impl Realm {
    pub const PUBLIC: Self = Self {
        resource_manager: "https://management.azure.com",
        authority: "https://login.microsoftonline.com",
        prices: Some("https://prices.azure.com"),
    };
    const CHINA: Self = Self {
        resource_manager: "https://management.chinacloudapi.cn",
        authority: "https://login.chinacloudapi.cn",
        prices: None,
    };
    const US_GOVERNMENT: Self = Self {
        resource_manager: "https://management.usgovcloudapi.net",
        authority: "https://login.microsoftonline.us",
        prices: None,
    };

    /// What a token must be for, whichever endpoint it is sent to.
    pub fn scope(self) -> String {
        format!("{}/.default", self.resource_manager)
    }
}

impl FromStr for Realm {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.to_ascii_lowercase().as_str() {
            "azurepubliccloud" | "azurecloud" => Ok(Self::PUBLIC),
            "azurechinacloud" => Ok(Self::CHINA),
            "azureusgovernmentcloud" | "azureusgovernment" => Ok(Self::US_GOVERNMENT),
            _ => Err(Invalid::new(
                text,
                "AzurePublicCloud, AzureChinaCloud or AzureUSGovernmentCloud; Azure Stack is not supported",
            )),
        }
    }
}

deserialize_from_str!(Realm);

/// Where Resource Manager is, and so where the token goes.
#[derive(Debug, Clone, PartialEq)]
pub struct Endpoint(pub Url);

impl FromStr for Endpoint {
    type Err = anyhow::Error;

    /// Errors quote nothing, since a URL can hold a password.
    fn from_str(text: &str) -> anyhow::Result<Self> {
        let TokenEndpoint(text) = text.parse()?;
        let url: Url = text.parse().map_err(|error| anyhow::anyhow!("the endpoint is not a URL: {error}"))?;
        ensure!(
            url.as_str().trim_end_matches('/') == url.origin().ascii_serialization(),
            "the endpoint must be only a scheme, a host and a port, such as https://management.azure.com"
        );
        Ok(Self(url))
    }
}

deserialize_from_str!(Endpoint);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cloud_has_its_own_hosts() {
        for (name, scope, authority) in [
            ("AZURECLOUD", "https://management.azure.com/.default", "https://login.microsoftonline.com"),
            ("AzureChinaCloud", "https://management.chinacloudapi.cn/.default", "https://login.chinacloudapi.cn"),
            ("AzureUSGovernment", "https://management.usgovcloudapi.net/.default", "https://login.microsoftonline.us"),
        ] {
            let realm: Realm = name.parse().unwrap();
            assert_eq!((realm.scope().as_str(), realm.authority), (scope, authority));
        }
    }

    #[test]
    fn an_endpoint_is_a_bare_origin_that_keeps_a_token_safe() {
        for text in ["https://example.com", "https://example.com:443/", "http://127.0.0.1:80", "http://[::1]:1"] {
            assert!(text.parse::<Endpoint>().is_ok(), "{text}");
        }
        for text in ["example.com", "http://example.com", "https://example.com/arm", "https://a:b@example.com"] {
            assert!(text.parse::<Endpoint>().is_err(), "{text}");
        }
    }
}
