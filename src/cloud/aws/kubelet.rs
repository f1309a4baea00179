//! What a machine's kubelet will report: the type's resources, less what the image keeps back.
//!
//! Too high a guess starts nodes that pods do not fit on, and too low a guess strands pods that would have fitted.
//! So EKS's figures apply only to images that are known to be EKS's.

use std::str::FromStr;

use super::{image::Family, machine_types::MachineType};
use crate::node::{
    Invalid, Quantity, Template,
    resource::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS},
    scalar::deserialize_from_str,
};

const WINDOWS_ADDRESSES: &str = "vpc.amazonaws.com/PrivateIPv4Address";

/// Graviton machines set this aside before the kernel counts its memory.
const ARM_RESERVED_MIB: u64 = 64;
const EVICTION_MARGIN_MIB: u64 = 100;

/// The share of advertised memory that goes to the hypervisor and the kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MemoryOverhead {
    per_million: u64,
}

impl MemoryOverhead {
    const ON_EKS_IMAGES: Self = Self { per_million: 75_000 };

    fn taken_from(self, machine: &MachineType) -> Quantity {
        let reserved = if machine.arch == "arm64" && self.per_million > 0 { ARM_RESERVED_MIB } else { 0 };
        let mib = u64::from(machine.memory_mib).saturating_sub(reserved);
        Quantity::from_mib(mib - (mib * self.per_million).div_ceil(1_000_000))
    }
}

impl FromStr for MemoryOverhead {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (number, scale) = text.strip_suffix('%').map_or((text, 1e6), |percent| (percent.trim_end(), 1e4));
        (number.parse::<f64>().ok())
            .map(|share| (share * scale).round())
            .filter(|per_million| (0.0..=500_000.0).contains(per_million))
            .map(|per_million| Self { per_million: per_million as u64 })
            .ok_or_else(|| Invalid::new(text, "a share of memory up to a half, such as 7.5% or 0.075"))
    }
}

deserialize_from_str!(MemoryOverhead);

pub struct Kubelet {
    pub family: Option<Family>,
    /// Whether EKS configures the kubelet itself, as it does in a managed node group with one of its own images.
    pub is_managed: bool,
    /// The pod limit that tags declare.
    pub declared_pods: Option<Quantity>,
    pub memory_overhead: Option<MemoryOverhead>,
}

impl Kubelet {
    pub fn report_machine(&self, template: &mut Template, machine: &MachineType) {
        let overhead = self.memory_overhead.or(self.is_eks_linux().then_some(MemoryOverhead::ON_EKS_IMAGES));
        let advertised = Quantity::from_mib(machine.memory_mib.into());
        template.set_resource(MEMORY, overhead.map_or(advertised, |overhead| overhead.taken_from(machine)));
        template.set_resource(CPU, Quantity::from_units(machine.vcpus.into()));
        for (name, count) in &machine.accelerators {
            template.set_resource(name, Quantity::from_units((*count).into()));
        }
        if self.family == Some(Family::Windows) {
            template.set_resource(WINDOWS_ADDRESSES, Quantity::from_units(machine.spare_addresses.into()));
        }
        if self.is_eks_linux() {
            let pods = self.pod_limit(machine);
            template.set_resource(PODS, Quantity::from_units(pods));
            template.reserve(CPU, reserved_cpu(machine.vcpus));
            template.reserve(MEMORY, self.reserved_memory(pods));
        }
    }

    pub fn report_disk(&self, template: &mut Template, gib: u32) {
        let size = Quantity::from_gib(gib.into());
        template.set_resource(EPHEMERAL_STORAGE, size);
        // Every kubelet evicts when a tenth is left, unless told otherwise.
        template.reserve(EPHEMERAL_STORAGE, Quantity::from_units(size.units() / 10));
        if self.is_eks_linux() {
            template.reserve(EPHEMERAL_STORAGE, Quantity::from_gib(1));
        }
    }

    fn is_eks_linux(&self) -> bool {
        matches!(self.family, Some(Family::EksAmazonLinux | Family::EksBottlerocket))
    }

