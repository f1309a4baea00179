//! Turns the settings and the SDK's usual environment into clients for the services.

use aws_config::{BehaviorVersion, Region as SdkRegion, SdkConfig, retry::RetryConfig, sts::AssumeRoleProvider};
use aws_sdk_autoscaling::config::{SharedCredentialsProvider, SharedHttpClient};

use super::{
    endpoints::{Overrides, Region},
    partition::Partition,
};
use crate::cloud::{CloudError, Endpoint, ErrorKind};

/// How calls made under `roleArn` appear in CloudTrail.
const ROLE_SESSION_NAME: &str = "outrigger";

pub struct Access {
    pub region: Option<Region>,
    pub role_arn: Option<String>,
    pub external_id: Option<String>,
    pub endpoint: Option<Endpoint>,
    pub price_endpoint: Option<Endpoint>,
    pub price_region: Option<Region>,
    pub overrides: Overrides,
    pub http: SharedHttpClient,
}

pub struct Session {
    pub region: String,
    pub autoscaling: aws_sdk_autoscaling::Client,
    pub ec2: aws_sdk_ec2::Client,
    pub eks: aws_sdk_eks::Client,
    /// `None` in a partition that has no such service.
    pub pricing: Option<aws_sdk_pricing::Client>,
}

impl Access {
    /// May ask instance metadata for the region. Credentials are fetched by the first call that needs them.
    pub async fn open(&self) -> Result<Session, CloudError> {
        let shared = self.load().await;
        let region = shared.region().map(ToString::to_string).filter(|region| !region.is_empty()).ok_or_else(|| {
            CloudError::new(ErrorKind::NotApplied, "NoRegion", "no region was found; set `region` or AWS_REGION")
        })?;
        macro_rules! client {
            ($sdk:ident, $service:literal) => {{
                let mut config = $sdk::config::Builder::from(&shared);
                if let Some(target) = self.overrides.get(&($service.to_owned(), Region(region.clone()))) {
                    // Given a URL, the SDK uses the region for signing alone.
                    config = config.endpoint_url(&target.url.0).region(SdkRegion::new(target.signing_region.0.clone()));
                }
                $sdk::Client::from_conf(config.build())
            }};
        }
        Ok(Session {
            autoscaling: client!(aws_sdk_autoscaling, "autoscaling"),
            ec2: client!(aws_sdk_ec2, "ec2"),
            eks: client!(aws_sdk_eks, "eks"),
            pricing: self.pricing_client(&shared, &region),
            region,
        })
    }

    /// An endpoint for every service holds for this one too, so that setting one keeps all calls from AWS's own hosts.
    fn pricing_client(&self, shared: &SdkConfig, region: &str) -> Option<aws_sdk_pricing::Client> {
        let usual = Partition::of(region).price_region(region)?;
        let region = self.price_region.as_ref().map_or(usual, |region| &region.0);
        let mut config = aws_sdk_pricing::config::Builder::from(shared).region(SdkRegion::new(region.to_owned()));
        if let Some(endpoint) = &self.price_endpoint {
            config = config.endpoint_url(&endpoint.0);
        }
        Some(aws_sdk_pricing::Client::from_conf(config.build()))
    }

    async fn load(&self) -> SdkConfig {
        // This outranks AWS_MAX_ATTEMPTS. A terminate that is sent twice may lower the size twice.
        let mut loader = aws_config::defaults(BehaviorVersion::latest()).retry_config(RetryConfig::disabled());
        loader = loader.http_client(self.http.clone());
        if let Some(region) = &self.region {
            loader = loader.region(SdkRegion::new(region.0.clone()));
        }
        if let Some(endpoint) = &self.endpoint {
            loader = loader.endpoint_url(&endpoint.0);
        }
        let config = loader.load().await;

        let Some(role_arn) = &self.role_arn else { return config };
        let mut role = AssumeRoleProvider::builder(role_arn).session_name(ROLE_SESSION_NAME).configure(&config);
        if let Some(external_id) = &self.external_id {
            role = role.external_id(external_id);
        }
        let credentials = SharedCredentialsProvider::new(role.build().await);
        config.into_builder().credentials_provider(credentials).build()
    }
}
