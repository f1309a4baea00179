//! Where the server runs, from the metadata server. The SDK asks it only for tokens.

use std::time::Duration;

use super::link::{Project, Zone};
use crate::cloud::{CloudError, ErrorKind};

const TIMEOUT: Duration = Duration::from_secs(5);
const FLAVOR: (&str, &str) = ("Metadata-Flavor", "Google");

pub async fn project() -> Result<Project, CloudError> {
    look_up("project", "project/project-id", |text| text.parse().ok()).await
}

pub async fn zone() -> Result<Zone, CloudError> {
    look_up("zone", "instance/zone", Zone::of_link).await
}

async fn look_up<T>(setting: &str, path: &str, parse: fn(&str) -> Option<T>) -> Result<T, CloudError> {
    let found =
        get(path).await.and_then(|text| parse(text.trim()).ok_or_else(|| anyhow::anyhow!("its answer is malformed")));
    found.map_err(|cause| {
        let message =
            format!("set {setting} in the configuration, since the metadata server did not tell it: {cause:#}");
        CloudError::new(ErrorKind::NotApplied, "MetadataUnavailable", &message)
    })
}

async fn get(path: &str) -> anyhow::Result<String> {
    // The same variable redirects the SDK's token requests.
    let host = std::env::var("GCE_METADATA_HOST").unwrap_or_else(|_| "metadata.google.internal".into());
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    let request = client.build()?.get(format!("http://{host}/computeMetadata/v1/{path}"));
    let response = request.header(FLAVOR.0, FLAVOR.1).timeout(TIMEOUT).send().await?.error_for_status()?;
    let is_googles = response.headers().get(FLAVOR.0).is_some_and(|flavor| flavor == FLAVOR.1);
    anyhow::ensure!(is_googles, "{host} is not Google's");
    Ok(response.text().await?)
}
