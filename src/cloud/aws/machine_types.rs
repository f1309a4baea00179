//! An instance type, reduced to what shows on a node.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{GpuDeviceInfo, InstanceTypeInfo, NetworkInfo};

use crate::node::resource;

#[derive(Debug, Clone)]
pub struct MachineType {
    pub name: String,
    pub arch: &'static str,
    pub vcpus: u32,
    pub memory_mib: u32,
    /// GPUs and Neuron chips, by the names that their device plugins give them.
    pub accelerators: BTreeMap<&'static str, u32>,
    /// On the default network card, the only one that the VPC CNI uses. Zero if EC2 does not say.
    pub interfaces: u32,
    /// The IPv4 addresses of one interface, less its own.
    pub spare_addresses: u32,
}

impl MachineType {
    /// `None` if the description lacks the name, CPUs or memory.
    pub fn of(info: &InstanceTypeInfo) -> Option<Self> {
        let architectures = info.processor_info().map(|cpu| cpu.supported_architectures()).unwrap_or_default();
        let runs = |family| architectures.iter().any(|architecture| architecture.as_str().starts_with(family));
        let network = info.network_info();
        Some(Self {
            name: info.instance_type()?.to_string(),
            arch: if runs("arm64") && !runs("x86_64") { "arm64" } else { "amd64" },
            vcpus: positive(info.v_cpu_info()?.default_v_cpus)?,
            memory_mib: positive(info.memory_info()?.size_in_mib)?,
            accelerators: accelerators(info),
            interfaces: network.and_then(default_card_interfaces).unwrap_or(0),
            spare_addresses: positive(network.and_then(|n| n.ipv4_addresses_per_interface)).map_or(0, |all| all - 1),
        })
    }

    /// Orders types from the smallest.
    pub fn size(&self) -> impl Ord + '_ {
        (self.vcpus, self.memory_mib, self.accelerators.len(), &self.name)
    }
}

fn accelerators(info: &InstanceTypeInfo) -> BTreeMap<&'static str, u32> {
    let gpus = info.gpu_info().map(|all| all.gpus()).unwrap_or_default().iter().filter_map(gpu_resource);
    let chips = info.neuron_info().map(|all| all.neuron_devices()).unwrap_or_default().iter().flat_map(|chip| {
        let count = positive(chip.count).unwrap_or(0);
        let cores = positive(chip.core_info().and_then(|cores| cores.count)).unwrap_or(0);
        [("aws.amazon.com/neuron", count), ("aws.amazon.com/neuroncore", count.saturating_mul(cores))]
    });
    let mut totals = BTreeMap::<_, u32>::new();
    for (name, count) in gpus.chain(chips).filter(|(_, count)| *count > 0) {
        let total = totals.entry(name).or_default();
        *total = total.saturating_add(count);
    }
    totals
}

fn gpu_resource(gpu: &GpuDeviceInfo) -> Option<(&'static str, u32)> {
    let name = match gpu.manufacturer()?.to_ascii_lowercase().as_str() {
        "nvidia" => resource::NVIDIA_GPU,
        "amd" => "amd.com/gpu",
        "habana" => "habana.ai/gaudi",
        _ => return None,
    };
    // A slice of a GPU has a count of zero, but the node sees one device.
    Some((name, positive(gpu.count).or(positive(gpu.logical_gpu_count))?))
}

fn default_card_interfaces(network: &NetworkInfo) -> Option<u32> {
    let default = network.default_network_card_index.unwrap_or(0);
    let card = network.network_cards().iter().find(|card| card.network_card_index == Some(default));
    positive(card.map_or(network.maximum_network_interfaces, |card| card.maximum_network_interfaces))
}

fn positive(number: Option<impl TryInto<u32>>) -> Option<u32> {
    number?.try_into().ok().filter(|number| *number > 0)
}
