//! What the kernel, the image and the file system take before the kubelet counts a node's capacity. The figures are
//! the built-in provider's estimates, kept to the byte except where real nodes show them too low. Amounts are in bytes.

use super::disks::LocalSsds;
use crate::node::kube_env::{Arch, Distribution, KubeEnv, Os};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// The most SSDs that a row covers, and the KiB that they lose on COS and on Ubuntu.
const LOCAL_SSD_OVERHEAD: [(u32, u64, u64); 10] = [
    (1, 7_289_472, 7_219_840),
    (2, 13_725_224, 13_651_496),
    (3, 20_031_312, 19_953_488),
    (4, 26_332_924, 26_255_100),
    (5, 32_634_536, 32_556_712),
    (6, 38_946_604, 38_860_588),
    (7, 45_254_008, 45_163_896),
    (8, 51_556_096, 51_465_984),
    (16, 52_837_800, 52_747_688),
    (u32::MAX, 78_686_620, 78_601_704),
];

pub fn usable_memory(installed_mib: u32, env: &KubeEnv) -> u64 {
    let installed = u64::from(installed_mib) * MIB;
    if env.os == Os::Windows {
        return installed;
    }
    let bounce_buffers = if installed > 3 * GIB { 64 * MIB } else { 0 };
    let low_memory_margin = if installed <= 8 * GIB { 8 * MIB } else { 0 };
    let kernel = installed / 64 + 16 * MIB + bounce_buffers + low_memory_margin;
    // On larger machines this would leave less than real nodes have, and so strand a pod that fills one.
    let correction = if installed <= 32 * GIB { (0.00175 * installed as f64) as u64 } else { 0 };
    installed.saturating_sub(match (env.distribution, env.arch) {
        (Distribution::Cos, Arch::Amd64) => kernel + correction,
        (Distribution::Cos, Arch::Arm64) => ((kernel + correction) as f64 * 0.9971).round() as u64,
        (Distribution::Ubuntu, _) => kernel + correction + 4 * MIB,
        (Distribution::Windows, _) => kernel,
    })
}

/// The built-in provider takes off up to 164 MiB more to be safe, which leaves less than real nodes have.
pub fn usable_boot_disk(size_gib: u32, env: &KubeEnv) -> u64 {
    let size = u64::from(size_gib) * GIB;
    let share = |ratio: f64| (ratio * size as f64).ceil() as u64;
    size.saturating_sub(match env.distribution {
        Distribution::Cos => share(0.015635) + 4_453_881_086,
        Distribution::Ubuntu => share(0.03083) + 183_609_852,
        Distribution::Windows => 132_392_368,
    })
}

pub fn usable_local_ssds(ssds: LocalSsds, env: &KubeEnv) -> u64 {
    let row = LOCAL_SSD_OVERHEAD.iter().find(|(most, ..)| ssds.count <= *most);
    let overhead_kib = row.map_or(0, |&(_, cos, ubuntu)| match env.distribution {
        Distribution::Cos => cos,
        Distribution::Ubuntu => ubuntu,
        Distribution::Windows => 0,
    });
    (u64::from(ssds.gib()) * GIB).saturating_sub(overhead_kib * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env(variables: &str) -> KubeEnv {
        format!("AUTOSCALER_ENV_VARS: {variables}").parse().unwrap()
    }

    fn usable_ssds(count: u32, env: &KubeEnv) -> u64 {
        usable_local_ssds(LocalSsds { count, gib_each: 375 }, env)
    }

    #[test]
    fn windows_loses_only_a_fixed_part_of_its_boot_disk() {
        let windows = env("os=windows;os_distribution=windows_ltsc");
        assert_eq!(usable_memory(8192, &windows), 8 * GIB);
        assert_eq!(usable_boot_disk(100, &windows), 100 * GIB - 132_392_368);
        assert_eq!(usable_ssds(2, &windows), 750 * GIB);
    }

    #[test]
    fn many_local_ssds_share_a_row() {
        let overhead =
            |count| (u64::from(count) * 375 * GIB - usable_ssds(count, &env("os_distribution=ubuntu"))) / 1024;
        assert_eq!([8, 9, 16, 17].map(overhead), [51_465_984, 52_747_688, 52_747_688, 78_601_704]);
    }

    #[test]
    fn extreme_sizes_do_not_overflow() {
        for usable in [usable_memory, usable_boot_disk, usable_ssds] {
            assert_eq!(usable(0, &KubeEnv::default()), 0);
            assert!(usable(u32::MAX, &KubeEnv::default()) > 0);
        }
    }
}
