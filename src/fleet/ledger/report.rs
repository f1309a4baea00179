//! What we tell the autoscaler, and the person on call.

use std::time::Duration;

use tokio::time::Instant;

use super::{Hold, Ledger, Life, Phase, counting::count, placeholder_group};
use crate::{
    cloud::{Bounds, Failure, GroupState, InstanceId},
    fleet::timing::{CLOSE_WATCH, FAST_POLL, FREEZE, LONG_WATCH, NODE_STARTUP, REMEMBER_GONE, SLOW_POLL},
};

#[derive(Debug, Clone, PartialEq)]
pub struct Listed {
    pub id: InstanceId,
    pub phase: Phase,
    /// Only ever on an instance that is creating.
    pub failure: Option<Failure>,
}

impl Listed {
    pub fn is_placeholder(&self) -> bool {
        placeholder_group(self.id.as_str()).is_some()
    }
}

/// A group's bounds at this moment, with the reasons if they are not the configured ones.
#[derive(Debug, Clone, PartialEq)]
pub struct Standing {
    pub bounds: Bounds,
    pub configured: Bounds,
    pub paused: bool,
    pub frozen: bool,
    /// It has not been read since this server took over.
    pub outdated: bool,
    pub hold: Option<Hold>,
    /// What the cloud itself does not allow at present.
    pub restrictions: Vec<String>,
}

impl Ledger {
    pub fn target(&self) -> u32 {
        if self.is_gone() {
            return 0;
        }
        self.size().saturating_sub(self.deletes.counted() + self.slots.written_off()) + self.slots.beyond_size()
    }

    pub fn instances(&self, now: Instant) -> impl Iterator<Item = Listed> {
        let machines = self.machines.iter().map(move |machine| {
            let (phase, failure) = match &machine.failure {
                _ if self.deletes.contains(&machine.id) => (Phase::Deleting, None),
                // An error would have the autoscaler delete a node without draining it.
                Some(_) if machine.has_joined(now) => (Phase::Running, None),
                failure => (machine.phase, failure.clone()),
            };
            Listed { id: machine.id.clone(), phase, failure }
        });
        let placeholders = self.slots.placeholders();
        machines.chain(placeholders.map(|it| Listed {
            id: it.id.clone(),
            phase: Phase::Creating,
            failure: it.failure.clone(),
        }))
    }

    /// `None` for a placeholder.
    pub fn life_of(&self, id: &InstanceId) -> Option<&Life> {
        self.machines.get(id).map(|(_, machine)| &machine.life)
    }

    pub fn has_named(&self, id: &InstanceId) -> bool {
        self.machines.get(id).is_some_and(|(_, machine)| machine.is_announced())
    }

    pub fn has_joined_node(&self, now: Instant) -> bool {
        self.machines.iter().any(|machine| machine.has_joined(now))
    }

    /// Whether a machine's node may still be starting.
    pub fn has_new_node(&self, now: Instant) -> bool {
        self.machines.newest().is_some_and(|newest| now < newest + NODE_STARTUP)
    }

    /// Whether the cloud has no machine to pick, should the size be too low.
    pub fn is_protected(&self) -> bool {
        self.counted_machines() <= self.seen.state().protected
    }

    pub fn gap(&self) -> u32 {
        self.slots.gap()
    }

    /// The cloud's bounds, as overrides narrow them.
    pub fn configured_bounds(&self) -> Bounds {
        self.rules.narrow(self.seen.state().bounds)
    }

    pub fn overruled_bounds(&self) -> Option<String> {
        self.rules.overruled_by(self.seen.state().bounds)
    }

    pub fn is_paused(&self) -> bool {
        self.rules.paused
    }

    pub fn is_held(&self, now: Instant) -> bool {
        self.holds.at(now).is_some()
    }

    /// Capacity that the cloud still wants, and that the target leaves out.
    pub fn written_off(&self) -> u32 {
        self.slots.written_off()
    }

