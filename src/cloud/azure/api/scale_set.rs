//! The little that we keep of the SDK's model of a scale set.

use std::collections::BTreeMap;

use azure_mgmt_compute::models::{
    DiffDiskOption, OrchestrationMode, Priority, VirtualMachineScaleSet, VirtualMachineScaleSetProperties,
    sku_profile::AllocationStrategy, virtual_machine_scale_set_os_disk::OsType,
};
use serde_json::Value;

use super::names::VmId;
use crate::{
    cloud::{
        CloudError,
        http::{
            fields::{Fields, fields},
            json::Object,
            reply,
        },
        numbers::{fingerprint, group_size, positive},
    },
    node::{Mix, Pick},
};

/// `location` and `createOption` are required by the SDK.
const USED: Fields = fields!(
    etag, location, zones,
    sku { name, capacity },
    properties {
        orchestrationMode, provisioningState, overprovision, singlePlacementGroup,
        hostGroup { id },
        proximityPlacementGroup { id },
        skuProfile { allocationStrategy, vmSizes { name } },
        priorityMixPolicy { baseRegularPriorityCount, regularPriorityPercentageAboveBase },
        virtualMachineProfile {
            priority,
            hardwareProfile { vmSizeProperties { vCPUsAvailable, vCPUsPerCore } },
            osProfile { windowsConfiguration { timeZone } },
            storageProfile { osDisk { createOption, osType, diskSizeGB, diffDiskSettings { option }, managedDisk { storageAccountType } } },
            capacityReservation { capacityReservationGroup { id } },
        },
    },
);

#[derive(Debug, Clone, Default)]
pub struct ScaleSet {
    pub name: String,
    pub etag: Option<String>,
    pub capacity: Option<i64>,
    pub mode: Mode,
    pub provisioning_state: String,
    /// A Flexible set may have no VM profile, and be only a place to attach VMs to.
    pub can_launch: bool,
    pub overprovisions: bool,
    pub on_dedicated_hosts: bool,
    pub blueprint: Blueprint,
    /// Why nothing but its name, and perhaps its tags, could be read.
    pub unreadable: Option<CloudError>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Uniform,
    Flexible,
}

/// All that a template is built from.
#[derive(Debug, Clone, Default, Hash)]
pub struct Blueprint {
    pub region: String,
    /// Azure's bare numbers, in order.
    pub zones: Vec<String>,
    /// More than one in an instance mix.
    pub vm_sizes: Vec<String>,
    pub tags: BTreeMap<String, String>,
    pub windows: bool,
    pub disk_gib: Option<u64>,
    pub ephemeral_disk: bool,
    pub storage_tier: Option<String>,
    pub spot: bool,
    pub mix: Mix,
    /// Set if some of the size's CPUs are turned off.
    pub cpus: Option<u32>,
    pub threads_per_core: Option<u32>,
    /// Whether VMs come from a reservation, a placement group or hosts, and not from the zone at large.
    pub has_own_stock: bool,
}

impl Blueprint {
    pub fn tag(&self, name: &str) -> Option<&str> {
        self.tags.get(name).map(String::as_str)
    }
}

impl ScaleSet {
    /// Fails only if the document is not that of a scale set with a name.
    pub fn read(document: &Object) -> Result<Self, CloudError> {
        let is_a_set = |kind: String| kind.eq_ignore_ascii_case("Microsoft.Compute/virtualMachineScaleSets");
        let name = document.text("name").filter(|name| !name.is_empty() && document.text("type").is_none_or(is_a_set));
        let name = name.ok_or_else(|| reply::malformed("it is not a scale set with a name"))?;
        // The SDK takes anything for tags, and a set that seemed to have none would no longer be selected.
        let (tags, model) = match document.get::<BTreeMap<String, Value>>("tags") {
            Ok(tags) => (tags.unwrap_or_default(), document.model(USED)),
            Err(error) => (BTreeMap::new(), Err(error)),
        };
        let mut set = model.map_or_else(|error| Self::unreadable(&name, &error), Self::from_model);
        set.name = name;
        set.blueprint.tags =
            tags.into_iter().map(|(name, value)| (name, value.as_str().unwrap_or_default().to_owned())).collect();
        Ok(set)
    }

