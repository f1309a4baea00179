//! What a machine type has: from its name if it is custom, and otherwise from the API.

use std::time::Duration;

use google_cloud_compute_v1::model::{MachineType, machine_type::Architecture};

use super::{
    client::Client,
    link::{self, Project, Zone},
};
use crate::cloud::{Cache, CloudError, Meter, reply};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Hardware {
    pub cpus: u32,
    pub memory_mib: u32,
    /// Those that come with the type, as opposed to those that a template attaches.
    pub gpus: u64,
    pub is_arm: bool,
}

impl Hardware {
    /// What a machine has whichever of the two it is.
    pub fn least(self, other: Self) -> Self {
        Self {
            cpus: self.cpus.min(other.cpus),
            memory_mib: self.memory_mib.min(other.memory_mib),
            gpus: self.gpus.min(other.gpus),
            is_arm: self.is_arm && other.is_arm,
        }
    }
}

/// A type never changes, so each is fetched once for a zone.
pub struct MachineTypes(Cache<(Zone, String), Hardware>);

impl MachineTypes {
    pub fn new(meter: &Meter) -> Self {
        Self(Cache::new("machine_types", meter))
    }

    pub async fn get(
        &self,
        client: &Client,
        project: &Project,
        zone: &Zone,
        name: &str,
    ) -> Result<Hardware, CloudError> {
        let invalid = || CloudError::refused("InvalidMachineType", &format!("{name:?} is not a machine type"));
        if let Some(size) = custom_size(name) {
            return parse_custom(size).ok_or_else(invalid);
        }
        let key = (zone.clone(), link::is_name(name).then_some(name).ok_or_else(invalid)?.to_owned());
        let fetch = async {
            let hardware = hardware_of(&client.machine_type(project, zone, name).await?);
            hardware.ok_or_else(|| reply::malformed(&format!("{name} has no guestCpus or memoryMb")))
        };
        self.0.get(key, Duration::MAX, fetch).await.map(|hardware| *hardware)
    }
}

/// What follows `custom-` in the likes of `custom-8-30720` and `n2-custom-2-32768-ext`.
fn custom_size(name: &str) -> Option<&str> {
    name.strip_prefix("custom-").or_else(|| name.split_once('-')?.1.strip_prefix("custom-"))
}

fn parse_custom(size: &str) -> Option<Hardware> {
    let positive = |text: &str| text.parse().ok().filter(|number| *number > 0);
    let mut parts = size.split('-');
    let cpus = match parts.next()? {
        // E2's shared-core sizes show two CPUs, and get a share of their time.
        "micro" | "small" | "medium" => 2,
        count => positive(count)?,
    };
    Some(Hardware { cpus, memory_mib: positive(parts.next()?)?, gpus: 0, is_arm: false })
}

fn hardware_of(machine_type: &MachineType) -> Option<Hardware> {
    let positive = |number: Option<i32>| u32::try_from(number?).ok().filter(|number| *number > 0);
    let accelerators = machine_type.accelerators.iter();
    Some(Hardware {
        cpus: positive(machine_type.guest_cpus)?,
        memory_mib: positive(machine_type.memory_mb)?,
        gpus: accelerators
            .map(|built_in| gpus(built_in.guest_accelerator_type.as_deref(), built_in.guest_accelerator_count))
            .sum(),
        is_arm: machine_type.architecture == Some(Architecture::Arm64),
    })
}

/// How many of these accelerators are NVIDIA GPUs.
pub fn gpus(accelerator_type: Option<&str>, count: Option<i32>) -> u64 {
    let is_nvidia = accelerator_type.is_some_and(|link| link::last_segment(link).starts_with("nvidia-"));
    count.filter(|_| is_nvidia).and_then(|count| u64::try_from(count).ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn custom(name: &str) -> Option<(u32, u32)> {
        custom_size(name).and_then(parse_custom).map(|hardware| (hardware.cpus, hardware.memory_mib))
    }

    #[test]
    fn only_a_whole_custom_name_has_a_size() {
        assert_eq!(custom("e2-custom-micro-2048"), Some((2, 2048)));
        for name in
            ["n2-standard-2", "a-b-custom-2-2048", "custom-2", "custom-0-2048", "custom-x-1", "custom-2-9999999999"]
        {
            assert_eq!(custom(name), None, "{name}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_custom_name_gives_its_own_numbers(family in "([a-z][0-9]d?-)?", cpus in 1_u32.., mib in 1_u32.., tail in "(-ext)?") {
            prop_assert_eq!(custom(&format!("{family}custom-{cpus}-{mib}{tail}")), Some((cpus, mib)));
        }

        #[test]
        fn no_name_gives_an_empty_machine(name in r"(e2-)?custom(-([0-9]{0,11}|small)){0,3}|\PC*") {
            prop_assert!(custom(&name).is_none_or(|(cpus, mib)| cpus > 0 && mib > 0));
        }
    }
}
