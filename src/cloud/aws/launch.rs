//! What a group launches: a launch configuration or template, and the instance types that override it.

use std::{collections::BTreeMap, fmt};

use aws_sdk_autoscaling::types::{
    AutoScalingGroup, CapacityReservationPreference as GroupPreference, LaunchConfiguration, LaunchTemplateOverrides,
    LaunchTemplateSpecification,
};
use aws_sdk_ec2::types::{
    CapacityReservationPreference, InstanceRequirementsRequest, MarketType, ResponseLaunchTemplateData,
};

use super::requirements;

/// What the group's own description says.
#[derive(Debug)]
pub struct Plan {
    /// Where the settings of the override that models the group come from.
    pub source: Option<Source>,
    /// The overrides that name a type, in order.
    pub instance_types: Vec<String>,
    /// The overrides that describe types, and share `source`.
    pub requirements: Vec<InstanceRequirementsRequest>,
    /// Whether the overrides bring several launch templates, of which only one is read.
    pub has_other_sources: bool,
    /// `None` leaves it to the source.
    pub market: Option<Market>,
    pub has_own_stock: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Source {
    Configuration(String),
    Template(TemplateRef),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TemplateRef {
    pub id: Option<String>,
    pub name: Option<String>,
    pub version: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Market {
    OnDemand,
    Spot,
    /// Spot, above a base of on-demand machines.
    SpotAboveBase,
    Blended,
}

pub fn overrides(group: &AutoScalingGroup) -> &[LaunchTemplateOverrides] {
    let template = group.mixed_instances_policy().and_then(|policy| policy.launch_template());
    template.map(|template| template.overrides()).unwrap_or_default()
}

impl Plan {
    pub fn of(group: &AutoScalingGroup) -> Self {
        let policy = group.mixed_instances_policy();
        let overrides = overrides(group);
        let shared = group.launch_template().or_else(|| policy?.launch_template()?.launch_template_specification());
        let template_of =
            |choice: &LaunchTemplateOverrides| choice.launch_template_specification().or(shared).map(TemplateRef::from);
        let model = overrides.iter().find(|choice| choice.instance_type.is_some()).or(overrides.first());
        let template = model.map_or_else(|| shared.map(TemplateRef::from), template_of);
        let alike = || overrides.iter().filter(|choice| template_of(choice) == template);

        let distribution = policy.and_then(|policy| policy.instances_distribution());
        let market = distribution.map(|split| {
            match (split.on_demand_base_capacity.unwrap_or(0), split.on_demand_percentage_above_base_capacity) {
                (_, None | Some(100)) => Market::OnDemand,
                (0, Some(0)) => Market::Spot,
                (_, Some(0)) => Market::SpotAboveBase,
                _ => Market::Blended,
            }
        });
        let prefers_reservations = group.capacity_reservation_specification().is_some_and(|reservation| {
            use GroupPreference::{CapacityReservationsFirst, CapacityReservationsOnly};
            reservation.capacity_reservation_target.is_some()
                || matches!(
                    reservation.capacity_reservation_preference,
                    Some(CapacityReservationsFirst | CapacityReservationsOnly)
                )
        });
        Self {
            instance_types: overrides.iter().filter_map(|choice| choice.instance_type.clone()).collect(),
            requirements: alike().filter_map(|c| c.instance_requirements()).map(requirements::of_override).collect(),
            has_other_sources: alike().count() < overrides.len(),
            source: match group.launch_configuration_name().filter(|name| !name.is_empty()) {
                Some(name) => Some(Source::Configuration(name.to_owned())),
                None => template.map(Source::Template),
            },
            market,
            has_own_stock: prefers_reservations
                || is_set(group.placement_group())
                || distribution.is_some_and(|split| !split.distribution_segments().is_empty()),
        }
    }
}

impl From<&LaunchTemplateSpecification> for TemplateRef {
    fn from(template: &LaunchTemplateSpecification) -> Self {
        Self {
            id: template.launch_template_id.clone().filter(|id| !id.is_empty()),
            name: template.launch_template_name.clone(),
            version: template.version().filter(|version| !version.is_empty()).unwrap_or("$Default").to_owned(),
        }
    }
}

impl TemplateRef {
    /// Whether the version is `$Latest` or `$Default`, which may come to mean another.
    pub fn is_alias(&self) -> bool {
        self.version.starts_with('$')
    }
}

impl fmt::Display for TemplateRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_deref().or(self.id.as_deref()).unwrap_or_default();
        write!(f, "version {} of launch template {name}", self.version)
    }
}

/// Sizes of EBS volumes in GiB, by device name.
pub type Disks = BTreeMap<String, i32>;

/// The [`Disks`] of anything with block device mappings, for which the SDKs have three unrelated types.
macro_rules! disks {
    ($owner:expr) => {
        ($owner.block_device_mappings().iter())
            .filter_map(|disk| Some((disk.device_name.clone()?, disk.ebs()?.volume_size.filter(|gib| *gib > 0)?)))
            .collect()
    };
}
pub(super) use disks;

/// What a launch configuration or template says. Its user data may hold secrets, and is not kept.
#[derive(Default)]
pub struct Settings {
    pub instance_type: Option<String>,
    pub requirements: Option<InstanceRequirementsRequest>,
    pub image_id: Option<String>,
    pub disks: Disks,
    /// Set if some of the type's cores or threads are turned off.
    pub vcpus: Option<u32>,
    pub spot: bool,
    pub has_own_stock: bool,
}

impl From<LaunchConfiguration> for Settings {
    fn from(configuration: LaunchConfiguration) -> Self {
        Self {
            disks: disks!(configuration),
            spot: is_set(configuration.spot_price()),
            has_own_stock: configuration.placement_tenancy() == Some("dedicated"),
            instance_type: configuration.instance_type.filter(|name| !name.is_empty()),
            image_id: configuration.image_id.filter(|id| !id.is_empty()),
            ..Self::default()
        }
    }
}

impl From<ResponseLaunchTemplateData> for Settings {
    fn from(template: ResponseLaunchTemplateData) -> Self {
        let market = template.instance_market_options().and_then(|options| options.market_type());
        let is_placed = template.placement().is_some_and(|placement| {
            is_set(placement.group_name())
                || is_set(placement.group_id())
                || placement.tenancy().is_some_and(|tenancy| tenancy.as_str() != "default")
        });
        let is_reserved = template.capacity_reservation_specification().is_some_and(|reservation| {
            reservation.capacity_reservation_target.is_some()
                || reservation.capacity_reservation_preference
                    == Some(CapacityReservationPreference::CapacityReservationsOnly)
        });
        let vcpus = template.cpu_options().and_then(|cpu| cpu.core_count?.checked_mul(cpu.threads_per_core?));
        Self {
            instance_type: template.instance_type().map(ToString::to_string),
            requirements: template.instance_requirements().map(requirements::of_template),
            disks: disks!(template),
            vcpus: vcpus.and_then(|count| u32::try_from(count).ok()).filter(|count| *count > 0),
            spot: market == Some(&MarketType::Spot),
            has_own_stock: is_placed
                || is_reserved
                || !matches!(market, None | Some(MarketType::Spot | MarketType::OnDemand)),
            image_id: template.image_id,
        }
    }
}

fn is_set(text: Option<&str>) -> bool {
    text.is_some_and(|text| !text.is_empty())
}
