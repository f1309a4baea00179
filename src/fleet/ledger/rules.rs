//! What the configuration says of one group. It binds new requests only, so a change undoes nothing that was accepted.

use std::time::Duration;

use crate::cloud::Bounds;

#[derive(Debug, Clone, Copy, Default)]
pub struct Rules {
    /// Zero turns holds off.
    pub capacity_hold: Duration,
    pub min: Option<u32>,
    pub max: Option<u32>,
    pub paused: bool,
    /// A launch by name that is refused does not fall back on a size.
    pub launches_only: bool,
}

impl Rules {
    pub fn narrow(&self, cloud: Bounds) -> Bounds {
        let max = self.max.map_or(cloud.max, |max| max.max(cloud.min).min(cloud.max));
        Bounds { min: self.min.unwrap_or(0).max(cloud.min).min(max), max }
    }
}
