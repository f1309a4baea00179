//! A `gce` entry of `clouds`, and the built-in provider's cloud config.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, bail, ensure};
use reqwest::Url;
use serde::Deserialize;

use super::{
    api::{
        client::Client,
        credentials::Source,
        issuer::TokenUrl,
        link::{GroupLink, Project, Region, Scope, Zone},
        transport::{Api, Transport},
    },
    backend::Gce,
    discovery::{Discovery, Selection, Spec},
    prices::billing::Billing,
};
use crate::{
    cloud::{
        Cloud, Context, Flags, Gpus, NamedGroup, Settings, TokenEndpoint, ini,
        settings::{bounds_by_name, ensure_selected},
    },
    node::scalar,
};

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    #[serde(deserialize_with = "scalar::or_empty")]
    nodes: Vec<NamedGroup<GroupLink>>,
    #[serde(deserialize_with = "scalar::or_empty")]
    auto_discovery: Vec<Spec>,
    project: Option<Project>,
    zone: Option<Zone>,
    region: Option<Region>,
    /// Search every zone of the region. It has nothing to do with regional groups.
    #[serde(deserialize_with = "scalar::flag")]
    regional: bool,
    #[serde(deserialize_with = "scalar::flag")]
    discover_regional_groups: bool,
    cloud_config: Option<PathBuf>,
    credentials_file: Option<PathBuf>,
    endpoint: Option<TokenEndpoint>,
    price_endpoint: Option<TokenEndpoint>,
}

impl Settings for Config {
    fn from_flags(flags: &Flags) -> anyhow::Result<Self> {
        ensure!(flags.grow_by.is_none(), "--grow-by does not apply to gce, where groups grow by name if they can");
        Ok(Self {
            nodes: flags.named_groups()?,
            auto_discovery: flags.discovery_specs()?,
            regional: flags.regional,
            cloud_config: flags.cloud_config.clone(),
            ..Self::default()
        })
    }

    fn gpus(&self) -> Gpus {
        Gpus {
            label: "cloud.google.com/gke-accelerator",
            types: &[
                "nvidia-tesla-k80",
                "nvidia-tesla-p100",
                "nvidia-tesla-v100",
                "nvidia-tesla-p4",
                "nvidia-tesla-t4",
            ],
        }
    }

    fn files(&self) -> Vec<&Path> {
        [self.cloud_config.as_deref(), self.credentials_file.as_deref()].into_iter().flatten().collect()
    }

    fn validate(&self) -> anyhow::Result<()> {
        ensure_selected(&self.nodes, &self.auto_discovery)?;
        ensure!(
            self.zone.is_none() || self.region.is_none(),
            "set zone to search one zone or region to search all of its zones, not both"
        );
        bounds_by_name(&self.nodes).map(drop)
    }

    fn connect(&self, context: Context) -> anyhow::Result<Arc<dyn Cloud>> {
        let file = self.cloud_config.as_deref().map(CloudConfig::read).transpose()?.unwrap_or_default();
        let selection = Selection::new(bounds_by_name(&self.nodes)?, self.discovery(&context.name, &file)?);
        let source = match (&self.credentials_file, file.token_url) {
            (Some(path), _) => Source::File(path.clone()),
            (None, Some(token_url)) => Source::TokenUrl(token_url),
            (None, None) => Source::from_environment(),
        };
        let compute = Transport::new(Api::COMPUTE, self.endpoint.as_ref(), source.clone())?;
        // An entry that was pointed away from Google must not reach it for prices.
        let billing = Transport::new(Api::BILLING, self.price_endpoint.as_ref().or(self.endpoint.as_ref()), source)?;
        let billing = Billing::new(billing, context.meter.clone());
        Ok(Arc::new(Gce::new(Client::new(compute, context.meter), selection, billing)))
    }
}

impl Config {
    fn discovery(&self, cloud: &str, file: &CloudConfig) -> anyhow::Result<Discovery> {
        let scope = match (&self.zone, &self.region, &file.local_zone) {
            (Some(zone), _, _) => Some(Scope::Zone(zone.clone())),
            (None, Some(region), _) => Some(Scope::Region(region.clone())),
            (None, None, Some(Scope::Region(region))) if !self.regional && !self.auto_discovery.is_empty() => {
                bail!("the cloud config's local-zone is the region {region}: name a zone, or set regional (--regional)")
            }
            (None, None, local_zone) => local_zone.clone(),
        };
        Ok(Discovery {
            cloud: cloud.to_owned(),
            specs: self.auto_discovery.clone(),
            project: self.project.clone().or_else(|| file.project.clone()),
            scope,
            whole_region: self.regional,
            regional_groups: self.discover_regional_groups,
        })
    }
}

/// The file is shared with the cloud controller, so keys that mean nothing here are no error.
#[derive(Default)]
struct CloudConfig {
    project: Option<Project>,
    local_zone: Option<Scope>,
    token_url: Option<TokenUrl>,
}

impl CloudConfig {
    fn read(path: &Path) -> anyhow::Result<Self> {
        let sections = ini::read(path)?;
        let Some(global) = sections.iter().find(|section| section.name == "global") else {
            ensure!(sections.is_empty(), "{} has no [global] section", path.display());
            return Ok(Self::default());
        };
        let project = parse_key(global, "project-id", "a project id, such as my-project", |text| text.parse().ok())?;
        let local_zone = parse_key(global, "local-zone", "a zone or a region, such as us-central1-a", |text| {
            text.parse().map(Scope::Zone).or_else(|_| text.parse().map(Scope::Region)).ok()
        })?;
        let url = match global.get("token-url")? {
            // The cloud controller's way to say that there is none.
            Some("nil") => None,
            _ => parse_key(global, "token-url", "an http or https URL", parse_http_url)?,
        };
        let body = global.get("token-body")?.unwrap_or_default().to_owned();
        Ok(Self { project, local_zone, token_url: url.map(|url| TokenUrl { url, body }) })
    }
}

fn parse_key<T>(
    section: &ini::Section,
    key: &str,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> anyhow::Result<Option<T>> {
    let parse = |text| parse(text).with_context(|| format!("{}: {key} is not {expected}", section.place_of(key)));
    section.get(key)?.map(parse).transpose()
}

fn parse_http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}
