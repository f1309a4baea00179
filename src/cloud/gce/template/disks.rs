//! The disks that can give a node its ephemeral storage.

use google_cloud_compute_v1::model::{AttachedDisk, attached_disk::Type};

use crate::cloud::numbers::positive;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Disks {
    pub boot_gib: Option<u32>,
    pub ssds: Option<LocalSsds>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LocalSsds {
    pub count: u32,
    pub gib_each: u32,
}

impl LocalSsds {
    pub const USUAL_GIB: u32 = 375;

    pub fn gib(self) -> u32 {
        self.count.saturating_mul(self.gib_each)
    }
}

impl Disks {
    pub fn of(disks: &[AttachedDisk]) -> Self {
        let scratch: Vec<_> = disks.iter().filter(|disk| disk.r#type == Some(Type::Scratch)).collect();
        let ssds = scratch.first().map(|first| LocalSsds {
            count: u32::try_from(scratch.len()).unwrap_or(u32::MAX),
            gib_each: size_gib(first).unwrap_or(LocalSsds::USUAL_GIB),
        });
        Self { boot_gib: disks.iter().find(|disk| disk.boot == Some(true)).and_then(size_gib), ssds }
    }

    /// These disks, with `base` filling in the kinds that they lack.
    pub fn or(self, base: Self) -> Self {
        Self { boot_gib: self.boot_gib.or(base.boot_gib), ssds: self.ssds.or(base.ssds) }
    }
}

fn size_gib(disk: &AttachedDisk) -> Option<u32> {
    positive(disk.initialize_params.as_ref().and_then(|new| new.disk_size_gb).or(disk.disk_size_gb))
}
