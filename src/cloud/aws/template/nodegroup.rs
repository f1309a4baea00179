//! What EKS knows about a managed node group that its Auto Scaling group does not.

use std::collections::BTreeMap;

use aws_sdk_eks::types::{self as sdk, CapacityTypes, TaintEffect};

use super::{image::Family, tags};
use crate::node::{Effect, Invalid, Patch, Taint};

pub const NAME_LABEL: &str = "eks.amazonaws.com/nodegroup";
const CAPACITY_TYPE_LABEL: &str = "eks.amazonaws.com/capacityType";

#[derive(Default)]
pub struct Nodegroup {
    pub patch: Patch,
    /// `None` for a custom image.
    pub family: Option<Family>,
    pub disk_gib: Option<i32>,
    pub spot: bool,
    pub warnings: Vec<String>,
}

impl From<sdk::Nodegroup> for Nodegroup {
    fn from(group: sdk::Nodegroup) -> Self {
        let mut warnings = Vec::new();
        let own_tags = group.tags.iter().flatten().map(|(key, value)| (key.as_str(), value.as_str()));
        let mut patch = tags::parse(own_tags.filter(|(key, _)| tags::is_resource(key)).collect(), &mut warnings);

        let mut labels: BTreeMap<_, _> = group.labels.clone().into_iter().flatten().collect();
        labels.extend(group.capacity_type().map(|kind| (CAPACITY_TYPE_LABEL.to_owned(), kind.to_string())));
        let mut skipped: Vec<_> = labels.iter().filter_map(|(key, value)| patch.label(key, value).err()).collect();
        for taint in group.taints().iter().map(taint) {
            match taint {
                Ok(taint) => patch.taints.push(taint),
                Err(error) => skipped.push(error),
            }
        }
        warnings.extend(skipped.iter().map(|error| format!("a label or taint of the node group is skipped: {error}")));

        Self {
            patch,
            family: group.ami_type().and_then(|kind| Family::of_ami_type(kind.as_str())),
            disk_gib: group.disk_size,
            spot: group.capacity_type == Some(CapacityTypes::Spot),
            warnings,
        }
    }
}

fn taint(taint: &sdk::Taint) -> Result<Taint, Invalid> {
    let effect = match taint.effect() {
        Some(TaintEffect::NoSchedule) => Effect::NoSchedule,
        Some(TaintEffect::NoExecute) => Effect::NoExecute,
        Some(TaintEffect::PreferNoSchedule) => Effect::PreferNoSchedule,
        other => return Err(Invalid::new(other.map_or("", TaintEffect::as_str), "a taint effect")),
    };
    Taint::new(taint.key().unwrap_or_default(), taint.value().unwrap_or_default(), effect)
}
