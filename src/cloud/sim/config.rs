//! The simulated cloud's settings, which are also all there is to the cloud.

use std::{str::FromStr, time::Duration};

use anyhow::ensure;
use serde::{Deserialize, Deserializer, de::Error};

use crate::{
    cloud::{Bounds, GrowBy, MAX_GROUP_SIZE},
    node::{Invalid, Quantity, Taint, duration, label, label::Labels, scalar},
};

#[derive(PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// Entries with the same account have the same groups. It defaults to the entry's name.
    pub(super) account: Option<String>,
    #[serde(default, deserialize_with = "duration::deserialize")]
    pub(super) api_latency: Duration,
    #[serde(default, deserialize_with = "duration::deserialize")]
    pub(super) boot_time: Option<Duration>,
    #[serde(default)]
    pub(super) grow_by: Option<GrowBy>,
    /// Without a size, a group is just its machines, and grows only by launches.
    #[serde(default, deserialize_with = "scalar::flag")]
    pub(super) keeps_size: Option<bool>,
    #[serde(default, deserialize_with = "duration::deserialize")]
    pub(super) launch_time: Duration,
    #[serde(default, deserialize_with = "duration::deserialize")]
    pub(super) read_lag: Duration,
    #[serde(default, deserialize_with = "scalar::count")]
    pub(super) parallel: Option<u32>,
    /// For all of the entry's groups together.
    #[serde(default, deserialize_with = "scalar::count")]
    pub(super) cpu_limit: Option<u32>,
    pub(super) groups: Vec<Checked>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GroupConfig {
    pub name: String,
    #[serde(default, deserialize_with = "scalar::count")]
    pub min: u32,
    #[serde(deserialize_with = "scalar::count")]
    pub max: u32,
    /// Defaults to `min`.
    #[serde(default, deserialize_with = "scalar::count")]
    pub size: Option<u32>,
    pub machine_type: Option<String>,
    pub zone: Option<String>,
    pub cpu: Option<Quantity>,
    pub memory: Option<Quantity>,
    #[serde(default, deserialize_with = "scalar::count")]
    pub gpus: u32,
    #[serde(default, deserialize_with = "scalar::flag")]
    pub spot: bool,
    #[serde(default, deserialize_with = "label::deserialize_labels")]
    pub labels: Labels,
    #[serde(default, deserialize_with = "scalar::or_empty")]
    pub taints: Vec<Taint>,
    pub kube_env: Option<KubeEnvText>,
    /// Launches beyond this many machines fail. If it falls, the cloud takes machines back.
    #[serde(default, deserialize_with = "scalar::count")]
    pub stock: Option<u32>,
    #[serde(default)]
    pub shortage: Shortage,
    pub fault: Option<Fault>,
}

/// Parsed with the template, so that a malformed one fails that alone, as on GCE. It has no `Debug`: it holds secrets.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct KubeEnvText(pub String);

/// How launches beyond the stock fail.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Shortage {
    #[default]
    Stockout,
    Quota,
    Misconfigured,
}

impl FromStr for Shortage {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let words = [("stockout", Self::Stockout), ("quota", Self::Quota), ("misconfigured", Self::Misconfigured)];
        scalar::parse_word(text, &words, "stockout, quota or misconfigured")
    }
}

scalar::deserialize_from_str!(Shortage);

/// A way in which real clouds go wrong, to rehearse on.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Unreachable,
    Unfit,
    /// A resize is never answered, and launches nothing.
    Stalled,
    DeniesDeletes,
    DeniesLaunches,
    /// Launches by name that fail still raise the size.
    Miscounts,
}

impl FromStr for Fault {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let words = [
            ("unreachable", Self::Unreachable),
            ("unfit", Self::Unfit),
            ("stalled", Self::Stalled),
            ("deniesDeletes", Self::DeniesDeletes),
            ("deniesLaunches", Self::DeniesLaunches),
            ("miscounts", Self::Miscounts),
        ];
        scalar::parse_word(text, &words, "unreachable, unfit, stalled, deniesDeletes, deniesLaunches or miscounts")
    }
}

scalar::deserialize_from_str!(Fault);

/// A group that has been checked while its place in the file was still known.
#[derive(PartialEq)]
pub struct Checked(pub GroupConfig);

impl<'de> Deserialize<'de> for Checked {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let group = GroupConfig::deserialize(deserializer)?;
        group.check().map_err(|error| D::Error::custom(format!("group {:?}: {error}", group.name)))?;
        Ok(Self(group))
    }
}

impl GroupConfig {
    pub fn size(&self) -> u32 {
        self.size.unwrap_or(self.min)
    }

    pub fn machine_type(&self) -> &str {
        self.machine_type.as_deref().unwrap_or(&self.name)
    }

    pub fn cpus(&self) -> Quantity {
        self.cpu.unwrap_or(Quantity::from_units(2))
    }

    pub fn zone(&self) -> &str {
        self.zone.as_deref().unwrap_or("zone-a")
    }

    fn check(&self) -> anyhow::Result<()> {
        ensure!(!self.name.is_empty(), "the name is empty");
        [&self.name, self.machine_type(), self.zone()].into_iter().try_for_each(label::check_value)?;
        Bounds::new(self.min, self.max)?;
        ensure!(self.max <= MAX_GROUP_SIZE, "max {} is above the limit of {MAX_GROUP_SIZE}", self.max);
        ensure!(self.size() <= self.max, "size {} is above max {}", self.size(), self.max);
        Ok(())
    }
}
