//! What the autoscaler asks for. A request is checked whole, then entered; nothing is sent from here.

use std::collections::HashSet;

use tokio::time::Instant;

use super::{
    ById, Event, Ledger, Phase, count,
    machines::{Removal, RemovalStage},
    placeholders::Stage,
};
use crate::{
    cloud::InstanceId,
    fleet::{Refusal, timing::UNSENT_INCREASE},
};

pub type CallId = u64;

/// Whether a node is real, or why the autoscaler made it up from an id in our list. A delete as a later kind has
/// more conditions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeKind {
    Real,
    OtherMadeUp,
    Unregistered,
    CreateError,
}

#[derive(Debug, Clone)]
pub struct Doomed {
    pub id: InstanceId,
    pub kind: NodeKind,
}

impl Ledger {
    pub fn increase(&mut self, delta: u32, now: Instant) -> Result<(), Refusal> {
        if self.times.gone.is_some() {
            return Err(Refusal::Gone);
        }
        if self.is_frozen(now) {
            return Err(Refusal::Frozen(now - self.times.heard));
        }
        let quiet_until = self.times.reads_quiet_until.max(self.times.next_write.at);
        if quiet_until > now + UNSENT_INCREASE {
            return Err(Refusal::Throttled(quiet_until - now));
        }
        if let Some(hold) = self.hold_at(now) {
            return Err(Refusal::Held { left: hold.until - now, cause: hold.cause.clone() });
        }
        if let Some(cause) = &self.cloud.cannot_grow {
            return Err(Refusal::CannotGrow(cause.clone()));
        }
        let (target, max) = (self.target(), self.cloud.bounds.max);
        if target.saturating_add(delta) > max {
            return Err(Refusal::AboveMax { target, delta, max });
        }
        self.add_placeholders(delta, Stage::Unsent, true, now);
        self.times.touched = Some(now);
        Ok(())
    }

    /// Retires up to `how_many` placeholders: the failed ones, and then the newest.
    pub fn decrease(&mut self, how_many: u32, now: Instant) {
        let (failed, hopeful): (Vec<_>, Vec<_>) = self.placeholders.iter().partition(|it| it.failure.is_some());
        let in_order = failed.into_iter().chain(hopeful.into_iter().rev());
        let chosen: HashSet<_> = in_order.take(how_many as usize).map(|it| it.id.clone()).collect();
        self.retire(now, |placeholder| chosen.contains(&placeholder.id));
    }

    /// Enters a delete of all these nodes or of none. The caller must end the call with [`Ledger::end_call`].
    pub fn delete(&mut self, nodes: &[Doomed], now: Instant) -> Result<CallId, Refusal> {
        let machines = self.machines_to_delete(nodes, now)?;
        if let Some(cause) = self.cloud.cannot_shrink.as_ref().filter(|_| !machines.is_empty()) {
            return Err(Refusal::CannotShrink(cause.clone()));
        }
        let (target, min) = (self.target(), self.cloud.bounds.min);
        let count = count(machines.values().filter(|kind| **kind == NodeKind::Real));
        if count > 0 && target.saturating_sub(count) < min {
            return Err(Refusal::BelowMin { target, count, min });
        }

        self.last_call += 1;
        self.calls.insert(self.last_call, None);
        for Doomed { id, kind } in nodes {
            if let Some(removal) = self.removals.get_mut(id) {
                // This call's OK stands even if the first call ends in an error.
                removal.call = None;
                removal.kind = removal.kind.min(*kind);
            } else if *kind == NodeKind::Real {
                self.sighted(id, now);
            } else if self.machines.listed.get(id).is_some_and(|machine| machine.is_spared_as(*kind, now)) {
                self.events.push(Event::Spared(id.clone()));
            }
        }
        for (id, kind) in machines {
            let removal = Removal {
                stage: RemovalStage::Queued,
                since: now,
                call: Some(self.last_call),
                kind,
                needs_read: kind == NodeKind::CreateError,
                alone: false,
                failed_operations: 0,
            };
            self.removals.insert(id, removal);
            self.times.touched = Some(now);
        }
        let named: HashSet<_> = nodes.iter().map(|node| &node.id).collect();
        self.retire(now, |placeholder| named.contains(&placeholder.id));
        Ok(self.last_call)
    }

    /// The machines among `nodes` that are really to go, each once and in the cloud's spelling.
    fn machines_to_delete(&self, nodes: &[Doomed], now: Instant) -> Result<ById<NodeKind>, Refusal> {
        let placeholders: HashSet<_> = self.placeholders.iter().map(|placeholder| &placeholder.id).collect();
        let mut machines = ById::default();
        for Doomed { id, kind } in nodes {
            if self.removals.contains_key(id) || self.placeholder_ids.could_have_made(id) {
                continue;
            }
            if let Some((id, machine)) = self.machines.listed.get_key_value(id) {
                if !machine.is_spared_as(*kind, now) && machine.phase != Phase::Deleting {
                    machines.insert(id.clone(), *kind);
                }
            } else if let Some(announced) = placeholders.get(id) {
                if *kind == NodeKind::Real {
                    machines.insert((*announced).clone(), *kind);
                }
            } else if !self.has_just_lost(id) {
                return Err(Refusal::Stranger(id.clone()));
            }
        }
        Ok(machines)
    }

    /// Whether the cloud has yet to accept or refuse any of the call's deletes.
    pub fn call_is_waiting(&self, call: CallId) -> bool {
        self.calls.get(&call) == Some(&None)
            && self.removals.values().any(|removal| removal.call == Some(call) && !removal.is_accepted())
    }

    /// The call's answer. From here on its deletes go ahead whatever becomes of the others.
    pub fn end_call(&mut self, call: CallId) -> Result<(), Refusal> {
        self.calls.swap_remove(&call).flatten().map_or(Ok(()), Err)
    }

    /// Notes that the autoscaler asked about a real node, and how that node spells its id.
    pub fn sighted(&mut self, id: &InstanceId, now: Instant) {
        if let Some(machine) = self.machines.listed.get_mut(id) {
            machine.last_sighted = Some(now);
            if machine.id.as_str() != id.as_str() {
                machine.id = id.clone();
            }
            let queued = self.removals.get(id).filter(|removal| removal.stage == RemovalStage::Queued);
            if queued.is_some_and(|removal| machine.is_spared_as(removal.kind, now)) {
                self.removals.shift_remove(id);
                self.events.push(Event::Spared(id.clone()));
                self.reconcile(0, now);
            }
        } else if let Some(announced) = self.placeholders.iter().find(|placeholder| placeholder.id == *id)
            && !self.placeholder_ids.could_have_made(id)
        {
            // The node has outrun the cloud's list.
            self.admit(announced.id.clone(), false);
            self.reconcile(0, now);
            self.sighted(id, now);
        }
    }
}
