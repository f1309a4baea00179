//! VM sizes, from the SKU API.

use std::{collections::HashMap, time::Duration};

use azure_mgmt_compute::models::ResourceSku;
use tokio::{sync::Mutex, time::Instant};

use crate::{
    cloud::{
        CloudError,
        azure::api::client::Client,
        http::{fields::fields, json::Object},
    },
    node::{Quantity, resource},
};

const LIFETIME: Duration = Duration::from_hours(6);
/// For a list that lacks a size that is wanted, which may be new.
const LIFETIME_IF_LACKING: Duration = Duration::from_mins(9);
/// Long enough for every group to share one failure. An empty list, or a size that cannot be read, is one too.
const LIFETIME_IF_FAILED: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq)]
pub struct MachineType {
    pub name: String,
    pub cpus: u64,
    pub threads_per_core: u64,
    pub memory: Quantity,
    pub arm: bool,
    /// Azure counts FPGAs and every maker's GPUs under one name.
    pub accelerators: u64,
}

/// Locked while a list is fetched, so that the templates that wait for it share it.
#[derive(Default)]
pub struct MachineTypes(Mutex<HashMap<String, Region>>);

#[derive(Default)]
struct Region {
    /// By name in lower case. The last good list outlasts a failure.
    sizes: HashMap<String, MachineType>,
    /// Those of the last list that could not be read.
    unreadable: HashMap<String, CloudError>,
    asked: Option<Instant>,
    failure: Option<CloudError>,
}

/// An error comes with the SKU's name.
type Listed = Result<MachineType, (Option<String>, CloudError)>;

impl MachineTypes {
    /// Answers in the order asked.
    pub async fn find(&self, client: &Client, region: &str, names: &[String]) -> Vec<Result<MachineType, CloudError>> {
        let mut regions = self.0.lock().await;
        let known = regions.entry(region.to_owned()).or_default();
        let mut skipped = Vec::new();
        if known.is_stale(names) {
            let listed = client.list_skus(region, MachineType::read).await;
            skipped.extend(listed.iter().flatten().filter_map(|size| size.clone().err()));
            known.update(listed);
        }
        let sizes: Vec<_> =
            names.iter().map(|name| known.find(name).ok_or_else(|| known.why_not(name, region))).collect();
        let failure = known.failure.clone();
        drop(regions);

        for (name, error) in skipped {
            client.meter().skipped("vm_sizes", name.as_deref(), &error);
        }
        if let Some(failure) = failure.filter(|_| sizes.iter().any(Result::is_ok)) {
            client.meter().stale("vm_sizes", &failure);
        }
        sizes
    }
}

impl Region {
    fn is_stale(&self, wanted: &[String]) -> bool {
        let lifetime_for = |name: &String| match self.find(name) {
            _ if self.failure.is_some() || self.sizes.is_empty() => LIFETIME_IF_FAILED,
            Some(_) => LIFETIME,
            None if self.unreadable.contains_key(&name.to_lowercase()) => LIFETIME_IF_FAILED,
            None => LIFETIME_IF_LACKING,
        };
        wanted.iter().any(|name| self.asked.is_none_or(|asked| asked.elapsed() >= lifetime_for(name)))
    }

    fn update(&mut self, listed: Result<Vec<Listed>, CloudError>) {
        self.asked = Some(Instant::now());
        self.failure = listed.as_ref().err().cloned();
        self.unreadable.clear();
        for size in listed.into_iter().flatten() {
            match size {
                Ok(size) => _ = self.sizes.insert(size.name.to_lowercase(), size),
                Err((name, error)) => self.unreadable.extend(name.map(|name| (name.to_lowercase(), error))),
            }
        }
    }

    fn find(&self, name: &str) -> Option<MachineType> {
        let key = name.to_lowercase();
        self.sizes.get(&key).or_else(|| self.sizes.get(key.strip_suffix("_promo")?)).cloned()
    }

    fn why_not(&self, name: &str, region: &str) -> CloudError {
        self.failure.as_ref().or(self.unreadable.get(&name.to_lowercase())).cloned().unwrap_or_else(|| {
            let message = format!(
                "Azure lists no such size in {region}; check for Microsoft.Compute/skus/read on the subscription"
            );
            CloudError::refused("UnknownVmSize", &message)
        })
    }
}

impl MachineType {
    /// `None` for a SKU that is no VM size.
    fn read(sku: &Object) -> Option<Listed> {
        let model = sku.model(fields!(name, resourceType, capabilities { name, value }));
        model.map(|model| Self::from_sku(&model)).map_err(|error| (sku.text("name"), error)).transpose()
    }

