//! What AKS adds to a node, and holds back on it, that the scale set does not say.

use std::str::FromStr;

use crate::{
    cloud::azure::api::scale_set::Blueprint,
    node::{
        Effect, Invalid, Quantity, Taint, Template, resource,
        scalar::{deserialize_from_str, parse_word},
    },
};

pub const ACCELERATOR: &str = "kubernetes.azure.com/accelerator";
const POOL_TAG: &str = "aks-managed-poolName";
const PRIORITY: &str = "kubernetes.azure.com/priority";

/// The older label, which only spot nodes have. It is still the key of their taint.
const SPOT_PRIORITY: &str = "kubernetes.azure.com/scalesetpriority";

/// The lowest of AKS's default pod limits. Reserving for more pods than a node takes would make its template too small.
const FEWEST_PODS: u64 = 30;

/// How the user says that nodes are set up.
#[derive(Debug, Clone, Copy, Default)]
pub struct Assumptions {
    pub labels: bool,
    pub reservations: Reservations,
    pub max_pods: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Reservations {
    #[default]
    None,
    /// From AKS 1.29, memory is reserved by the pod limit.
    Current,
    /// Before that, by the machine's size.
    Legacy,
}

impl FromStr for Reservations {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let words = [("none", Self::None), ("current", Self::Current), ("legacy", Self::Legacy)];
        parse_word(text, &words, "none, current or legacy")
    }
}

deserialize_from_str!(Reservations);

pub fn predict_labels(template: &mut Template, blueprint: &Blueprint) {
    let has_gpu = template.capacity.get(resource::NVIDIA_GPU).is_some_and(|count| *count > Quantity::ZERO);
    let predictions = [
        ("agentpool", blueprint.tag(POOL_TAG).or(blueprint.tag("poolName"))),
        ("storageprofile", Some(if blueprint.ephemeral_disk { "ephemeral" } else { "managed" })),
        ("storagetier", blueprint.storage_tier.as_deref()),
        ("accelerator", has_gpu.then_some("nvidia")),
    ];
    for (name, value) in predictions {
        if let Some(value) = value {
            template.set_label(name, value);
            template.set_label(&format!("kubernetes.azure.com/{name}"), value);
        }
    }
    if blueprint.tag(POOL_TAG).is_none() {
        return;
    }
    template.set_label(PRIORITY, if blueprint.spot { "spot" } else { "regular" });
    // AKS does this to every spot pool. Without the taint, a pool would grow for pods that cannot run on it.
    if blueprint.spot {
        template.set_label(SPOT_PRIORITY, "spot");
        template.set_taint(Taint { key: SPOT_PRIORITY.into(), value: "spot".into(), effect: Effect::NoSchedule });
    }
}

impl Reservations {
    /// Lowers what is allocatable by what the kubelet and its eviction threshold take.
    pub fn apply(self, template: &mut Template, pods: Option<u64>, windows: bool) {
        let units = |name| template.capacity.get(name).map_or(0, |amount: &Quantity| amount.units());
        let (cores, mib) = (units(resource::CPU), units(resource::MEMORY) >> 20);
        let storage_margin = Quantity::from_units(units(resource::EPHEMERAL_STORAGE) / 10);
        let reserved_mib = match self {
            Self::None => return,
            Self::Current => pods.unwrap_or(FEWEST_PODS).saturating_mul(20).saturating_add(50).min(mib / 4) + 100,
            Self::Legacy => legacy_memory_mib(mib) + 750,
        };
        template.reserve(resource::EPHEMERAL_STORAGE, storage_margin);
        template.reserve(resource::CPU, Quantity::from_millis(cpu_millis(cores)));
        template.reserve(resource::MEMORY, Quantity::from_mib(reserved_mib + if windows { 2048 } else { 0 }));
    }
}

fn cpu_millis(cores: u64) -> u64 {
    match cores {
        0..=1 => 60,
        2..=4 => 60 + cores * 20,
        _ => cores.saturating_mul(10).saturating_add(100),
    }
}

fn legacy_memory_mib(mib: u64) -> u64 {
    // Each band's start and end in GiB, and the percentage of it that is reserved.
    const BANDS: [(u64, u64, u64); 5] = [(0, 4, 25), (4, 8, 20), (8, 16, 10), (16, 128, 6), (128, 1 << 40, 2)];
    BANDS.iter().map(|(from, to, percent)| mib.min(to << 10).saturating_sub(from << 10) * percent / 100).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allocatable(reservations: Reservations, cores: u64, gib: u64, pods: u64, windows: bool) -> [String; 2] {
        let mut template = Template::default();
        template.set_resource(resource::CPU, Quantity::from_units(cores));
        template.set_resource(resource::MEMORY, Quantity::from_gib(gib));
        reservations.apply(&mut template, Some(pods), windows);
        [resource::CPU, resource::MEMORY].map(|name| template.allocatable[name].to_string())
    }

    #[test]
    fn reservations_follow_the_published_formulas() {
        assert_eq!(allocatable(Reservations::None, 2, 8, 30, true), ["2", "8Gi"]);
        assert_eq!(allocatable(Reservations::Current, 2, 8, 30, false), ["1900m", "7442Mi"]);
        assert_eq!(allocatable(Reservations::Current, 1, 4, 70, false), ["940m", "2972Mi"]);
        assert_eq!(allocatable(Reservations::Current, 4, 16, 30, true), ["3860m", "13586Mi"]);
        assert_eq!(allocatable(Reservations::Legacy, 64, 256, 30, false), ["63260m", "249230Mi"]);
    }

    #[test]
    fn absurd_sizes_do_not_overflow() {
        for reservations in [Reservations::Current, Reservations::Legacy] {
            assert_ne!(allocatable(reservations, u64::MAX, u64::MAX, u64::MAX, true), ["0", "0"]);
        }
    }
}
