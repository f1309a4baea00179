//! Labels. The template should have those that every new node would, and no other.

use std::collections::BTreeSet;

use super::sample::{Difference, Fix, Harm, Sample, list};
use crate::node::{fit::OLDER_LABELS, label, transient};

const BY_TYPE: [&str; 7] = [
    label::INSTANCE_TYPE,
    "cloud.google.com/gke-cpu-scaling-level",
    "cloud.google.com/gke-memory-gb-scaling-level",
    "cloud.google.com/machine-family",
    "feature.node.kubernetes.io/*",
    "kubernetes.azure.com/sku-*",
    "nvidia.com/gpu.*",
];

/// A node has each of these only if some driver runs on it. If none does, no volume asks for the label.
const DRIVERS_ZONES: [&str; 4] = [
    "topology.disk.csi.azure.com/zone",
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.k8s.aws/zone-id",
];

/// Templates have these for every AKS pool, and only some versions of AKS set them.
const BY_AKS_VERSION: [&str; 3] = ["kubernetes.azure.com/priority", "storageprofile", "storagetier"];

/// With or without the prefix that AKS now uses.
const PREDICTED_FOR_AKS: [&str; 4] = ["accelerator", "agentpool", "storageprofile", "storagetier"];

pub(super) fn compare(sample: &Sample<'_>) -> Vec<Difference> {
    // A group that names no zone is in any, or labels its nodes with their fault domains.
    let (has_several_zones, has_several_types) = (sample.template.zones.len() != 1, sample.has_several_types());
    let is_by_zone = |key: &str| key == label::ZONE || DRIVERS_ZONES.contains(&key) || key.ends_with("/eniConfig");
    let is_passed_over = |key: &str| {
        (has_several_zones && is_by_zone(key))
            || (has_several_types && transient::is_among(key, &BY_TYPE))
            || OLDER_LABELS.iter().any(|(old, _)| *old == key)
            || transient::is_transient_label(key)
            || sample.ignores(key)
    };
    let keys = sample.nodes.iter().flat_map(|node| node.labels.keys()).chain(sample.template.labels.keys());
    let keys = BTreeSet::from_iter(keys).into_iter().filter(|key| !is_passed_over(key));
    keys.filter_map(|key| compare_one(sample, key)).collect()
}

fn compare_one(sample: &Sample<'_>, key: &str) -> Option<Difference> {
    let values: BTreeSet<_> = sample.nodes.iter().map(|node| node.labels.get(key).map(String::as_str)).collect();
    let shared = values.first().copied().flatten().filter(|_| values.len() == 1);
    let fix = |value: &str| Fix::Label { key: key.to_owned(), value: value.to_owned() };
    let Some(promised) = sample.template.label(key) else {
        let value = shared?;
        let description =
            format!("its template lacks its nodes' label {key}={value}, which strands pods that select it");
        return Some(Difference::fixed_by(fix(value), description));
    };
    let claim = format!("its template has the label {key}={promised}");
    match shared {
        Some(value) if value == promised => None,
        Some(value) => Some(Difference::fixed_by(
            fix(value),
            format!("{claim} and its nodes have {key}={value}, which strands some pods and attracts others"),
        )),
        None if DRIVERS_ZONES.contains(&key) && values.iter().flatten().all(|value| *value == promised) => None,
        None if BY_AKS_VERSION.contains(&key) && values.iter().flatten().all(|value| *value == promised) => {
            let others = sample.some_nodes(|node| !node.labels.contains_key(key));
            Some(Difference::new(Harm::None, format!("{claim}, unlike {others}; only some versions of AKS set it")))
        }
        None if values.contains(&Some(promised)) => {
            let others = sample.some_nodes(|node| node.labels.get(key).is_none_or(|value| value != promised));
            Some(Difference::new(Harm::Possible, format!("{claim}, unlike {others}")))
        }
        None => {
            let real = match list(values.into_iter().flatten()) {
                others if others.is_empty() => "its nodes lack".to_owned(),
                others => format!("is {others} on its nodes"),
            };
            let advice = match PREDICTED_FOR_AKS.contains(&key.trim_start_matches("kubernetes.azure.com/")) {
                true => "it is taken to be AKS's, so set aksLabels: false if these nodes are not",
                false => "label the nodes, or remove the tag, kube-env entry or override that declares it",
            };
            let description = format!("{claim}, which {real} and so attracts pods that cannot run there");
            Some(Difference::new(Harm::Certain, format!("{description}. No override removes a label: {advice}")))
        }
    }
}
