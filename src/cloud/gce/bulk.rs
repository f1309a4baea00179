//! Bulk mode, in which a group creates all of its VMs at once or none.

use google_cloud_compute_v1::model::{InstanceGroupManager, instance_group_manager_target_size_policy::Mode};

use super::api::errors;
use crate::cloud::{Activity, Failure, FailureKind, GroupState, InstanceState, Lowering};

pub struct Bulk {
    is_in_progress: bool,
    /// Why the VMs have to wait. Google tells it on the group, and not on them.
    pub shortage: Option<Failure>,
}

impl Bulk {
    /// `None` for a group that creates its VMs one by one.
    pub fn of(manager: &InstanceGroupManager) -> Option<Self> {
        manager.target_size_policy.as_ref().filter(|policy| policy.mode == Some(Mode::Bulk))?;
        let operation = manager.status.as_ref().and_then(|status| status.bulk_instance_operation.as_ref());
        let operation = operation.filter(|operation| operation.in_progress == Some(true));
        let error = operation.and_then(|operation| operation.last_progress_check.as_ref()?.error.as_ref());
        let entries: Vec<_> = (error.iter().flat_map(|error| &error.errors))
            .map(|error| errors::Entry::new(error.code.as_deref(), error.message.as_deref()))
            .collect();
        Some(Self { is_in_progress: operation.is_some(), shortage: errors::of_launch(&entries, true) })
    }

    /// Says that the group grows only from zero. Its machines must have been recorded.
    pub fn restrict(&self, state: &mut GroupState) {
        let Some((list, size)) = state.machines.as_mut().zip(state.size.as_mut()) else { return };
        // The VMs of a creation cannot be deleted one by one, so until they run they are only capacity.
        if self.is_in_progress {
            let has_run = |state: &InstanceState| !matches!(state, InstanceState::Creating | InstanceState::Failed(_));
            list.instances.retain(|instance| has_run(&instance.state));
            size.lowering = Lowering::OnlyToZero;
        }
        let staying = list.instances.iter().filter(|instance| instance.state != InstanceState::Deleting);
        let unlisted = size.machines.saturating_sub(staying.count() as u32).saturating_sub(list.unreadable);
        // `cannot_grow` is also the failure of any VM that is not listed yet, so for those it must be a true one.
        if unlisted > 0 && self.shortage.is_some() {
            state.restrictions.cannot_grow = self.shortage.clone();
        } else if unlisted > 0 && self.is_in_progress {
            size.activity = Some(Activity { under_way: unlisted, ..Activity::default() });
        } else if unlisted == 0 && size.machines > 0 {
            let cause = "Google lets a group in bulk mode grow only from zero";
            state.restrictions.cannot_grow = Some(Failure::new(FailureKind::Other, "BulkMode", cause));
        }
    }
}
