//! What the metadata server tells: where the server runs, and its service account's token.

use std::time::Duration;

use tokio::time::timeout;

use super::link::{Project, Zone};
use crate::cloud::{
    CloudError, ErrorKind,
    http::{
        reply,
        rest::{self, Reply},
    },
};

const TIMEOUT: Duration = Duration::from_secs(5);
const FLAVOR: (&str, &str) = ("Metadata-Flavor", "Google");

pub async fn project() -> Result<Project, CloudError> {
    look_up("project", "project/project-id", |text| text.parse().ok()).await
}

pub async fn zone() -> Result<Zone, CloudError> {
    look_up("zone", "instance/zone", Zone::of_link).await
}

async fn look_up<T>(setting: &str, path: &str, parse: fn(&str) -> Option<T>) -> Result<T, CloudError> {
    let text = timeout(TIMEOUT, text_at(path)).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    let found = text.and_then(|text| parse(text.trim()).ok_or_else(|| anyhow::anyhow!("its answer is malformed")));
    found.map_err(|cause| {
        let message =
            format!("set {setting} in the configuration, since the metadata server did not tell it: {cause:#}");
        CloudError::new(ErrorKind::NotApplied, "MetadataUnavailable", &message)
    })
}

async fn text_at(path: &str) -> anyhow::Result<String> {
    let reply = get(path).await?;
    anyhow::ensure!(reply.status.is_success(), "it answered {}", reply.status);
    anyhow::ensure!(reply.header(FLAVOR.0) == Some(FLAVOR.1), "what answered is not Google's");
    Ok(String::from_utf8_lossy(&reply.body).into_owned())
}

pub async fn get(path: &str) -> Result<Reply, CloudError> {
    let host = std::env::var("GCE_METADATA_HOST").unwrap_or_else(|_| "metadata.google.internal".into());
    let client = rest::client().no_proxy().tls_certs_only([]).build();
    let client = client.map_err(|error| CloudError::caused_by(ErrorKind::NotApplied, "NoClient", &error))?;
    let request = client.get(format!("http://{host}/computeMetadata/v1/{path}"));
    rest::send(request.header(FLAVOR.0, FLAVOR.1), reply::SHORT_BYTES).await
}
