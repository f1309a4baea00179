//! What a group launches: a launch configuration or template, and the instance types that override it.

use std::{collections::BTreeMap, fmt};

use aws_sdk_autoscaling::types::{
    AutoScalingGroup, CapacityReservationPreference as GroupPreference, LaunchConfiguration, LaunchTemplateOverrides,
    LaunchTemplateSpecification,
};
use aws_sdk_ec2::types::{
    CapacityReservationPreference, InstanceRequirementsRequest, MarketType, ResponseLaunchTemplateData,
};
use indexmap::IndexMap;

use super::requirements;
use crate::{
    cloud::numbers::positive,
    node::{Mix, Pick, user_data::UserData},
};

/// What the group's own description says.
#[derive(Debug)]
pub struct Plan {
    /// At least one, in the order of the overrides.
    pub choices: Vec<Choice>,
    /// `None` leaves it to the source.
    pub market: Option<Market>,
    /// For its next machines, which are all on demand until it has its base of those.
    pub mix: Mix,
    /// Whether machines come from a reservation or a placement group, and not from the zone at large.
    pub has_own_stock: bool,
}

/// The overrides that share a source and an image. If none gives a type, the source does.
#[derive(Debug, Default)]
pub struct Choice {
    pub source: Option<Source>,
    /// Takes the place of the source's.
    pub image_id: Option<String>,
    pub instance_types: Vec<String>,
    pub requirements: Vec<InstanceRequirementsRequest>,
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
        let distribution = group.mixed_instances_policy().and_then(|policy| policy.instances_distribution());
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
        let base = distribution.and_then(|split| split.on_demand_base_capacity).unwrap_or(0);
        let has_base = base <= group.desired_capacity.unwrap_or(0);
        let percent = distribution.and_then(|split| split.on_demand_percentage_above_base_capacity);
        Self {
            choices: choices(group),
            mix: Mix {
                on_demand_percent: percent.filter(|_| has_base).map_or(100, |it| it.clamp(0, 100).unsigned_abs()),
                on_demand: pick(distribution.and_then(|split| split.on_demand_allocation_strategy())),
                spot: pick(distribution.and_then(|split| split.spot_allocation_strategy())),
            },
            market,
            has_own_stock: prefers_reservations
                || is_set(group.placement_group())
                || distribution.is_some_and(|split| !split.distribution_segments().is_empty()),
        }
    }
}

fn pick(strategy: Option<&str>) -> Pick {
    match strategy {
        Some("prioritized" | "capacity-optimized-prioritized") => Pick::First,
        Some("lowest-price") => Pick::Cheapest,
        _ => Pick::Any,
    }
}

fn choices(group: &AutoScalingGroup) -> Vec<Choice> {
    let of_policy = || group.mixed_instances_policy()?.launch_template()?.launch_template_specification();
    let shared = match group.launch_configuration_name().filter(|name| !name.is_empty()) {
        Some(name) => Some(Source::Configuration(name.to_owned())),
        None => group.launch_template().or_else(of_policy).map(|template| Source::Template(template.into())),
    };
    let mut choices = IndexMap::<_, Choice>::new();
    for one in overrides(group) {
        let own = one.launch_template_specification().map(|template| Source::Template(template.into()));
        let (source, image_id) = (own.or(shared.clone()), one.image_id.clone().filter(|id| !id.is_empty()));
        let choice = choices.entry((source.clone(), image_id.clone()));
        let choice = choice.or_insert(Choice { source, image_id, ..Choice::default() });
        choice.instance_types.extend(one.instance_type.clone());
        choice.requirements.extend(one.instance_requirements().map(requirements::of_override));
    }
    if choices.is_empty() {
        vec![Choice { source: shared, ..Choice::default() }]
    } else {
        choices.into_values().collect()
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

/// What a launch configuration or template says.
#[derive(Default)]
pub struct Settings {
    pub instance_type: Option<String>,
    pub requirements: Option<InstanceRequirementsRequest>,
    pub image_id: Option<String>,
    pub disks: Disks,
    /// Set if some of the type's cores or threads are turned off.
    pub vcpus: Option<u32>,
    /// How many of its network interfaces have an Elastic Fabric Adapter.
    pub fabric_adapters: u32,
    pub spot: bool,
    /// As in [`Plan`], or on dedicated hardware.
    pub has_own_stock: bool,
    pub user_data: UserData,
}

impl From<LaunchConfiguration> for Settings {
    fn from(configuration: LaunchConfiguration) -> Self {
        Self {
            disks: disks!(configuration),
            user_data: configuration.user_data().map(UserData::read).unwrap_or_default(),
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
        let kinds = template.network_interfaces().iter().filter_map(|interface| interface.interface_type());
        let vcpus = template.cpu_options().and_then(|cpu| cpu.core_count?.checked_mul(cpu.threads_per_core?));
        Self {
            instance_type: template.instance_type().map(ToString::to_string),
            requirements: template.instance_requirements().map(requirements::of_template),
            disks: disks!(template),
            user_data: template.user_data().map(UserData::read).unwrap_or_default(),
            vcpus: positive(vcpus),
            fabric_adapters: kinds.filter(|kind| matches!(*kind, "efa" | "efa-only")).count() as u32,
            spot: market == Some(&MarketType::Spot),
            has_own_stock: is_placed
                || is_reserved
                || !matches!(market, None | Some(MarketType::Spot | MarketType::OnDemand)),
            image_id: template.image_id.filter(|id| !id.is_empty()),
        }
    }
}

fn is_set(text: Option<&str>) -> bool {
    text.is_some_and(|text| !text.is_empty())
}
