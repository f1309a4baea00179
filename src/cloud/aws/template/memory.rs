//! How much of a type's advertised memory its kernel gets to count.

use std::str::FromStr;

use super::machine_types::MachineType;
use crate::node::{Invalid, Quantity, scalar::deserialize_from_str};

/// Graviton machines set this aside before the kernel counts its memory.
const ARM_RESERVED_MIB: u64 = 64;

/// A share of advertised memory that the user says goes to the hypervisor and the kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MemoryOverhead {
    per_million: u64,
}

impl MemoryOverhead {
    pub fn taken_from(self, machine: &MachineType) -> Quantity {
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

/// A little more than Linux finds on a real machine. Too little would strand a pod that fits the node.
///
/// The figures are fitted to measurements, of which `tests/suite/aws/real_nodes.rs` has the closest calls.
pub fn on_linux(machine: &MachineType) -> Quantity {
    let mib = u64::from(machine.memory_mib);
    let lost = if machine.runs_on_nitro {
        let per_thousand = match machine.name.split('.').next() {
            Some("a1" | "g6" | "gr6" | "vt1") => 36,
            Some("m5") => 19,
            _ => 16,
        };
        mib * per_thousand / 1000 + 20 * u64::from(machine.vcpus) + (mib / 64).min(128)
    } else {
        mib * 75 / 10_000
    };
    Quantity::from_mib(mib.saturating_sub(lost))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn the_overhead_is_a_percentage_or_a_ratio() {
        assert_eq!(["7.5%", "0.075"].map(str::parse), [const { Ok(MemoryOverhead { per_million: 75_000 }) }; 2]);
        for text in ["", "%", "7.5", "-1%", "51%", "NaN", "inf%", "512Mi"] {
            assert!(text.parse::<MemoryOverhead>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_machine_has_more_than_is_advertised(
            vcpus: u32,
            memory_mib: u32,
            runs_on_nitro: bool,
            overhead in r"-?[0-9]{0,2}\.?[0-9]{0,9}(e-?[0-9]{1,3})?%?",
        ) {
            let machine = MachineType { vcpus, memory_mib, runs_on_nitro, arch: "arm64", ..MachineType::default() };
            let memory = overhead.parse().map_or(on_linux(&machine), |set: MemoryOverhead| set.taken_from(&machine));
            prop_assert!(memory <= Quantity::from_mib(memory_mib.into()));
        }
    }
}
