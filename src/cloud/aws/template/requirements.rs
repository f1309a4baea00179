//! Attribute-based selection. AWS has one set of attributes under three types, and answers questions about only one.

use aws_sdk_autoscaling::types as autoscaling;
use aws_sdk_ec2::types::{self as ec2, InstanceRequirementsRequest};

macro_rules! range {
    ($from:expr => $to:ident) => {
        $from.map(|range| ec2::$to::builder().set_min(range.min).set_max(range.max).build())
    };
}

/// Enums of different crates, which share their spellings.
macro_rules! names {
    ($from:expr) => {
        (!$from.is_empty()).then(|| $from.iter().map(|name| name.as_str().into()).collect())
    };
}

macro_rules! request_from {
    ($from:expr) => {{
        let from = $from;
        let performance = from.baseline_performance_factors().and_then(|factors| factors.cpu()).map(|cpu| {
            baseline_performance(cpu.references().iter().map(|reference| reference.instance_family.clone()))
        });
        InstanceRequirementsRequest::builder()
            .set_v_cpu_count(range!(from.v_cpu_count() => VCpuCountRangeRequest))
            .set_memory_mib(range!(from.memory_mib() => MemoryMiBRequest))
            .set_memory_gib_per_v_cpu(range!(from.memory_gib_per_v_cpu() => MemoryGiBPerVCpuRequest))
            .set_network_interface_count(range!(from.network_interface_count() => NetworkInterfaceCountRequest))
            .set_network_bandwidth_gbps(range!(from.network_bandwidth_gbps() => NetworkBandwidthGbpsRequest))
            .set_total_local_storage_gb(range!(from.total_local_storage_gb() => TotalLocalStorageGbRequest))
            .set_baseline_ebs_bandwidth_mbps(
                range!(from.baseline_ebs_bandwidth_mbps() => BaselineEbsBandwidthMbpsRequest),
            )
            .set_accelerator_count(range!(from.accelerator_count() => AcceleratorCountRequest))
            .set_accelerator_total_memory_mib(
                range!(from.accelerator_total_memory_mib() => AcceleratorTotalMemoryMiBRequest),
            )
            .set_accelerator_types(names!(from.accelerator_types()))
            .set_accelerator_manufacturers(names!(from.accelerator_manufacturers()))
            .set_accelerator_names(names!(from.accelerator_names()))
            .set_cpu_manufacturers(names!(from.cpu_manufacturers()))
            .set_instance_generations(names!(from.instance_generations()))
            .set_local_storage_types(names!(from.local_storage_types()))
            .set_allowed_instance_types(names!(from.allowed_instance_types()))
            .set_excluded_instance_types(names!(from.excluded_instance_types()))
            .set_bare_metal(from.bare_metal().map(|choice| choice.as_str().into()))
            .set_burstable_performance(from.burstable_performance().map(|choice| choice.as_str().into()))
            .set_local_storage(from.local_storage().map(|choice| choice.as_str().into()))
            .set_require_hibernate_support(from.require_hibernate_support)
            .set_baseline_performance_factors(performance)
            .set_spot_max_price_percentage_over_lowest_price(from.spot_max_price_percentage_over_lowest_price)
            .set_on_demand_max_price_percentage_over_lowest_price(from.on_demand_max_price_percentage_over_lowest_price)
            .set_max_spot_price_as_percentage_of_optimal_on_demand_price(
                from.max_spot_price_as_percentage_of_optimal_on_demand_price,
            )
    }};
}

pub fn of_override(requirements: &autoscaling::InstanceRequirements) -> InstanceRequirementsRequest {
    request_from!(requirements).build()
}

pub fn of_template(requirements: &ec2::InstanceRequirements) -> InstanceRequirementsRequest {
    request_from!(requirements).set_require_encryption_in_transit(requirements.require_encryption_in_transit).build()
}

fn baseline_performance(families: impl Iterator<Item = Option<String>>) -> ec2::BaselinePerformanceFactorsRequest {
    let reference = |family| ec2::PerformanceFactorReferenceRequest::builder().set_instance_family(family).build();
    let cpu = ec2::CpuPerformanceFactorRequest::builder().set_references(Some(families.map(reference).collect()));
    ec2::BaselinePerformanceFactorsRequest::builder().cpu(cpu.build()).build()
}
