//! The facts that templates are built from, each remembered for as long as it can be trusted.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::{
    client::{Client, TYPES_PER_CALL},
    image::{Image, PARAMETER_PREFIX},
    launch::{Settings, Source, TemplateRef},
    machine_types::MachineType,
    nodegroup::{Nodegroup, NodegroupRef},
};
use crate::cloud::{Cache, CloudError, ErrorKind, Meter};

/// For what a user may edit. Long enough for the groups of one round of templates to share a call.
const BRIEFLY: Duration = Duration::from_mins(1);

/// For what cannot be edited, but only replaced.
const ALL_DAY: Duration = Duration::from_hours(24);

pub struct Catalog {
    settings: Cache<Source, Settings>,
    images: Cache<String, Image>,
    nodegroups: Cache<NodegroupRef, Nodegroup>,
    zone_ids: Cache<(), HashMap<String, String>>,
    /// Types never change, and there are few enough to keep them all.
    machine_types: Mutex<HashMap<String, MachineType>>,
}

impl Catalog {
    pub fn new(meter: &Meter) -> Self {
        Self {
            settings: Cache::new("launch_settings", meter),
            images: Cache::new("images", meter),
            nodegroups: Cache::new("nodegroups", meter),
            zone_ids: Cache::new("zones", meter),
            machine_types: Mutex::default(),
        }
    }

    pub async fn settings(&self, client: &Client, source: &Source) -> Result<Arc<Settings>, CloudError> {
        let lifetime =
            if matches!(source, Source::Template(template) if template.is_alias()) { BRIEFLY } else { ALL_DAY };
        let fetch = async {
            match source {
                Source::Configuration(name) => client.launch_configuration(name).await.map(Settings::from),
                Source::Template(template) => launch_template(client, template).await,
            }
        };
        self.settings.get(source.clone(), lifetime, fetch).await
    }

    pub async fn image(&self, client: &Client, id: &str) -> Result<Arc<Image>, CloudError> {
        if id.starts_with(PARAMETER_PREFIX) {
            let message = format!("allow ssm:GetParameters in the IAM policy, so that EC2 can resolve {id}");
            return Err(CloudError::new(ErrorKind::Denied, "UnresolvedImage", &message));
        }
        self.images.get(id.to_owned(), ALL_DAY, async { client.image(id).await.map(Image::from) }).await
    }

    pub async fn nodegroup(&self, client: &Client, nodegroup: &NodegroupRef) -> Result<Arc<Nodegroup>, CloudError> {
        let fetch = async { client.nodegroup(nodegroup).await.map(Nodegroup::from) };
        self.nodegroups.get(nodegroup.clone(), BRIEFLY, fetch).await
    }

    /// The built-in provider's policy does not allow this call, so a denial is an answer and is remembered as one.
    pub async fn zone_id(&self, client: &Client, zone: &str) -> Result<Option<String>, CloudError> {
        let mut denial = None;
        let fetch = async {
            match client.zones().await {
                Ok(zones) => Ok(zones.into_iter().filter_map(|zone| zone.zone_name.zip(zone.zone_id)).collect()),
                Err(error) if error.kind == ErrorKind::Denied => {
                    denial = Some(error);
                    Ok(HashMap::new())
                }
                Err(error) => Err(error),
            }
        };
        let ids = self.zone_ids.get((), ALL_DAY, fetch).await?;
        if let Some(error) = denial {
            tracing::info!(%error, "zone ids cannot be looked up, so some templates lack that label");
        }
        Ok(ids.get(zone).cloned())
    }

    /// Those of the named types that EC2 describes, in the order asked.
    pub async fn machine_types(&self, client: &Client, names: &[String]) -> Result<Vec<MachineType>, CloudError> {
        let mut missing: Vec<_> = {
            let known = self.machine_types.lock();
            names.iter().filter(|name| !known.contains_key(*name)).cloned().collect()
        };
        missing.sort();
        missing.dedup();
        for batch in missing.chunks(TYPES_PER_CALL) {
            let described = client.instance_types(batch).await?;
            let types = described.iter().filter_map(MachineType::of).map(|machine| (machine.name.clone(), machine));
            self.machine_types.lock().extend(types);
        }
        let known = self.machine_types.lock();
        Ok(names.iter().filter_map(|name| known.get(name).cloned()).collect())
    }
}

/// Resolving an image parameter may take a permission that existing policies lack, so it has a call of its own.
async fn launch_template(client: &Client, template: &TemplateRef) -> Result<Settings, CloudError> {
    let plain = client.launch_template(template, false).await?;
    if !plain.image_id().is_some_and(|id| id.starts_with(PARAMETER_PREFIX)) {
        return Ok(plain.into());
    }
    match client.launch_template(template, true).await {
        Err(error) if matches!(error.kind, ErrorKind::Denied | ErrorKind::Refused(_)) => Ok(plain.into()),
        resolved => resolved.map(Settings::from),
    }
}
