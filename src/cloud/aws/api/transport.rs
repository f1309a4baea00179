//! The HTTP client beneath the SDK and its credential providers. They get only replies that have been read whole.

use std::{env, path::Path};

use anyhow::{Context, ensure};
use aws_smithy_http_client::{
    Builder, Connector,
    proxy::ProxyConfig,
    tls::{Provider, TlsContext, TrustStore, rustls_provider::CryptoMode},
};
use aws_smithy_runtime_api::client::{
    http::{HttpClient, HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use aws_smithy_types::body::SdkBody;
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

use super::documents;
use crate::{
    cloud::{CloudError, http::reply},
    text_file,
};

/// A page of groups has all their machines in it, at some 700 bytes each.
const GROUPS_BYTES: usize = 72 << 20;

/// A hundred products, of some 10 KB each.
const PRODUCTS_BYTES: usize = 8 << 20;

/// The SDK's usual client, which also trusts the authorities in `AWS_CA_BUNDLE`.
pub fn http_client() -> anyhow::Result<SharedHttpClient> {
    let mut trusted = TrustStore::default();
    if let Some(path) = env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) {
        trusted.add_pem_certificate(read_bundle(path.as_ref()).context("AWS_CA_BUNDLE")?);
    }
    let tls = TlsContext::builder().with_trust_store(trusted).build()?;
    let usual = Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned()).set_sleep_impl(components.and_then(|it| it.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::AwsLc)).tls_context(tls.clone()).build()
    });
    Ok(http_client_fn(move |settings, components| {
        SharedHttpConnector::new(Checking(usual.http_connector(settings, components)))
    }))
}

/// The SDK would panic at a certificate that it cannot parse.
fn read_bundle(path: &Path) -> anyhow::Result<String> {
    let (pem, mut roots) = (text_file::read(path)?, RootCertStore::empty());
    for (index, certificate) in CertificateDer::pem_slice_iter(pem.as_bytes()).enumerate() {
        let is_usable = certificate.is_ok_and(|certificate| roots.add(certificate).is_ok());
        ensure!(is_usable, "certificate {} of {} is malformed", index + 1, path.display());
    }
    ensure!(!roots.is_empty(), "{} has no PEM certificate", path.display());
    Ok(pem)
}

#[derive(Debug)]
struct Checking(SharedHttpConnector);

impl HttpConnector for Checking {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (asked, sent) = (Asked::in_request(&request), self.0.call(request));
        HttpConnectorFuture::new(async move {
            let mut response = sent.await?;
            let body = asked.read(&mut response).await.map_err(|error| ConnectorError::other(error.into(), None))?;
            // The SDK would hold what is left of the body to the length that came with it.
            response.headers_mut().remove("content-length");
            *response.body_mut() = body;
            Ok(response)
        })
    }
}

enum Asked {
    /// Of Auto Scaling, EC2 or STS.
    Action(String),
    Nodegroup,
    Products,
    /// Credentials or the region, from instance metadata, Pod Identity or single sign-on.
    Identity,
}

impl Asked {
    fn in_request(request: &HttpRequest) -> Self {
        let form = request.body().bytes().and_then(|body| str::from_utf8(body).ok()).unwrap_or_default();
        match form.split('&').find_map(|pair| pair.strip_prefix("Action=")) {
            Some(action) => Self::Action(action.to_owned()),
            None if request.uri().contains("/node-groups/") => Self::Nodegroup,
            None if request.headers().get("x-amz-target") == Some("AWSPriceListService.GetProducts") => Self::Products,
            None => Self::Identity,
        }
    }

    fn most_bytes(&self) -> usize {
        match self {
            Self::Action(action) if action == "DescribeAutoScalingGroups" => GROUPS_BYTES,
            Self::Action(action) if action.starts_with("AssumeRole") => reply::SHORT_BYTES,
            Self::Action(_) | Self::Nodegroup => reply::DOCUMENT_BYTES,
            Self::Products => PRODUCTS_BYTES,
            Self::Identity => reply::SHORT_BYTES,
        }
    }

    async fn read(&self, response: &mut HttpResponse) -> Result<SdkBody, CloudError> {
        if !response.status().is_success() {
            return Ok(reply::read(response.take_body(), reply::SHORT_BYTES).await?.into());
        }
        let body = reply::read(response.take_body(), self.most_bytes()).await?;
        Ok(match self {
            Self::Action(action) => documents::checked_xml(action, &body)?.into(),
            Self::Nodegroup => documents::checked_nodegroup(&body)?.into(),
            Self::Products => documents::check_products(&body).map(|()| body)?.into(),
            Self::Identity => body.into(),
        })
    }
}