    /// The autoscaler reads the max of an `all_or_nothing` group as its only size, so a hold leaves that alone.
    pub fn standing(&self, all_or_nothing: bool, now: Instant) -> Standing {
        let (frozen, outdated, hold) = (self.is_frozen(now), self.is_outdated(), self.holds.at(now).cloned());
        let (configured, paused) = (self.configured_bounds(), self.rules.paused);
        let Bounds { mut min, mut max } = configured;
        if frozen || paused || self.seen.cannot_grow().is_some() {
            max = self.target();
        } else if hold.is_some() && !all_or_nothing {
            max = max.min(self.target().saturating_sub(self.failed_instances(now)));
        } else if outdated && !all_or_nothing {
            // A group at its max is passed over at no cost, while a refused increase backs it off for minutes.
            max = max.min(self.target());
        }
        if frozen || paused || self.seen.cannot_shrink().is_some() {
            min = self.target();
        }
        Standing {
            bounds: Bounds { min: min.min(max), max },
            configured,
            paused,
            frozen,
            outdated,
            hold,
            restrictions: self.restrictions(),
        }
    }

    pub fn restrictions(&self) -> Vec<String> {
        let GroupState { unfit, cannot_grow, cannot_shrink, .. } = self.seen.state();
        let pinned = unfit.iter().map(|cause| format!("pinned at its size: {}", cause.message()));
        let cannot_grow = cannot_grow.iter().map(|cause| format!("cannot grow: {cause}"));
        pinned.chain(cannot_grow).chain(cannot_shrink.iter().map(|cause| format!("cannot shrink: {cause}"))).collect()
    }

    /// Why the group grows by its size although the cloud offered launches by name.
    pub fn fallback(&self) -> Option<&str> {
        self.launching.fallback().filter(|_| self.growth() != self.seen.state().style.growth)
    }

    fn failed_instances(&self, now: Instant) -> u32 {
        let machines = self.machines.failed().filter(|it| !self.deletes.contains(&it.id) && !it.has_joined(now));
        count(machines) + count(self.slots.placeholders().filter(|slot| slot.failure.is_some()))
    }

    /// The last read, without its instances and launches.
    pub fn cloud(&self) -> &GroupState {
        self.seen.state()
    }

    pub fn data_age(&self, now: Instant) -> Duration {
        self.seen.age(now)
    }

    pub fn is_frozen(&self, now: Instant) -> bool {
        self.data_age(now) >= FREEZE
    }

    pub fn is_outdated(&self) -> bool {
        self.seen.is_outdated()
    }

    pub fn is_gone(&self) -> bool {
        self.seen.gone_since().is_some()
    }

    pub fn can_be_forgotten(&self, now: Instant) -> bool {
        self.seen.gone_since().is_some_and(|gone| gone + REMEMBER_GONE <= now)
    }

    /// Whether the machine was the group's until a few minutes ago.
    pub fn has_just_lost(&self, id: &InstanceId) -> bool {
        self.machines.has_just_lost(id)
    }

    /// Where a later ledger of this group has to start numbering.
    pub fn next_placeholder(&self) -> u64 {
        self.slots.ids().next()
    }

    /// The operations that are running, plus one if any write is waiting, is being sent or has an unknown outcome.
    pub fn writes_in_flight(&self) -> u32 {
        u32::from(self.has_work()) + self.journal.running()
    }

    /// Whether anything that we report rests on our own word rather than the cloud's.
    pub fn has_promises(&self) -> bool {
        self.has_work() || !self.journal.is_empty() || !self.deletes.is_empty() || self.slots.beyond_size() > 0
    }

    /// Whether the cloud has to be asked what is becoming of the group's launches.
    pub fn wants_launches(&self) -> bool {
        self.seen.wants_launches()
    }

    /// The group's version, if nothing was happening in it when its machines were last listed, less than `life` ago.
    pub fn idle_version(&self, life: Duration, now: Instant) -> Option<u64> {
        self.seen.idle_version(now.checked_sub(life)).filter(|_| !self.has_promises())
    }

    /// How often the group should be polled, if more often than its cloud.
    pub fn poll_interval(&self, now: Instant) -> Option<Duration> {
        if self.is_gone() || !self.pace.reads_are_allowed(now) || self.pace.is_in_long_read {
            return None;
        }
        if self.needs_second_read() && self.data_age(now) < CLOSE_WATCH {
            return Some(FAST_POLL);
        }
        let touched = self.pace.touched();
        // What is unsettled when a server takes over may be a scale-up that it has inherited.
        let watched_from = touched.into_iter().fold(self.seen.taken_over(), Instant::max);
        let is_unsettled = || self.has_promises() || self.instances(now).any(|listed| listed.phase != Phase::Running);
        if touched.is_some_and(|touched| now < touched + CLOSE_WATCH) {
            Some(FAST_POLL)
        } else {
            (now < watched_from + LONG_WATCH && is_unsettled()).then_some(SLOW_POLL)
        }
    }
}
