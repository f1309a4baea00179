//! A group's instances, in a reply that the autoscaler's client will take.

use std::collections::HashSet;

use super::proto::{self, instance_status::InstanceState};
use crate::fleet::{Listed, Phase};

pub const OUT_OF_RESOURCES: i32 = 1;
const OTHER_ERROR: i32 = 99;

/// The client refuses a larger reply, and that ends the autoscaler's loop for every group.
const LARGEST_REPLY: usize = 4 << 20;

/// The most that a message adds to an entry besides its own bytes: a tag, a length, and a byte in three others.
const MESSAGE_OVERHEAD: usize = 6;

/// Shortens the messages of failed launches as far as needed. If even that is not enough, the last placeholders are
/// left out, and show once the autoscaler has deleted the others.
pub fn to_reply(listed: &[Listed]) -> proto::NodeGroupNodesResponse {
    let mut instances: Vec<_> = listed.iter().map(without_message).collect();
    let size_of = |instance: &proto::Instance| prost::encoding::message::encoded_len(1, instance);
    let mut codes = HashSet::new();
    // The first failure with each code keeps all of its words, since the autoscaler's event has those.
    for (instance, listed) in instances.iter_mut().zip(listed) {
        if listed.failure.as_ref().is_some_and(|failure| codes.insert(failure.code())) {
            add_message(instance, listed, usize::MAX);
        }
    }
    let mut size: usize = instances.iter().map(size_of).sum();
    while size > LARGEST_REPLY && listed.get(instances.len() - 1).is_some_and(Listed::is_placeholder) {
        size -= instances.pop().as_ref().map_or(size, size_of);
    }
    let failed = listed.iter().filter(|listed| listed.failure.is_some()).count();
    let share = (LARGEST_REPLY.saturating_sub(size) / failed.max(1)).saturating_sub(MESSAGE_OVERHEAD);
    instances.iter_mut().zip(listed).for_each(|(instance, listed)| add_message(instance, listed, share));
    proto::NodeGroupNodesResponse { instances }
}

fn without_message(listed: &Listed) -> proto::Instance {
    let state = match listed.phase {
        Phase::Creating => InstanceState::InstanceCreating,
        Phase::Running => InstanceState::InstanceRunning,
        Phase::Deleting => InstanceState::InstanceDeleting,
    };
    let error_info = listed.failure.as_ref().map(|failure| proto::InstanceErrorInfo {
        error_code: failure.code().to_owned(),
        error_message: String::new(),
        instance_error_class: if failure.is_out_of_resources() { OUT_OF_RESOURCES } else { OTHER_ERROR },
    });
    let status = proto::InstanceStatus { instance_state: state.into(), error_info };
    proto::Instance { id: listed.id.as_str().to_owned(), status: Some(status) }
}

fn add_message(instance: &mut proto::Instance, listed: &Listed, most_bytes: usize) {
    let error = instance.status.as_mut().and_then(|status| status.error_info.as_mut());
    if let Some((error, failure)) = error.filter(|error| error.error_message.is_empty()).zip(listed.failure.as_ref()) {
        let message = failure.message();
        message[..message.floor_char_boundary(most_bytes)].clone_into(&mut error.error_message);
    }
}
