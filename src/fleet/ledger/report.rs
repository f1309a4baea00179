//! What we tell the autoscaler, and the person on call.

use std::time::Duration;

use tokio::time::Instant;

use super::{Hold, Ledger, count};
use crate::{
    cloud::{Bounds, Failure, GroupState, InstanceId},
    fleet::timing::{CLOSE_WATCH, EASED_POLL, FAST_POLL, FREEZE, LONG_WATCH, REMEMBER_GONE},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Creating,
    Running,
    Deleting,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Listed {
    pub id: InstanceId,
    pub phase: Phase,
    /// Only ever on an instance that is creating.
    pub failure: Option<Failure>,
}

/// A group's bounds at this moment, with the reasons if they are not the configured ones.
#[derive(Debug, Clone, PartialEq)]
pub struct Standing {
    pub bounds: Bounds,
    pub frozen: bool,
    pub hold: Option<Hold>,
    /// What the cloud itself does not allow at present.
    pub restrictions: Vec<String>,
}

impl Ledger {
    pub fn target(&self) -> u32 {
        if self.times.gone.is_some() {
            return 0;
        }
        let beyond_size = count(self.placeholders.iter().filter(|placeholder| !placeholder.is_awaited()));
        self.size.saturating_sub(self.unaccepted_removals() + self.written_off) + beyond_size
    }

    pub fn instances(&self, now: Instant) -> impl Iterator<Item = Listed> {
        let machines = self.machines.listed.values().map(move |machine| {
            let (phase, failure) = match &machine.failure {
                _ if self.removals.contains_key(&machine.id) => (Phase::Deleting, None),
                // An error would have the autoscaler delete a node without draining it.
                Some(_) if machine.has_joined(now) => (Phase::Running, None),
                failure => (machine.phase, failure.clone()),
            };
            Listed { id: machine.id.clone(), phase, failure }
        });
        let placeholders = self.placeholders.iter().map(|placeholder| Listed {
            id: placeholder.id.clone(),
            phase: Phase::Creating,
            failure: placeholder.failure.clone(),
        });
        machines.chain(placeholders)
    }

    /// The autoscaler reads the max of an `all_or_nothing` group as its only size, so a hold leaves that alone.
    pub fn standing(&self, all_or_nothing: bool, now: Instant) -> Standing {
        let (frozen, hold) = (self.is_frozen(now), self.hold_at(now).cloned());
        let Bounds { mut min, mut max } = self.cloud.bounds;
        if frozen || self.cloud.cannot_grow.is_some() {
            max = self.target();
        } else if hold.is_some() && !all_or_nothing {
            max = max.min(self.target().saturating_sub(self.failed_instances(now)));
        }
        if frozen || self.cloud.cannot_shrink.is_some() {
            min = self.target();
        }
        Standing { bounds: Bounds { min: min.min(max), max }, frozen, hold, restrictions: self.restrictions() }
    }

    pub fn restrictions(&self) -> Vec<String> {
        let cannot_grow = self.cloud.cannot_grow.iter().map(|cause| format!("cannot grow: {cause}"));
        cannot_grow.chain(self.cloud.cannot_shrink.iter().map(|cause| format!("cannot shrink: {cause}"))).collect()
    }

    fn failed_instances(&self, now: Instant) -> u32 {
        let failed_machines = self.machines.failed.iter().filter(|id| {
            !self.removals.contains_key(*id) && self.machines.listed.get(*id).is_some_and(|it| !it.has_joined(now))
        });
        count(failed_machines) + count(self.placeholders.iter().filter(|placeholder| placeholder.failure.is_some()))
    }

    /// The last read, without its instances.
    pub fn cloud(&self) -> &GroupState {
        &self.cloud
    }

    pub fn data_age(&self, now: Instant) -> Duration {
        now - self.times.heard
    }

    pub(super) fn is_frozen(&self, now: Instant) -> bool {
        self.data_age(now) >= FREEZE
    }

    pub(super) fn hold_at(&self, now: Instant) -> Option<&Hold> {
        self.hold.as_ref().filter(|hold| now < hold.until)
    }

    pub fn is_gone(&self) -> bool {
        self.times.gone.is_some()
    }

    pub fn can_be_forgotten(&self, now: Instant) -> bool {
        self.times.gone.is_some_and(|gone| gone + REMEMBER_GONE <= now)
    }

    /// Whether the machine was the group's until a few minutes ago.
    pub fn has_just_lost(&self, id: &InstanceId) -> bool {
        self.machines.departed.contains_key(id)
    }

    /// Writes that are owed, on the wire, in doubt or running as operations.
    pub fn writes_in_flight(&self) -> u32 {
        u32::from(self.has_work()) + count(&self.open)
    }

    /// Whether anything that we report rests on our own word rather than the cloud's.
    pub fn has_promises(&self) -> bool {
        self.writes_in_flight() > 0
            || !self.earlier_sizes.is_empty()
            || !self.removals.is_empty()
            || self.placeholders.iter().any(|placeholder| !placeholder.is_awaited())
    }

    /// How often the group should be polled, if more often than its cloud.
    pub fn poll_interval(&self, now: Instant) -> Option<Duration> {
        let touched = self.times.touched.filter(|_| !self.is_gone() && self.times.reads_quiet_until <= now)?;
        let is_unsettled = || self.has_promises() || self.instances(now).any(|listed| listed.phase != Phase::Running);
        if now < touched + CLOSE_WATCH {
            Some(FAST_POLL)
        } else {
            (now < touched + LONG_WATCH && is_unsettled()).then_some(EASED_POLL)
        }
    }
}
