//! Who we are to Azure.

use std::{error::Error, path::PathBuf, sync::Arc};

use anyhow::{Context, bail, ensure};
use async_trait::async_trait;
use azure_core::{
    cloud::CustomConfiguration,
    credentials::{Secret, TokenCredential},
    error::ErrorKind as SdkErrorKind,
    http::{AsyncRawResponse, ClientOptions, HttpClient, Request, RetryOptions, Transport},
};
use azure_identity::{
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use futures::TryStreamExt;
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio::time::timeout;

use super::realm::Realm;
use crate::cloud::{
    CloudError, ErrorKind,
    azure::cloud_config::{CloudConfig, Key},
    http::{
        json::Object,
        login::{Login, Opened, TOKEN_TIMEOUT},
        reply, rest,
    },
};

type Source = Arc<dyn TokenCredential>;

pub struct Credentials {
    identity: Identity,
    options: ClientOptions,
    login: Login<Source>,
    scope: String,
}

impl Credentials {
    pub fn new(config: &CloudConfig, realm: Realm, http: &reqwest::Client) -> anyhow::Result<Self> {
        let identity = Identity::choose(config)?;
        let http = match identity {
            // The metadata service is link-local, so a proxy would reach its own or none.
            Identity::Managed(_) => rest::client().no_proxy().build()?,
            _ => http.clone(),
        };
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = config.get(Key::AUTHORITY).map_or(realm.authority, |host| &host.text).to_owned();
        let options = ClientOptions {
            cloud: Some(Arc::new(cloud.into())),
            retry: RetryOptions::none(),
            transport: Some(Transport::new(Arc::new(Capped(http)))),
            ..ClientOptions::default()
        };
        // What the SDK finds wrong with the settings should stop the start.
        identity.clone().into_source(options.clone())?;
        Ok(Self { identity, options, login: Login::default(), scope: realm.scope() })
    }

    /// A token, and the source to tell what Azure made of it. The SDK keeps one until shortly before it expires.
    pub async fn token(&self) -> Result<(Secret, Arc<Opened<Source>>), CloudError> {
        let open = || async {
            let source = self.identity.clone().into_source(self.options.clone());
            source.map_err(|error| CloudError::caused_by(ErrorKind::NotApplied, "NoToken", &*error))
        };
        let source = self.login.get(open).await?;
        let answer = timeout(TOKEN_TIMEOUT, source.get_token(&[&self.scope], None)).await;
        match answer {
            Ok(Ok(token)) => Ok((token.token, source)),
            Ok(Err(error)) => {
                let kind = if is_passing(&error) { ErrorKind::NotApplied } else { ErrorKind::Denied };
                Err(CloudError::caused_by(kind, "NoToken", &error))
            }
            Err(_) => Err(CloudError::new(ErrorKind::NotApplied, "NoToken", "the identity service did not answer")),
        }
    }
}

/// Hands the SDK only replies that are short, and successes that have a token in them.
#[derive(Debug)]
struct Capped(reqwest::Client);

#[async_trait]
impl HttpClient for Capped {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let (status, headers, body) = self.0.execute_request(request).await?.deconstruct();
        let body = reply::read(StreamBody::new(body.map_ok(Frame::data)), reply::SHORT_BYTES).await.and_then(|body| {
            let has_token = || Object::parse(&body).is_ok_and(|reply| reply.text("access_token").is_some());
            if !status.is_success() || has_token() { Ok(body) } else { Err(reply::unexpected("a token")) }
        });
        let body = body.map_err(|error| azure_core::Error::new(SdkErrorKind::Io, error))?;
        Ok(AsyncRawResponse::from_bytes(status, headers, body))
    }
}

