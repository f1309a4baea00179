//! The machines that the cloud lists, and our deletes of them.

use tokio::time::Instant;

use super::{ById, CallId, Event, Ledger, NodeKind, Phase, WriteId, count};
use crate::{
    cloud::{Failure, Instance, InstanceId, InstanceState},
    fleet::timing::JOINED,
};

#[derive(Default)]
pub(super) struct Machines {
    pub listed: ById<Machine>,
    /// The listed ones that have a failure, so that counting them does not take a walk through all.
    pub failed: Vec<InstanceId>,
    /// Those that left lately, and when. One that a stale read hid comes back with what we knew of it.
    pub departed: ById<(Instant, Machine)>,
}

#[derive(Clone)]
pub(super) struct Machine {
    /// As a real node spelled it, if one has.
    pub id: InstanceId,
    pub phase: Phase,
    pub failure: Option<Failure>,
    pub last_sighted: Option<Instant>,
    /// It came of an increase that we were asked for, and has not run yet.
    asked_for: bool,
    has_run: bool,
}

impl Machine {
    pub fn new(id: InstanceId) -> Self {
        Self { id, phase: Phase::Running, failure: None, last_sighted: None, asked_for: false, has_run: false }
    }

    pub fn has_joined(&self, now: Instant) -> bool {
        self.last_sighted.is_some_and(|sighted| now < sighted + JOINED)
    }

    /// Whether the autoscaler's reason for deleting it, which it does without draining, no longer holds.
    pub fn is_spared_as(&self, kind: NodeKind, now: Instant) -> bool {
        match kind {
            NodeKind::Real | NodeKind::OtherMadeUp => false,
            NodeKind::Unregistered => self.has_joined(now),
            NodeKind::CreateError => self.phase == Phase::Running || self.has_joined(now),
        }
    }

    fn update(&mut self, state: InstanceState) {
        (self.phase, self.failure) = match state {
            InstanceState::Creating => (Phase::Creating, None),
            InstanceState::Running => (Phase::Running, None),
            InstanceState::Deleting => (Phase::Deleting, None),
            InstanceState::FailedUnlessItRan(_) if self.has_run || self.last_sighted.is_some() => {
                (Phase::Running, None)
            }
            InstanceState::Failed(failure) | InstanceState::FailedUnlessItRan(failure) => {
                (Phase::Creating, Some(failure))
            }
            InstanceState::Unchanged => return,
        };
        if self.phase == Phase::Running {
            (self.has_run, self.asked_for) = (true, false);
        }
    }
}

pub(super) struct Removal {
    pub stage: RemovalStage,
    /// When it was asked for, or last put back in the queue by a failed operation.
    pub since: Instant,
    /// The call that is waiting on it, and whose error would withdraw it.
    pub call: Option<CallId>,
    /// What it was named as. Until it is sent, it is dropped if that turns out to be untrue.
    pub kind: NodeKind,
    /// It waits for a trusted read that began after `since`.
    pub needs_read: bool,
    /// A batch with it was refused, so it is sent by itself.
    pub alone: bool,
    pub failed_operations: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RemovalStage {
    Queued,
    Sending,
    /// Out of the size. Whatever reads say, the machine is deleting until `until`, which is not set while the
    /// write's operation runs.
    Accepted {
        write: WriteId,
        until: Option<Instant>,
    },
}

impl Removal {
    pub fn is_accepted(&self) -> bool {
        matches!(self.stage, RemovalStage::Accepted { .. })
    }
}

impl Ledger {
    /// Machines that are part of the size, including those whose delete the cloud has yet to accept.
    pub(super) fn counted_machines(&self) -> u32 {
        let staying =
            |(id, machine): &(_, &Machine)| machine.phase != Phase::Deleting && !self.removals.contains_key(*id);
        count(self.machines.listed.iter().filter(staying)) + self.unaccepted_removals()
    }

    pub(super) fn unaccepted_removals(&self) -> u32 {
        count(self.removals.values().filter(|removal| !removal.is_accepted()))
    }

    /// Takes in a read's instances. Only a `trusted` read can make a machine vanish that was not on its way out.
    pub(super) fn update_machines(&mut self, instances: Vec<Instance>, trusted: bool, now: Instant) {
        let asked_for = self.placeholders.iter().any(|placeholder| placeholder.is_awaited_increase());
        let mut shown = vec![false; self.machines.listed.len()];
        for Instance { id, state } in instances {
            let index = self.machines.listed.get_index_of(&id).unwrap_or_else(|| self.admit(id, asked_for));
            shown.resize(self.machines.listed.len(), false);
            shown[index] = true;
            let machine = &mut self.machines.listed[index];
            let had_failed = machine.failure.is_some();
            machine.update(state);
            if let Some(failure) = machine.failure.clone().filter(|_| !had_failed && !machine.has_joined(now)) {
                let asked = std::mem::take(&mut machine.asked_for);
                self.launches_failed(1, &failure, asked, now);
            }
        }
        let mut shown = shown.into_iter();
        let Machines { listed, failed, departed } = &mut self.machines;
        listed.retain(|id, machine| {
            let was_leaving =
                machine.phase == Phase::Deleting || self.removals.get(id).is_some_and(Removal::is_accepted);
            let stays = shown.next() == Some(true) || !(trusted || was_leaving);
            if !stays {
                departed.insert(id.clone(), (now, machine.clone()));
                self.events.push(Event::Released(id.clone()));
            }
            stays
        });
        *failed = listed.iter().filter(|(_, machine)| machine.failure.is_some()).map(|(id, _)| id.clone()).collect();
    }

    /// Starts listing a machine, and gives its index.
    pub(super) fn admit(&mut self, id: InstanceId, asked_for: bool) -> usize {
        let known = self.machines.departed.swap_remove(&id).map(|(_, machine)| machine);
        let machine = known.unwrap_or_else(|| Machine { asked_for, ..Machine::new(id.clone()) });
        self.events.push(Event::Claimed(id.clone()));
        self.machines.listed.insert_full(id, machine).0
    }

    /// Drops the queued deletes that a trusted read shows to be needless or wrong, and clears the rest to go.
    pub(super) fn review_removals(&mut self, began: Instant, now: Instant) {
        self.removals.retain(|id, removal| {
            if removal.stage != RemovalStage::Queued {
                return true;
            }
            removal.needs_read &= began < removal.since;
            let Some(machine) = self.machines.listed.get(id).filter(|machine| machine.phase != Phase::Deleting) else {
                return false;
            };
            let spared = machine.is_spared_as(removal.kind, now);
            if spared {
                self.events.push(Event::Spared(id.clone()));
            }
            !spared
        });
    }
}
