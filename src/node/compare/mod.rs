//! Where a group's template differs from its real nodes, in ways that matter to scheduling.

mod amounts;
mod labels;
mod sample;
mod taints;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use self::sample::{Difference, Fix, Harm, Node};
use self::sample::{Sample, list};
use super::template::Template;

/// `ignored` are the keys of labels, taints and resources to pass over. A final `*` stands for any text.
pub fn differences(template: &Template, nodes: &[&Node], ignored: &[String]) -> Vec<Difference> {
    let ready: Vec<_> = nodes.iter().copied().filter(|node| node.is_ready).collect();
    if ready.is_empty() {
        return vec![Difference::new(Harm::Possible, "none of its nodes is ready, so none was compared".into())];
    }
    let types: BTreeSet<_> = template.products.iter().map(|product| product.machine_type.as_str()).collect();
    let is_current = |node: &&Node| {
        types.is_empty() || node.machine_type().is_none() || types.iter().any(|name| node.is_of_type(name))
    };
    let (nodes, outdated): (Vec<_>, Vec<_>) = ready.into_iter().partition(is_current);
    let mut found = Vec::from_iter(of_outdated(&outdated, &types, nodes.is_empty()));
    if !nodes.is_empty() {
        let is_unseen = |name: &&str| types.len() > 1 && !nodes.iter().any(|node| node.is_of_type(name));
        let unseen_types = types.iter().copied().filter(is_unseen).collect();
        let sample = Sample { template, nodes, unseen_types, ignored };
        found.extend([amounts::compare, labels::compare, taints::compare].into_iter().flat_map(|of| of(&sample)));
    }
    found
}

/// An override made from such nodes would describe a machine that the group no longer launches.
fn of_outdated(outdated: &[&Node], types: &BTreeSet<&str>, are_all: bool) -> Option<Difference> {
    let (harm, which) = match outdated {
        [] => return None,
        _ if are_all => (Harm::Certain, "its nodes"),
        _ => (Harm::Possible, "some of its nodes"),
    };
    let (old, new) = (list(outdated.iter().filter_map(|node| node.machine_type())), list(types.iter().copied()));
    let advice = "the autoscaler may model the group on them, so replace them";
    Some(Difference::new(harm, format!("it launches {new}, but {which} are {old} and were not compared; {advice}")))
}
