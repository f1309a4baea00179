//! Allocatable resources. The template is held to the least that the group's nodes have.

use std::collections::{BTreeMap, BTreeSet};

use super::sample::{Difference, Fix, Harm, Node, Sample, list};
use crate::node::{Quantity, Resources, resource};

/// A template may be this share too high. That costs at most one launch, while too low leaves pods pending for good.
const SLACK: f64 = 0.05;

/// On a small machine, the kernel's share is harder to foresee.
const MEMORY_SLACK: Quantity = Quantity::from_mib(256);

/// What users are advised to set aside for a kube-proxy that is no DaemonSet.
const KUBE_PROXY_CPU: Quantity = Quantity::from_millis(100);

pub(super) fn compare(sample: &Sample<'_>) -> Vec<Difference> {
    let template = sample.template;
    let names = sample.nodes.iter().flat_map(|node| node.allocatable.keys()).chain(template.allocatable.keys());
    // No pod can ask for a volume limit.
    let names = names.filter(|name| !name.starts_with("attachable-volumes-") && !sample.ignores(name));
    let (mut found, mut maybe_low) = (Vec::new(), Vec::new());
    for name in BTreeSet::from_iter(names) {
        let Some(node) = with_least(&sample.nodes, name) else { continue };
        let (promised, real) = (amount(&template.allocatable, name), amount(&node.allocatable, name));
        let facts = format!("{name} is {promised} in its template and {real} on {}", node.name);
        let harmful = |effect| Difference::fixed_by(fix(sample, node, name), format!("{facts}, which {effect}"));
        if promised == real || (name == resource::CPU && promised.saturating_add(KUBE_PROXY_CPU) == real) {
            continue;
        }
        match (promised < real, &sample.unseen_types[..]) {
            (true, []) => found.push(harmful("strands pods that would fit")),
            (true, _) => maybe_low.push(name.as_str()),
            _ if is_a_little_high(name, promised, real) => {
                found.push(Difference::new(Harm::None, format!("{facts}, which is close enough")));
            }
            _ => found.push(harmful("attracts pods that do not fit")),
        }
    }
    if !maybe_low.is_empty() {
        let (names, types) = (maybe_low.join(", "), list(sample.unseen_types.iter().copied()));
        let doubt = format!("that is right only if a type that has no node here has less ({types})");
        found.push(Difference::new(Harm::Possible, format!("its template has less {names} than its nodes; {doubt}")));
    }
    found
}

/// The node that has least. A device counts if any node of its type has it, since its plugin may be late or broken.
fn with_least<'a>(nodes: &[&'a Node], name: &str) -> Option<&'a Node> {
    let mut most_first = nodes.to_vec();
    most_first.sort_by_key(|node| std::cmp::Reverse(amount(&node.allocatable, name)));
    if !name.contains('/') {
        return most_first.pop();
    }
    let mut best_of_type = BTreeMap::new();
    for node in most_first {
        best_of_type.entry(node.machine_type()).or_insert(node);
    }
    best_of_type.into_values().min_by_key(|node| amount(&node.allocatable, name))
}

fn is_a_little_high(name: &str, promised: Quantity, real: Quantity) -> bool {
    let excess = promised.saturating_sub(real);
    !resource::is_counted(name)
        && (excess.as_f64() <= promised.as_f64() * SLACK || (name == resource::MEMORY && excess <= MEMORY_SLACK))
}

fn fix(sample: &Sample<'_>, node: &Node, name: &str) -> Fix {
    let allocatable = amount(&node.allocatable, name);
    let capacity = amount(&node.capacity, name).max(allocatable);
    // An earlier override's reservation would otherwise be taken off the new capacity.
    let has_reservation = sample.template.capacity.get(name) != sample.template.allocatable.get(name);
    let reserved = (has_reservation || capacity != allocatable).then(|| capacity.saturating_sub(allocatable));
    Fix::Resource { name: name.to_owned(), capacity, reserved }
}

fn amount(resources: &Resources, name: &str) -> Quantity {
    resources.get(name).copied().unwrap_or_default()
}
