//! What a machine's kubelet will report: the type's resources, less what the image and its user data keep back.
//!
//! Too high a guess starts nodes that pods do not fit on, and too low a guess strands pods that would have fitted.
//! So EKS's figures apply only to images that are known to be EKS's.

use super::{
    image::Family,
    machine_types::MachineType,
    memory::{self, MemoryOverhead},
};
use crate::node::{
    Quantity, Template,
    resource::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS},
    user_data::{self, Amount, Amounts},
};

const WINDOWS_ADDRESSES: &str = "vpc.amazonaws.com/PrivateIPv4Address";

/// The limit of a kubelet that is given none.
const DEFAULT_PODS: u64 = 110;

const NOTHING: Amount = Amount::Fixed(Quantity::ZERO);
const MEMORY_MARGIN: Amount = Amount::Fixed(Quantity::from_mib(100));
const STORAGE_MARGIN: Amount = Amount::Percent(10.0);

pub struct Kubelet<'a> {
    pub family: Option<Family>,
    pub given: &'a user_data::Kubelet,
    /// The limit that EKS sets, as it does in a managed node group with one of its own images.
    pub managed_pods: Option<u64>,
    /// The pod limit that tags declare.
    pub declared_pods: Option<Quantity>,
    pub memory_overhead: Option<MemoryOverhead>,
}

impl Kubelet<'_> {
    pub fn report(&self, template: &mut Template, machine: Option<&MachineType>, disk_gib: Option<u32>) {
        let usual_pods =
            machine.filter(|_| self.is_eks_linux()).map(|it| self.given.usual_pods.unwrap_or(pod_limit(it)));
        let pods = self.given.max_pods.or(usual_pods.map(|usual| self.managed_pods.unwrap_or(usual)));
        if let Some(pods) = pods {
            template.set_resource(PODS, Quantity::from_units(pods));
        }
        if let Some(machine) = machine {
            if let Some(each) = self.given.pods_per_core {
                let most = (each * u64::from(machine.vcpus)).min(pods.unwrap_or(DEFAULT_PODS));
                template.set_resource(PODS, Quantity::from_units(most));
            }
            self.report_machine(template, machine);
            // Bottlerocket reserves for the limit that it was given, and Amazon Linux for the type's usual one.
            let given_pods = self.declared_pods.map(Quantity::units).or(pods);
            let reserved_for = if self.family == Some(Family::EksBottlerocket) { given_pods } else { usual_pods };
            let reserved = Quantity::from_mib(reserved_for.unwrap_or(0).saturating_mul(11).saturating_add(255));
            self.keep_back(template, MEMORY, reserved, if self.is_eks_linux() { MEMORY_MARGIN } else { NOTHING });
            match self.given.reserved_cpus {
                Some(cpus) => template.reserve(CPU, Quantity::from_units(cpus)),
                None => self.keep_back(template, CPU, reserved_cpu(machine.vcpus), NOTHING),
            }
        }
        if let Some(gib) = disk_gib {
            template.set_resource(EPHEMERAL_STORAGE, Quantity::from_gib(gib.into()));
            self.keep_back(template, EPHEMERAL_STORAGE, Quantity::from_gib(1), STORAGE_MARGIN);
        }
        template.apply(&self.given.declared);
    }

    fn report_machine(&self, template: &mut Template, machine: &MachineType) {
        let memory = match self.memory_overhead {
            Some(overhead) => overhead.taken_from(machine),
            None if self.is_eks_linux() => memory::on_linux(machine),
            None => Quantity::from_mib(machine.memory_mib.into()),
        };
        template.set_resource(MEMORY, memory);
        template.set_resource(CPU, Quantity::from_units(machine.vcpus.into()));
        for (name, count) in &machine.accelerators {
            template.set_resource(name, Quantity::from_units((*count).into()));
        }
        if self.family == Some(Family::Windows) {
            template.set_resource(WINDOWS_ADDRESSES, Quantity::from_units(machine.spare_addresses.into()));
        }
    }

    /// Takes off both reservations and the margin for eviction, each as the user data gives it or else as is usual.
    fn keep_back(&self, template: &mut Template, resource: &str, reserved_by_eks: Quantity, margin: Amount) {
        let capacity = template.capacity.get(resource).copied().unwrap_or_default();
        let reserved = if self.is_eks_linux() { Amount::Fixed(reserved_by_eks) } else { NOTHING };
        let parts: [(&Amounts, _); 3] = [
            (&self.given.kube_reserved, reserved),
            (&self.given.system_reserved, NOTHING),
            (&self.given.eviction_margins, margin),
        ];
        for (given, usual) in parts {
            template.reserve(resource, given.get(resource).unwrap_or(&usual).of(capacity));
        }
    }

    fn is_eks_linux(&self) -> bool {
        matches!(self.family, Some(Family::EksAmazonLinux | Family::EksBottlerocket))
    }
}

/// An address for each pod, and two pods that use the host's network. With no figures, the kubelet's default.
fn pod_limit(machine: &MachineType) -> u64 {
    match machine.interfaces {
        0 => DEFAULT_PODS,
        interfaces => u64::from(interfaces) * u64::from(machine.spare_addresses) + 2,
    }
}

/// EKS caps each type's limit, and gives every node of a group the lowest.
pub fn managed_pod_limit<'a>(machines: impl Iterator<Item = &'a MachineType>) -> Option<u64> {
    machines.map(|machine| pod_limit(machine).min(if machine.vcpus <= 30 { 110 } else { 250 })).min()
}

/// 6% of the first CPU, 1% of the second, 0.5% of each of the next two and 0.25% of each further one.
fn reserved_cpu(vcpus: u32) -> Quantity {
    Quantity::from_millis(match u64::from(vcpus) {
        0..=1 => 60,
        vcpus @ 2..=4 => 70 + (vcpus - 2) * 5,
        vcpus => 80 + (vcpus - 4) * 5 / 2,
    })
}