    /// The id, if it is that of a VM that this set could have. Every Uniform set has an instance 0.
    pub fn vm<'a>(&self, id: &'a str) -> Option<VmId<'a>> {
        let expected = (self.mode == Mode::Uniform).then(|| self.name.to_lowercase());
        VmId::parse(id).filter(|vm| vm.set.map(str::to_lowercase) == expected)
    }

    pub fn size(&self) -> Result<u32, CloudError> {
        group_size(self.capacity)
            .ok_or_else(|| reply::malformed(&format!("scale set {} has no usable sku.capacity", self.name)))
    }

    /// It is not known that deletes and evictions change the ETag, so that alone will not do.
    pub fn version(&self) -> Option<u64> {
        let version = (&self.etag, self.capacity, &self.provisioning_state);
        self.is_at_rest().then(|| fingerprint(version))
    }

    pub fn is_at_rest(&self) -> bool {
        ["Succeeded", "Failed"].iter().any(|ended| self.provisioning_state.eq_ignore_ascii_case(ended))
    }

    fn unreadable(name: &str, cause: &CloudError) -> Self {
        let error = reply::malformed(&format!("scale set {name} cannot be read: {}", cause.message()));
        Self { unreadable: Some(error), ..Self::default() }
    }

    fn from_model(mut model: VirtualMachineScaleSet) -> Self {
        let properties = model.properties.take().unwrap_or_default();
        let blueprint = blueprint(&model, &properties);
        let mode = match properties.orchestration_mode {
            Some(OrchestrationMode::Flexible) => Mode::Flexible,
            _ => Mode::Uniform,
        };
        Self {
            etag: model.etag.filter(|etag| !etag.is_empty()),
            capacity: model.sku.and_then(|sku| sku.capacity),
            mode,
            provisioning_state: properties.provisioning_state.unwrap_or_default(),
            can_launch: mode == Mode::Uniform || properties.virtual_machine_profile.is_some(),
            overprovisions: properties.overprovision == Some(true),
            on_dedicated_hosts: properties.host_group.is_some(),
            blueprint,
            ..Self::default()
        }
    }
}

fn blueprint(model: &VirtualMachineScaleSet, properties: &VirtualMachineScaleSetProperties) -> Blueprint {
    let profile = properties.virtual_machine_profile.as_ref();
    let disk = profile.and_then(|profile| profile.storage_profile.as_ref()?.os_disk.as_ref());
    let tier = disk.and_then(|disk| disk.managed_disk.as_ref()?.storage_account_type.as_ref());
    let hardware = profile.and_then(|profile| profile.hardware_profile.as_ref()?.vm_size_properties.as_ref());
    let spot = profile.is_some_and(|profile| matches!(profile.priority, Some(Priority::Spot | Priority::Low)));
    let mut zones = model.zones.clone();
    zones.sort();
    Blueprint {
        region: model.resource.location.to_lowercase().replace(' ', ""),
        zones,
        vm_sizes: vm_sizes(model, properties),
        tags: BTreeMap::new(),
        windows: profile.and_then(|profile| profile.os_profile.as_ref()?.windows_configuration.as_ref()).is_some()
            || disk.is_some_and(|disk| disk.os_type == Some(OsType::Windows)),
        disk_gib: disk.and_then(|disk| u64::try_from(disk.disk_size_gb?).ok()).filter(|gib| *gib > 0),
        ephemeral_disk: disk.and_then(|disk| disk.diff_disk_settings.as_ref()?.option.as_ref())
            == Some(&DiffDiskOption::Local),
        storage_tier: tier.and_then(|tier| Some(serde_json::to_value(tier).ok()?.as_str()?.to_owned())),
        spot,
        mix: mix(model, properties, spot),
        cpus: positive(hardware.and_then(|it| it.v_cp_us_available)),
        threads_per_core: positive(hardware.and_then(|it| it.v_cp_us_per_core)),
        has_own_stock: properties.host_group.is_some()
            || properties.proximity_placement_group.is_some()
            || properties.single_placement_group == Some(true)
            || profile.and_then(|it| it.capacity_reservation.as_ref()?.capacity_reservation_group.as_ref()).is_some(),
    }
}

/// A spot set may have a base of regular VMs, which come first, and a share of them above that.
fn mix(model: &VirtualMachineScaleSet, properties: &VirtualMachineScaleSetProperties, spot: bool) -> Mix {
    let capacity = model.sku.as_ref().and_then(|sku| sku.capacity).unwrap_or(0);
    let on_demand_percent = match &properties.priority_mix_policy {
        _ if !spot => 100,
        None => 0,
        Some(policy) if capacity < policy.base_regular_priority_count.unwrap_or(0).into() => 100,
        Some(policy) => policy.regular_priority_percentage_above_base.unwrap_or(50).clamp(0, 100).unsigned_abs(),
    };
    let pick = match properties.sku_profile.as_ref().and_then(|mix| mix.allocation_strategy.as_ref()) {
        None | Some(AllocationStrategy::LowestPrice) => Pick::Cheapest,
        Some(_) => Pick::Any,
    };
    Mix { on_demand_percent, on_demand: pick, spot: pick }
}

fn vm_sizes(model: &VirtualMachineScaleSet, properties: &VirtualMachineScaleSetProperties) -> Vec<String> {
    match model.sku.as_ref().and_then(|sku| sku.name.as_ref()) {
        Some(name) if !name.eq_ignore_ascii_case("Mix") => vec![name.clone()],
        _ => properties.sku_profile.iter().flat_map(|mix| &mix.vm_sizes).filter_map(|size| size.name.clone()).collect(),
    }
}
