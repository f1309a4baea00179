//! Nodes.

use std::path::Path;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1 as k8s;

use super::{
    file::{Manifest, Object},
    values::amounts,
};
use crate::node::{Taint, compare::Node};

/// The cloud's controller takes this off once it has labelled the node.
const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

pub fn nodes(path: &Path) -> anyhow::Result<Vec<Node>> {
    let manifest = Manifest::read(path)?;
    manifest.some("Node")?.into_iter().map(node).collect::<Result<_, _>>().context(manifest.origin.clone())
}

/// A node that is in memory already.
pub fn node_from(document: serde_json::Value) -> anyhow::Result<Node> {
    node(&serde_json::from_value(document)?)
}

fn node(object: &Object) -> anyhow::Result<Node> {
    let k8s::Node { metadata, spec, status } = object.typed()?;
    let (spec, status, at) =
        (spec.unwrap_or_default(), status.unwrap_or_default(), |place| format!("{object}: {place}"));
    let (conditions, taints) = (status.conditions.unwrap_or_default(), spec.taints.unwrap_or_default());
    let is_unready = conditions.iter().any(|it| it.type_ == "Ready" && !it.status.eq_ignore_ascii_case("true"));
    let is_ready = !is_unready && !taints.iter().any(|taint| taint.key == UNINITIALIZED);
    let allocatable = amounts(status.allocatable).with_context(|| at("status.allocatable".into()))?;
    // A node whose kubelet never reported has no conditions either. Any other was cut short or edited.
    ensure!(!allocatable.is_empty() || !is_ready || conditions.is_empty(), "{object} has no status.allocatable");
    let taint = |(index, taint): (usize, k8s::Taint)| {
        let effect = taint.effect.parse().with_context(|| at(format!("spec.taints[{index}].effect")))?;
        Ok(Taint { key: taint.key, value: taint.value.unwrap_or_default(), effect })
    };
    Ok(Node {
        name: object.name().to_owned(),
        provider_id: spec.provider_id.unwrap_or_default(),
        is_ready: is_ready && !allocatable.is_empty(),
        labels: metadata.labels.unwrap_or_default(),
        taints: taints.into_iter().enumerate().map(taint).collect::<anyhow::Result<_>>()?,
        capacity: amounts(status.capacity).with_context(|| at("status.capacity".into()))?,
        allocatable,
    })
}