fn is_passing(error: &azure_core::Error) -> bool {
    let chain = std::iter::successors(Some(error as &(dyn Error + 'static)), |&error| error.source());
    chain.filter_map(|error| error.downcast_ref::<azure_core::Error>()).any(|error| match error.kind() {
        SdkErrorKind::HttpResponse { status, .. } => matches!(u16::from(*status), 408 | 410 | 429 | 500..),
        kind => matches!(kind, SdkErrorKind::Connection | SdkErrorKind::Io),
    })
}

#[derive(Debug, Clone)]
enum Identity {
    Workload { tenant: String, client: String, token_file: PathBuf },
    Managed(Option<UserAssignedId>),
    Secret { tenant: String, client: String, secret: Secret },
}

impl Identity {
    /// In the built-in provider's order. Nothing is tried on the off chance.
    fn choose(config: &CloudConfig) -> anyhow::Result<Self> {
        let managed = config.flag(Key::USE_MANAGED_IDENTITY)? == Some(true);
        let workload = config.flag(Key::USE_WORKLOAD_IDENTITY)? == Some(true);
        ensure!(!(managed && workload), "managed identity and workload identity are both turned on; choose one");
        let need = |key, what| config.get(key).map(|it| it.text.clone()).with_context(|| format!("{what} needs {key}"));

        if workload || config.variable(Key::TOKEN_FILE).is_some() {
            let [tenant, client, file] =
                [Key::TENANT, Key::CLIENT, Key::TOKEN_FILE].map(|key| need(key, "workload identity"));
            let hint = "is the pod labelled azure.workload.identity/use=true?";
            let token_file = file.map_err(|error| anyhow::anyhow!("{error}; {hint}"))?.into();
            Ok(Self::Workload { tenant: tenant?, client: client?, token_file })
        } else if managed {
            Ok(Self::Managed(config.get(Key::MANAGED_IDENTITY).map(|id| user_assigned(&id.text))))
        } else if let Some(secret) = config.get(Key::SECRET) {
            let [tenant, client] = [Key::TENANT, Key::CLIENT].map(|key| need(key, "a client secret"));
            Ok(Self::Secret { tenant: tenant?, client: client?, secret: Secret::new(secret.text.clone()) })
        } else if let Some(certificate) = config.get(Key::CERTIFICATE) {
            bail!(
                "{}: client certificates are not supported; use workload identity, managed identity or a client secret",
                certificate.origin
            )
        } else {
            bail!(
                "no Azure credentials: set AZURE_FEDERATED_TOKEN_FILE for workload identity, \
                 ARM_USE_MANAGED_IDENTITY_EXTENSION=true for managed identity, or AZURE_CLIENT_SECRET"
            )
        }
    }

    fn into_source(self, client_options: ClientOptions) -> anyhow::Result<Source> {
        Ok(match self {
            Self::Workload { tenant, client, token_file } => {
                WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                    credential_options: ClientAssertionCredentialOptions { client_options },
                    tenant_id: Some(tenant),
                    client_id: Some(client),
                    token_file_path: Some(token_file),
                }))?
            }
            Self::Managed(user_assigned_id) => {
                ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
                    user_assigned_id,
                    client_options,
                }))?
            }
            Self::Secret { tenant, client, secret } => ClientSecretCredential::new(
                &tenant,
                client,
                secret,
                Some(ClientSecretCredentialOptions { client_options }),
            )?,
        })
    }
}

fn user_assigned(id: &str) -> UserAssignedId {
    if id.to_lowercase().contains("/subscriptions/") {
        UserAssignedId::ResourceId(id.to_owned())
    } else {
        UserAssignedId::ClientId(id.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The choice, or the refusal, for a file that names an application and has `keys` besides.
    fn chosen(keys: &str, variable: &str) -> String {
        let config = CloudConfig::from_text(&format!("{{tenantId: t, aadClientId: c, {keys}}}"), "azure.json").unwrap();
        let config = config.with_variables(|name| (name == variable).then(|| "/token".into()));
        Identity::choose(&config).map_or_else(|error| error.to_string(), |identity| format!("{identity:?}"))
    }

    #[test]
    fn workload_identity_comes_before_managed_identity_and_that_before_a_secret() {
        let as_on_aks = "aadClientSecret: msi, useManagedIdentityExtension: true";
        assert!(chosen(as_on_aks, "AZURE_FEDERATED_TOKEN_FILE").starts_with("Workload"));
        assert_eq!(chosen(as_on_aks, ""), "Managed(None)");
        assert!(chosen("aadClientSecret: s, aadClientCertPath: p, aadFederatedTokenFile: f", "").starts_with("Secret"));
        assert!(
            chosen("useFederatedWorkloadIdentityExtension: true, aadFederatedTokenFile: f", "").starts_with("Workload")
        );
    }

    #[test]
    fn a_user_assigned_identity_goes_by_client_id_or_resource_id() {
        let assigned = |id| chosen(&format!("useManagedIdentityExtension: true, userAssignedIdentityID: {id}"), "");
        assert!(assigned("0-1").contains("ClientId"));
        assert!(assigned("/SUBSCRIPTIONS/s/a").contains("ResourceId"));
    }

    #[test]
    fn what_is_missing_or_at_odds_is_named() {
        assert!(chosen("useWorkloadIdentityExtension: true", "").contains("AZURE_FEDERATED_TOKEN_FILE"));
        assert!(chosen("useWorkloadIdentityExtension: 1, useManagedIdentityExtension: 1", "").contains("choose one"));
        assert!(chosen("", "").contains("no Azure credentials"));
    }
}
