//! What a group itself says of the VMs that it launches, on top of its instance templates.

use std::collections::BTreeSet;

use google_cloud_compute_v1::model::{InstanceGroupManager, InstanceGroupManagerVersion};

use super::disks::Disks;
use crate::cloud::gce::api::link::{GroupLink, Project, Scope, TemplateLink, Zone, last_segment};

pub const KUBE_ENV_KEY: &str = "kube-env";

/// It is not `Debug`, because a kube-env holds secrets.
#[derive(Hash)]
pub struct Blueprint {
    pub project: Project,
    pub zones: BTreeSet<Zone>,
    /// The main one, and then any canary.
    pub templates: Vec<TemplateLink>,
    /// From a flexibility policy, best first.
    pub choices: Vec<Choice>,
    /// Whether one of them ranks above all others.
    pub has_favourite: bool,
    /// From the all-instances configuration. It replaces the template's.
    pub kube_env: Option<String>,
    pub has_workload_policy: bool,
}

/// A machine type, and whatever else replaces the template's when Google picks it.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Choice {
    pub machine_type: String,
    pub disks: Disks,
    pub min_cpu_platform: Option<String>,
}

impl Blueprint {
    pub fn of(link: &GroupLink, manager: &InstanceGroupManager) -> Self {
        let zones = match &link.location.scope {
            Scope::Zone(zone) => BTreeSet::from([zone.clone()]),
            Scope::Region(_) => {
                let zones = manager.distribution_policy.iter().flat_map(|policy| &policy.zones);
                zones.filter_map(|zone| Zone::of_link(zone.zone.as_deref()?)).collect()
            }
        };
        let ranked = choices(manager);
        let overrides = manager.all_instances_config.as_ref().and_then(|config| config.properties.as_ref());
        Self {
            project: link.location.project.clone(),
            zones,
            templates: templates(manager).into_iter().filter_map(TemplateLink::parse).collect(),
            has_favourite: matches!(Vec::from_iter(ranked.iter().take(2))[..], [first, next] if first.0 < next.0),
            choices: ranked.into_iter().map(|(_, choice)| choice).collect(),
            kube_env: overrides.and_then(|properties| properties.metadata.get(KUBE_ENV_KEY).cloned()),
            has_workload_policy: manager.resource_policies.as_ref().is_some_and(|all| all.workload_policy.is_some()),
        }
    }
}

/// Versions override the top-level template. All but one have a size of their own, and that one gets the rest.
fn templates(manager: &InstanceGroupManager) -> Vec<&str> {
    let percent = |version: &InstanceGroupManagerVersion| version.target_size.as_ref()?.percent;
    let size = |version: &InstanceGroupManagerVersion| version.target_size.as_ref()?.fixed.or(percent(version));
    let mut versions: Vec<_> = match manager.versions.iter().find(|version| percent(version) == Some(100)) {
        Some(only) => vec![only],
        None => manager.versions.iter().filter(|version| size(version) != Some(0)).collect(),
    };
    versions.sort_by_key(|version| size(version).is_some());
    let links: Vec<_> = versions.iter().filter_map(|version| version.instance_template.as_deref()).collect();
    if links.is_empty() { Vec::from_iter(manager.instance_template.as_deref()) } else { links }
}

fn choices(manager: &InstanceGroupManager) -> BTreeSet<(i32, Choice)> {
    let selections = manager.instance_flexibility_policy.iter().flat_map(|policy| policy.instance_selections.values());
    let ranked = selections.flat_map(|selection| {
        let choice = |name: &String| Choice {
            machine_type: last_segment(name).to_owned(),
            disks: Disks::of(&selection.disks),
            min_cpu_platform: selection.min_cpu_platform.clone(),
        };
        selection.machine_types.iter().map(move |name| (selection.rank.unwrap_or(0), choice(name)))
    });
    ranked.collect()
}
