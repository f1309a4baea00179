//! The node that a scale set would launch.

use super::{
    aks::{self, Assumptions},
    machine_types::{MachineType, is_named_as_arm},
    tags,
};
use crate::{
    cloud::{CloudError, azure::api::scale_set::Blueprint},
    node::{Gap, Machine, Offering, Patch, Product, Quantity, Template, fit::OLDER_LABELS, label, resource},
};

const DISK_ZONE: &str = "topology.disk.csi.azure.com/zone";

/// `machines` has the outcome of looking up each of the set's sizes.
pub fn build(
    blueprint: &Blueprint,
    machines: &[Result<MachineType, CloudError>],
    assumptions: &Assumptions,
) -> Template {
    // The group's state reports the tags that were skipped.
    let (declared, _) = tags::declared(&blueprint.tags);
    let sizes = || blueprint.vm_sizes.iter().zip(machines);
    let mut known: Vec<_> = sizes().filter_map(|(name, machine)| Some((name, machine.as_ref().ok()?))).collect();
    known.sort_by_key(|(_, machine)| (machine.cpus, machine.memory));

    let node = |name: &str, machine| node(blueprint, name, machine, &declared, assumptions);
    let mut nodes = known.iter().map(|(name, machine)| node(name, Some(*machine)));
    let mut template =
        nodes.next().unwrap_or_else(|| node(blueprint.vm_sizes.first().map_or("", String::as_str), None));
    nodes.for_each(|other| template.keep_least(&other));
    if known.windows(2).any(|pair| pair[0].1.arm != pair[1].1.arm) {
        template.warnings.push(format!(
            "the set mixes Arm and x86 architectures, and its template says {}, so a pod that needs one may get the \
             other; use a set for each",
            template.label(label::ARCH).unwrap_or_default()
        ));
    }
    template.apply(&declared);
    if assumptions.labels {
        aks::predict_labels(&mut template, blueprint);
    }
    let products = |spot| sizes().map(move |(name, it)| Product { spot, ..product(blueprint, name, it.as_ref().ok()) });
    Template {
        spot: blueprint.spot,
        products: blueprint.mix.markets().flat_map(products).collect(),
        mix: blueprint.mix,
        zones: zones(blueprint).collect(),
        offering: offering(blueprint),
        gaps: sizes().filter_map(|(name, machine)| Some(gap(name, machine.as_ref().err()?))).collect(),
        ..template
    }
}

/// The node of one size, before what tags declare.
fn node(
    blueprint: &Blueprint,
    name: &str,
    machine: Option<&MachineType>,
    declared: &Patch,
    assumptions: &Assumptions,
) -> Template {
    let mut node = labelled(blueprint, name, machine);
    if let Some(machine) = machine {
        add_hardware(&mut node, machine, blueprint);
    }
    if let Some(gib) = blueprint.disk_gib {
        node.set_resource(resource::EPHEMERAL_STORAGE, Quantity::from_gib(gib));
    }
    let pods = declared.resources.get(resource::PODS).map(|pods| pods.units()).or(assumptions.max_pods.map(u64::from));
    if let Some(pods) = pods {
        node.set_resource(resource::PODS, Quantity::from_units(pods));
    }
    assumptions.reservations.apply(&mut node, pods, blueprint.windows);
    node
}

/// `name` is as the set spells it, which is how its nodes are labelled.
fn labelled(blueprint: &Blueprint, name: &str, machine: Option<&MachineType>) -> Template {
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
    for (alias, key) in OLDER_LABELS {
        if let Some(value) = template.labels.get(key).cloned() {
            template.set_label(alias, &value);
        }
    }
    for (key, value) in tags::plain_labels(&blueprint.tags) {
        template.labels.entry(key.clone()).or_insert_with(|| value.clone());
    }
    template
}

fn add_hardware(template: &mut Template, machine: &MachineType, blueprint: &Blueprint) {
    let threads = blueprint.threads_per_core.map_or(machine.threads_per_core, u64::from);
    let cpus = blueprint.cpus.map_or((machine.cpus / machine.threads_per_core).saturating_mul(threads), u64::from);
    template.set_resource(resource::CPU, Quantity::from_units(cpus.clamp(1, machine.cpus)));
    template.set_resource(resource::MEMORY, machine.memory);
    if machine.accelerators > 0 {
        template.set_resource(machine.accelerator_resource(), Quantity::from_units(machine.accelerators));
    }
}

fn product(blueprint: &Blueprint, name: &str, machine: Option<&MachineType>) -> Product {
    // Azure does not say which model they are.
    let gpus = machine.and_then(|it| Some((it.accelerator_resource().to_owned(), it.accelerators.try_into().ok()?)));
    Product {
        machine_type: name.to_owned(),
        region: blueprint.region.clone(),
        windows: blueprint.windows,
        cpus: Quantity::from_units(machine.map_or(0, |machine| machine.cpus)),
        memory: machine.map(|machine| machine.memory).unwrap_or_default(),
        gpus: gpus.into_iter().filter(|(_, count)| *count > 0).collect(),
        ..Product::default()
    }
}

/// The size's name tells its architecture, so nothing is missing that would keep a pod away.
fn gap(name: &str, error: &CloudError) -> Gap {
    let cause =
        format!("VM size {name} is not known, and resources_cpu and resources_memory tags can stand in: {error}");
    Gap { cause, is_transient: error.is_transient(), may_repel_pods: false }
}

fn zones(blueprint: &Blueprint) -> impl Iterator<Item = String> {
    blueprint.zones.iter().map(|zone| format!("{}-{zone}", blueprint.region))
}

fn offering(blueprint: &Blueprint) -> Option<Offering> {
    let is_plain = !blueprint.has_own_stock && blueprint.mix.markets().eq([blueprint.spot]);
    (is_plain && !blueprint.vm_sizes.is_empty()).then(|| Offering {
        machine_types: blueprint.vm_sizes.iter().map(|size| size.to_lowercase()).collect(),
        zones: if blueprint.zones.is_empty() { [blueprint.region.clone()].into() } else { zones(blueprint).collect() },
        spot: blueprint.spot,
    })
}
