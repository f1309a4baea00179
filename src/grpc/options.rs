//! A group's options on the wire. The autoscaler takes a reply for the whole truth, so it starts from the defaults in
//! the request, with the fields that we do not know.

use std::time::Duration;

use prost::Message;
use tonic::Status;

use super::{fields, k8s, proto::NodeGroupAutoscalingOptions as Wire};
use crate::{fleet::AutoscalerDefaults, node::Options};

const LAST_KNOWN_FIELD: usize = 10;

pub struct Defaults {
    pub known: AutoscalerDefaults,
    /// As they were encoded.
    unknown: Vec<u8>,
}

impl Defaults {
    pub fn decode(encoded: &[u8]) -> Result<Self, Status> {
        let wire = Wire::decode(encoded).map_err(|_| fields::malformed())?;
        let (mut unknown, mut has_unknown_duration) = (Vec::new(), false);
        let mut copy = encoded.to_vec();
        let (mut rest, mut start) = (copy.as_mut_slice(), 0);
        while let Some(field) = fields::take(&mut rest)? {
            let end = encoded.len() - rest.len();
            if field.number > LAST_KNOWN_FIELD {
                has_unknown_duration |= field.is_with_length() && is_duration(field.value);
                unknown.extend(&encoded[start..end]);
            }
            start = end;
        }
        let options = Options {
            scale_down_utilization_threshold: Some(wire.scale_down_utilization_threshold),
            scale_down_gpu_utilization_threshold: Some(wire.scale_down_gpu_utilization_threshold),
            scale_down_unneeded_time: Some(either(wire.scale_down_unneeded_time, wire.scale_down_unneeded_duration)),
            scale_down_unready_time: Some(either(wire.scale_down_unready_time, wire.scale_down_unready_duration)),
            max_node_provision_time: Some(either(wire.max_node_provision_time, wire.max_node_provision_duration)),
            zero_or_max_node_scaling: Some(wire.zero_or_max_node_scaling),
            ignore_daemon_sets_utilization: Some(wire.ignore_daemon_sets_utilization),
        };
        // Up to 1.34 there is no start-up time to lose, and one more duration is taken to be the one that carries it.
        let is_old = [wire.scale_down_unneeded_time, wire.scale_down_unready_time, wire.max_node_provision_time];
        let loses_startup_time = is_old.iter().all(Option::is_none) && !has_unknown_duration;
        Ok(Self { known: AutoscalerDefaults { options, loses_startup_time }, unknown })
    }

    /// Both generations of each duration are written, since old clients crash if theirs is missing.
    pub fn encode_with(self, own: Options) -> Vec<u8> {
        let all = own.or(self.known.options);
        let [unneeded, unready, provision] =
            [all.scale_down_unneeded_time, all.scale_down_unready_time, all.max_node_provision_time].map(both);
        let wire = Wire {
            scale_down_utilization_threshold: all.scale_down_utilization_threshold.unwrap_or_default(),
            scale_down_gpu_utilization_threshold: all.scale_down_gpu_utilization_threshold.unwrap_or_default(),
            zero_or_max_node_scaling: all.zero_or_max_node_scaling.unwrap_or_default(),
            ignore_daemon_sets_utilization: all.ignore_daemon_sets_utilization.unwrap_or_default(),
            scale_down_unneeded_time: unneeded.0,
            scale_down_unneeded_duration: unneeded.1,
            scale_down_unready_time: unready.0,
            scale_down_unready_duration: unready.1,
            max_node_provision_time: provision.0,
            max_node_provision_duration: provision.1,
        };
        [wire.encode_to_vec(), self.unknown].concat()
    }
}

/// Anything else would not come out the same.
fn is_duration(encoded: &[u8]) -> bool {
    prost_types::Duration::decode(encoded).is_ok_and(|duration| duration.encode_to_vec() == encoded)
}

/// A duration that is missing or negative has already passed, as one of zero has.
fn either(old: Option<k8s::Duration>, new: Option<prost_types::Duration>) -> Duration {
    let old = || old?.duration?.try_into().ok().map(Duration::from_nanos);
    let from_parts = |new: prost_types::Duration| {
        Duration::from_secs(new.seconds.try_into().ok()?).checked_add(Duration::from_nanos(new.nanos.try_into().ok()?))
    };
    new.map_or_else(old, from_parts).unwrap_or_default()
}

fn both(duration: Option<Duration>) -> (Option<k8s::Duration>, Option<prost_types::Duration>) {
    let nanos = i64::try_from(duration.unwrap_or_default().as_nanos()).unwrap_or(i64::MAX);
    (Some(k8s::Duration { duration: Some(nanos) }), Duration::from_nanos(nanos.unsigned_abs()).try_into().ok())
}
