//! Compares each group's template with its nodes.

use std::collections::{BTreeMap, HashMap};

use super::report::{Override, RealNodes, Report, Severity};
use crate::{
    cloud::InstanceId,
    fleet::Fleet,
    node::compare::{self, Fix, Harm, Node},
};

pub fn compare(fleet: &Fleet, nodes: &[Node], ignored: &[String], report: &mut Report) {
    let mut unclaimed: HashMap<_, _> = nodes.iter().map(|node| (id_of(node), node)).collect();
    let mut by_group = BTreeMap::new();
    for group in fleet.all_groups() {
        let mut own: Vec<_> = group.instances().iter().filter_map(|machine| unclaimed.remove(&machine.id)).collect();
        own.sort_by_key(|node| &node.name);
        *by_group.entry(group.id().to_string()).or_default() += own.len();
        // That a group has no template has been reported already.
        let (Ok(template), false) = (group.template(), own.is_empty()) else { continue };
        let mut fixes = Vec::new();
        for difference in compare::differences(&template, &own, ignored) {
            let severity = match difference.harm {
                Harm::Certain => Severity::Problem,
                Harm::Possible => Severity::Warning,
                Harm::None => Severity::Note,
            };
            report.add(severity, None, Some(group.id()), &format!("{}: {}", group.id(), difference.description));
            fixes.extend(difference.fix);
        }
        if !fixes.is_empty() {
            report.overrides.push(to_override(group.id(), fixes));
        }
    }
    let outsiders = nodes.iter().filter(|node| unclaimed.contains_key(&id_of(node)));
    let in_no_group: Vec<_> = outsiders.map(|node| node.name.clone()).collect();
    if in_no_group.len() == nodes.len() {
        let message = "no node's providerID is that of a machine in these groups, so nothing was compared; are the \
                       nodes from the right cluster?";
        report.add(Severity::Problem, None, None, message);
    }
    report.real_nodes = Some(RealNodes { by_group, in_no_group });
}

fn id_of(node: &Node) -> InstanceId {
    node.provider_id.as_str().into()
}

fn to_override(group: &str, fixes: Vec<Fix>) -> Override {
    let mut entry = Override { group: group.to_owned(), ..Override::default() };
    for fix in fixes {
        match fix {
            Fix::Label { key, value } => _ = entry.labels.insert(key, value),
            Fix::Taint(taint) => entry.taints.push(taint.to_string()),
            Fix::Resource { name, capacity, reserved } => {
                entry.reserved.extend(reserved.map(|reserved| (name.clone(), reserved.to_string())));
                entry.resources.insert(name, capacity.to_string());
            }
        }
    }
    entry
}
