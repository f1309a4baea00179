//! The autoscaler's settings that one group may override.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::{duration, invalid::Invalid, scalar};

/// `None` leaves the autoscaler's own default in force.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Options {
    #[serde(deserialize_with = "deserialize_ratio")]
    pub scale_down_utilization_threshold: Option<f64>,
    #[serde(deserialize_with = "deserialize_ratio")]
    pub scale_down_gpu_utilization_threshold: Option<f64>,
    #[serde(deserialize_with = "duration::deserialize")]
    pub scale_down_unneeded_time: Option<Duration>,
    #[serde(deserialize_with = "duration::deserialize")]
    pub scale_down_unready_time: Option<Duration>,
    #[serde(deserialize_with = "duration::deserialize")]
    pub max_node_provision_time: Option<Duration>,
    #[serde(deserialize_with = "scalar::flag")]
    pub zero_or_max_node_scaling: Option<bool>,
    #[serde(deserialize_with = "scalar::flag")]
    pub ignore_daemon_sets_utilization: Option<bool>,
}

impl Options {
    /// Sets one option by the lower-case name that tags and kube-env give it.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Invalid> {
        match name {
            "scaledownutilizationthreshold" => self.scale_down_utilization_threshold = Some(parse_ratio(value)?),
            "scaledowngpuutilizationthreshold" => self.scale_down_gpu_utilization_threshold = Some(parse_ratio(value)?),
            "scaledownunneededtime" => self.scale_down_unneeded_time = Some(duration::parse(value)?),
            "scaledownunreadytime" => self.scale_down_unready_time = Some(duration::parse(value)?),
            "maxnodeprovisiontime" => self.max_node_provision_time = Some(duration::parse(value)?),
            "zeroormaxnodescaling" => self.zero_or_max_node_scaling = Some(scalar::parse_bool(value)?),
            "ignoredaemonsetsutilization" => self.ignore_daemon_sets_utilization = Some(scalar::parse_bool(value)?),
            _ => return Err(Invalid::new(name, "an option's name in lower case, such as scaledownunneededtime")),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// These options, with `base` filling in those that are not set.
    pub fn or(self, base: Self) -> Self {
        Self {
            scale_down_utilization_threshold: (self.scale_down_utilization_threshold)
                .or(base.scale_down_utilization_threshold),
            scale_down_gpu_utilization_threshold: (self.scale_down_gpu_utilization_threshold)
                .or(base.scale_down_gpu_utilization_threshold),
            scale_down_unneeded_time: self.scale_down_unneeded_time.or(base.scale_down_unneeded_time),
            scale_down_unready_time: self.scale_down_unready_time.or(base.scale_down_unready_time),
            max_node_provision_time: self.max_node_provision_time.or(base.max_node_provision_time),
            zero_or_max_node_scaling: self.zero_or_max_node_scaling.or(base.zero_or_max_node_scaling),
            ignore_daemon_sets_utilization: self.ignore_daemon_sets_utilization.or(base.ignore_daemon_sets_utilization),
        }
    }
}

fn parse_ratio(text: &str) -> Result<f64, Invalid> {
    let ratio = text.parse().ok().filter(|ratio: &f64| ratio.is_finite() && *ratio >= 0.0);
    ratio.ok_or_else(|| Invalid::new(text, "a ratio, such as 0.5"))
}

fn deserialize_ratio<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    scalar::parse_with(deserializer, parse_ratio).map(Some)
}