    fn from_sku(sku: &ResourceSku) -> Option<Self> {
        sku.resource_type.as_ref().filter(|kind| kind.eq_ignore_ascii_case("virtualMachines"))?;
        let text = |name| sku.capabilities.iter().find(|it| it.name.as_deref() == Some(name))?.value.as_deref();
        let count = |name| text(name)?.parse::<u64>().ok().filter(|count| *count > 0);
        Some(Self {
            name: sku.name.clone()?,
            // A constrained size, such as Standard_E8-2s_v5, has fewer cores than its `vCPUs`.
            cpus: count("vCPUsAvailable").or(count("vCPUs"))?,
            threads_per_core: count("vCPUsPerCore").unwrap_or(1),
            memory: Quantity::from_mib(format!("{}Gi", text("MemoryGB")?).parse::<Quantity>().ok()?.units() >> 20),
            arm: text("CpuArchitectureType").is_some_and(|arch| arch.eq_ignore_ascii_case("arm64")),
            accelerators: count("GPUs").unwrap_or(0),
        })
    }

    /// The resource under which a device plugin offers this size's accelerators. Only its name tells the maker.
    pub fn accelerator_resource(&self) -> &'static str {
        let name = self.name.to_lowercase();
        let is_radeon = name.starts_with("standard_nv") && name.ends_with("as_v4");
        if name.starts_with("standard_np") {
            "xilinx.com/fpga-xilinx_u250_gen3x16_xdma_shell_2_1-0"
        } else if is_radeon || ["_mi3", "_v620", "_v710"].iter().any(|model| name.contains(model)) {
            "amd.com/gpu"
        } else {
            resource::NVIDIA_GPU
        }
    }
}

/// For when the SKU cannot be had: a `p` among the letters after the core count, as in Standard_D2ps_v5, means Arm.
pub fn is_named_as_arm(name: &str) -> bool {
    let size = name.split('_').nth(1).unwrap_or_default();
    size.rsplit_once(|c: char| c.is_ascii_digit()).is_some_and(|(_, features)| features.contains(['p', 'P']))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn size(name: &str, capabilities: &[(&str, &str)]) -> Option<MachineType> {
        let capabilities: Vec<_> = capabilities.iter().map(|(k, v)| json!({"name": k, "value": v})).collect();
        let sku = json!({"resourceType": "virtualMachines", "name": name, "capabilities": capabilities});
        MachineType::from_sku(&serde_json::from_value(sku).unwrap())
    }

    #[test]
    fn usable_cores_and_fractions_of_memory_count() {
        let found = size("a", &[("vCPUs", "8"), ("vCPUsAvailable", "2"), ("MemoryGB", "3.5")]).unwrap();
        assert_eq!((found.cpus, found.memory.to_string(), found.arm), (2, "3584Mi".into(), false));
        assert_eq!(size("a", &[("vCPUs", "-1"), ("MemoryGB", "1")]), None);
        assert_eq!(size("a", &[("vCPUs", "1"), ("MemoryGB", "NaN")]), None);
    }

    #[test]
    fn a_size_is_found_in_any_case_and_without_its_promotion() {
        let mut region = Region::default();
        region.update(Ok(Vec::from_iter(size("Standard_D2_v2", &[("vCPUs", "2"), ("MemoryGB", "7")]).map(Ok))));
        region.update(Err(CloudError::refused("Down", "")));
        assert_eq!(region.find("standard_d2_V2_Promo").unwrap().name, "Standard_D2_v2");
        assert_eq!(region.find("Standard_D2_v3"), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_is_shared_only_briefly() {
        let good = || Ok(size("a", &[("vCPUs", "2"), ("MemoryGB", "7")]).unwrap());
        let odd = || CloudError::refused("Odd", "");
        for (listed, asks_again) in [
            (Err(odd()), true),
            (Ok(vec![]), true),
            (Ok(vec![good(), Err((Some("B".into()), odd()))]), true),
            (Ok(vec![good()]), false),
        ] {
            let mut region = Region::default();
            region.update(listed);
            assert!(!region.is_stale(&["b".into()]));
            tokio::time::sleep(LIFETIME_IF_FAILED).await;
            assert_eq!(region.is_stale(&["b".into()]), asks_again);
        }
    }

    #[test]
    fn the_name_tells_the_maker_and_the_architecture() {
        for (name, maker, arm) in [
            ("Standard_NC40ads_H100_v5", "nvidia.com", false),
            ("Standard_NC4as_T4_v3", "nvidia.com", false),
            ("Standard_NV4as_v4", "amd.com", false),
            ("Standard_ND96isr_MI300X_v5", "amd.com", false),
            ("Standard_NP10s", "xilinx.com", false),
            ("Standard_D2pls_v5", "nvidia.com", true),
            ("Standard_A2_Promo", "nvidia.com", false),
        ] {
            let found = size(name, &[("vCPUs", "1"), ("MemoryGB", "1")]).unwrap();
            assert!(found.accelerator_resource().starts_with(maker), "{name}");
            assert_eq!(is_named_as_arm(name), arm, "{name}");
        }
    }
}