    /// An address for each pod, and two pods that use the host's network. With no figures, the kubelet's default.
    fn pod_limit(&self, machine: &MachineType) -> u64 {
        let by_addresses = u64::from(machine.interfaces) * u64::from(machine.spare_addresses) + 2;
        match machine.vcpus {
            _ if machine.interfaces == 0 => 110,
            _ if !self.is_managed => by_addresses,
            0..=30 => by_addresses.min(110),
            _ => by_addresses.min(250),
        }
    }

    /// Bottlerocket reserves for the limit that it was given, and Amazon Linux for the type's usual one.
    fn reserved_memory(&self, usual_pods: u64) -> Quantity {
        let declared = self.declared_pods.filter(|_| self.family == Some(Family::EksBottlerocket));
        let pods = declared.map_or(usual_pods, Quantity::units);
        Quantity::from_mib(pods.saturating_mul(11).saturating_add(255 + EVICTION_MARGIN_MIB))
    }
}

/// 6% of the first CPU, 1% of the second, 0.5% of each of the next two and 0.25% of each further one.
fn reserved_cpu(vcpus: u32) -> Quantity {
    Quantity::from_millis(match u64::from(vcpus) {
        0..=1 => 60,
        vcpus @ 2..=4 => 70 + (vcpus - 2) * 5,
        vcpus => 80 + (vcpus - 4) * 5 / 2,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const AMAZON_LINUX: Kubelet =
        Kubelet { family: Some(Family::EksAmazonLinux), is_managed: false, declared_pods: None, memory_overhead: None };

    fn machine(vcpus: u32, memory_mib: u32, interfaces: u32, spare_addresses: u32) -> MachineType {
        let (name, accelerators) = Default::default();
        MachineType { name, arch: "amd64", vcpus, memory_mib, accelerators, interfaces, spare_addresses }
    }

    fn allocatable(kubelet: &Kubelet, machine: &MachineType) -> String {
        let mut template = Template::default();
        kubelet.report_machine(&mut template, machine);
        template.allocatable.values().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn eks_images_keep_back_what_eks_documents() {
        let (m5_large, m5_4xlarge) = (machine(2, 8192, 3, 9), machine(16, 65536, 8, 29));
        assert_eq!(allocatable(&AMAZON_LINUX, &m5_large), "1930m 6903Mi 29");
        assert_eq!(allocatable(&AMAZON_LINUX, &MachineType { arch: "arm64", ..m5_large.clone() }), "1930m 6844Mi 29");
        assert_eq!(allocatable(&AMAZON_LINUX, &m5_4xlarge), "15890m 57691Mi 234");
        assert_eq!(allocatable(&Kubelet { is_managed: true, ..AMAZON_LINUX }, &m5_4xlarge), "15890m 59055Mi 110");
        assert_eq!(allocatable(&Kubelet { family: None, ..AMAZON_LINUX }, &m5_large), "2 8Gi");
    }

    #[test]
    fn only_bottlerocket_reserves_for_a_raised_pod_limit() {
        let (raised, m5_large) =
            (Kubelet { declared_pods: "110".parse().ok(), ..AMAZON_LINUX }, machine(2, 8192, 3, 9));
        assert!(allocatable(&raised, &m5_large).contains("6903Mi"));
        assert!(
            allocatable(&Kubelet { family: Some(Family::EksBottlerocket), ..raised }, &m5_large).contains("6012Mi")
        );
    }

    #[test]
    fn the_overhead_is_a_percentage_or_a_ratio() {
        assert_eq!(["7.5%", "0.075"].map(str::parse), [const { Ok(MemoryOverhead::ON_EKS_IMAGES) }; 2]);
        for text in ["", "%", "7.5", "-1%", "51%", "NaN", "inf%", "512Mi"] {
            assert!(text.parse::<MemoryOverhead>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_machine_has_more_than_is_advertised(
            n: [u32; 4],
            overhead in r"-?[0-9]{0,2}\.?[0-9]{0,9}(e-?[0-9]{1,3})?%?",
        ) {
            let mut template = Template::default();
            let kubelet = Kubelet { memory_overhead: overhead.parse().ok(), ..AMAZON_LINUX };
            kubelet.report_machine(&mut template, &machine(n[0], n[1], n[2], n[3]));
            prop_assert!(template.capacity[MEMORY] <= Quantity::from_mib(n[1].into()));
        }
    }
}
