//! The node that a scale set would launch.

use super::{
    aks::{self, Assumptions},
    machine_types::{MachineType, is_named_as_arm},
    scale_set::Blueprint,
    tags,
};
use crate::{
    cloud::CloudError,
    node::{Machine, Offering, Quantity, Template, label, resource},
};

const DISK_ZONE: &str = "topology.disk.csi.azure.com/zone";

/// Azure's nodes still carry these older labels.
const ALIASES: [(&str, &str); 5] = [
    ("beta.kubernetes.io/arch", label::ARCH),
    ("beta.kubernetes.io/os", label::OS),
    ("beta.kubernetes.io/instance-type", label::INSTANCE_TYPE),
    ("failure-domain.beta.kubernetes.io/region", label::REGION),
    ("failure-domain.beta.kubernetes.io/zone", label::ZONE),
];

/// Without `machine`, tags must give the CPUs and the memory.
pub fn build(
    blueprint: &Blueprint,
    machine: Result<MachineType, CloudError>,
    assumptions: &Assumptions,
) -> Result<Template, CloudError> {
    // The group's state reports the tags that were skipped.
    let (declared, _) = tags::declared(&blueprint.tags);
    let mut template = labelled(blueprint, machine.as_ref().ok());
    match machine {
        Ok(machine) => add_hardware(&mut template, &machine),
        Err(error) if [resource::CPU, resource::MEMORY].iter().all(|name| declared.resources.contains_key(*name)) => {
            template.warnings.push(format!("resources come from tags alone, since the VM size is not known: {error}"));
        }
        Err(error) => {
            let message = format!("{} (resources_cpu and resources_memory tags would do instead)", error.message());
            return Err(CloudError::new(error.kind, error.code(), &message));
        }
    }
    if let Some(gib) = blueprint.disk_gib {
        template.set_resource(resource::EPHEMERAL_STORAGE, Quantity::from_gib(gib));
    }
    if let Some(pods) = assumptions.max_pods {
        template.set_resource(resource::PODS, Quantity::from_units(pods.into()));
    }
    let pods = declared.resources.get(resource::PODS).or(template.capacity.get(resource::PODS)).copied();
    assumptions.reservations.apply(&mut template, pods.unwrap_or_default().units(), blueprint.windows);
    template.apply(&declared);
    if assumptions.labels {
        aks::predict_labels(&mut template, blueprint);
    }
    Ok(Template { spot: blueprint.spot, offering: offering(blueprint), ..template })
}

fn labelled(blueprint: &Blueprint, machine: Option<&MachineType>) -> Template {
    let name = machine.map(|machine| &machine.name).or(blueprint.vm_sizes.first()).map_or("", String::as_str);
    let zone = zones(blueprint).next();
    let mut template = Template::new(Machine {
        machine_type: name,
        region: &blueprint.region,
        // Outside zones, a node gives its fault domain.
        zone: zone.as_deref().unwrap_or("0"),
        os: if blueprint.windows { "windows" } else { "linux" },
        arch: if machine.map_or_else(|| is_named_as_arm(name), |machine| machine.arm) { "arm64" } else { "amd64" },
    });
    template.set_label(DISK_ZONE, zone.as_deref().unwrap_or_default());
    for (alias, key) in ALIASES {
        if let Some(value) = template.labels.get(key).cloned() {
            template.set_label(alias, &value);
        }
    }
    for (key, value) in tags::plain_labels(&blueprint.tags) {
        template.labels.entry(key.clone()).or_insert_with(|| value.clone());
    }
    template
}

fn add_hardware(template: &mut Template, machine: &MachineType) {
    template.set_resource(resource::CPU, Quantity::from_units(machine.cpus));
    template.set_resource(resource::MEMORY, machine.memory);
    if machine.accelerators > 0 {
        template.set_resource(machine.accelerator_resource(), Quantity::from_units(machine.accelerators));
    }
}

fn zones(blueprint: &Blueprint) -> impl Iterator<Item = String> {
    blueprint.zones.iter().map(|zone| format!("{}-{zone}", blueprint.region))
}

fn offering(blueprint: &Blueprint) -> Option<Offering> {
    (!blueprint.has_own_stock && !blueprint.vm_sizes.is_empty()).then(|| Offering {
        machine_types: blueprint.vm_sizes.iter().map(|size| size.to_lowercase()).collect(),
        zones: if blueprint.zones.is_empty() { [blueprint.region.clone()].into() } else { zones(blueprint).collect() },
        spot: blueprint.spot,
    })
}
