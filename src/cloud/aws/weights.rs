//! A group's sizes may count units of capacity rather than machines.

use std::num::NonZeroU32;

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance, LaunchTemplateOverrides};

use super::template::launch;

/// The units that each of a group's machines counts for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Weight(NonZeroU32);

impl Weight {
    const ONE: Self = Self(NonZeroU32::MIN);

    /// `None` unless all machines weigh the same: those in `live`, and any that the group could launch.
    pub fn of<'a>(group: &AutoScalingGroup, live: impl Iterator<Item = &'a Instance>) -> Option<Self> {
        let unit = group.desired_capacity_type().unwrap_or("units");
        let mut launchable = launch::overrides(group).iter().map(|choice| Self::of_override(choice, unit));
        let weight = launchable.next().unwrap_or((unit == "units").then_some(Self::ONE))?;
        let listed = live.filter_map(Instance::weighted_capacity).map(Self::parse);
        launchable.chain(listed).all(|other| other == Some(weight)).then_some(weight)
    }

    fn of_override(choice: &LaunchTemplateOverrides, unit: &str) -> Option<Self> {
        let range = match unit {
            "units" => return choice.weighted_capacity().map_or(Some(Self::ONE), Self::parse),
            "vcpu" => choice.instance_requirements()?.v_cpu_count().map(|range| (range.min, range.max)),
            "memory-mib" => choice.instance_requirements()?.memory_mib().map(|range| (range.min, range.max)),
            _ => None,
        };
        let (exactly, _) = range.filter(|(min, max)| min == max)?;
        NonZeroU32::new(exactly?.try_into().ok()?).map(Self)
    }

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(Self)
    }

    /// How many machines AWS runs to provide `units`. It overshoots rather than fall short.
    pub fn machines_for(self, units: u32) -> u32 {
        units.div_ceil(self.0.get())
    }

    pub fn machines_within(self, units: u32) -> u32 {
        units / self.0
    }

    pub fn units_of(self, machines: u32) -> Option<i32> {
        machines.checked_mul(self.0.get())?.try_into().ok()
    }
}
