//! What the autoscaler asks for. A request is checked whole, then recorded; nothing is sent from here.

use std::{collections::HashSet, time::Duration};

use tokio::time::Instant;

use super::{CallId, Event, Ledger, NodeKind, Phase, RequesterId, counting::count, machines::ById};
use crate::{
    cloud::InstanceId,
    fleet::{
        Refusal,
        timing::{UNSENT_DELETE, UNSENT_INCREASE},
    },
};

/// A node that a `DeleteNodes` call names.
#[derive(Debug, Clone)]
pub struct Doomed {
    pub id: InstanceId,
    pub kind: NodeKind,
}

impl Ledger {
    /// `quiet` is what is left of the cloud's `Retry-After` for such calls, whichever group's call it answered.
    pub fn increase(
        &mut self,
        delta: u32,
        requester: RequesterId,
        all_or_nothing: bool,
        quiet: Duration,
        now: Instant,
    ) -> Result<(), Refusal> {
        if self.is_gone() {
            return Err(Refusal::Gone);
        }
        if self.rules.paused {
            return Err(Refusal::Paused);
        }
        if self.is_frozen(now) {
            return Err(Refusal::Frozen(self.data_age(now)));
        }
        let quiet = quiet.max(self.earliest_growth(now) - now);
        if quiet >= UNSENT_INCREASE {
            return Err(Refusal::Throttled(quiet));
        }
        if self.seen.is_outdated() {
            return Err(Refusal::Outdated);
        }
        if let Some(hold) = self.holds.at(now) {
            return Err(Refusal::Held { left: hold.until - now, cause: hold.cause.clone() });
        }
        if let Some(cause) = self.seen.cannot_grow() {
            return Err(Refusal::CannotGrow(cause.clone()));
        }
        let (target, max) = (self.target(), self.configured_bounds().max);
        if target.saturating_add(delta) > max {
            return Err(Refusal::AboveMax { target, delta, max });
        }
        if !self.is_growing() {
            self.search.end();
        }
        self.search.set_all_or_nothing(all_or_nothing);
        self.slots.ask(delta, requester, now);
        self.pace.touch(now);
        Ok(())
    }

    /// Whether the cloud has yet to answer for any machine that we were asked for.
    pub fn is_growing(&self) -> bool {
        self.slots.any_unfailed(|slot| slot.is_unsent() || slot.is_sent())
    }

    /// Removes up to `how_many` placeholders: the failed ones, and then the newest.
    pub fn decrease(&mut self, how_many: u32, now: Instant) {
        let (failed, unfailed): (Vec<_>, Vec<_>) = self.slots.placeholders().partition(|slot| slot.failure.is_some());
        let in_order = failed.into_iter().chain(unfailed.into_iter().rev());
        let chosen: Vec<_> = in_order.take(how_many as usize).map(|slot| slot.id.clone()).collect();
        self.retire(&chosen.iter().collect(), now);
    }

    /// Queues a delete of all these nodes or of none. Unless an event refuses the call, it must be ended with
    /// [`Ledger::answer_ok`].
    pub fn delete(
        &mut self,
        nodes: &[Doomed],
        call: (CallId, RequesterId),
        quiet: Duration,
        now: Instant,
    ) -> Result<(), Refusal> {
        let machines = self.machines_to_delete(nodes, now)?;
        // Failed launches may still be cleaned up, or the autoscaler would keep pods waiting for them.
        if self.rules.paused && machines.values().any(|kind| *kind != NodeKind::CreateError) {
            return Err(Refusal::Paused);
        }
        if let Some(cause) = self.seen.cannot_shrink().filter(|_| !machines.is_empty()) {
            return Err(Refusal::CannotShrink(cause.to_owned()));
        }
        let quiet = quiet.max(self.deletes.quiet_until() - now);
        if quiet >= UNSENT_DELETE && !machines.is_empty() {
            return Err(Refusal::Throttled(quiet));
        }
        let (target, min) = (self.target(), self.configured_bounds().min);
        let count = count(machines.values().filter(|kind| **kind == NodeKind::Real));
        if count > 0 && target.saturating_sub(count) < min {
            return Err(Refusal::BelowMin { target, count, min });
        }

        for Doomed { id, kind } in nodes {
            let is_spared = self.machines.get(id).is_some_and(|(_, machine)| machine.is_spared_as(*kind, now));
            if is_spared {
                self.events.push(Event::Spared(id.clone()));
            } else if self.deletes.contains(id) {
                self.deletes.ask(id, *kind, call, now);
            } else if *kind == NodeKind::Real {
                self.machines.note_joined(id, now);
            }
        }
        for (id, kind) in &machines {
            self.deletes.ask(id, *kind, call, now);
            self.machines.life_of(id).into_iter().for_each(|life| life.expect_to_leave(true));
            self.pace.touch(now);
        }
        self.retire(&nodes.iter().map(|node| &node.id).collect(), now);
        Ok(())
    }

    /// The machines among `nodes` that are really to go and not going yet, each once and in the cloud's spelling.
    fn machines_to_delete(&self, nodes: &[Doomed], now: Instant) -> Result<ById<NodeKind>, Refusal> {
        let mut machines = ById::default();
        for Doomed { id, kind } in nodes {
            if self.deletes.contains(id) || self.slots.ids().could_have_made(id) || self.has_just_lost(id) {
                continue;
            }
            let (id, machine) = self.machines.get(id).ok_or_else(|| Refusal::NotInGroup(id.clone()))?;
            if !machine.is_spared_as(*kind, now) && machine.phase != Phase::Deleting {
                machines.insert(id.clone(), *kind);
            }
        }
        Ok(machines)
    }

    fn retire(&mut self, placeholders: &HashSet<&InstanceId>, now: Instant) {
        let written_off = self.slots.written_off();
        self.slots.retire(placeholders);
        if self.slots.written_off() > written_off {
            self.pace.touch(now);
        }
    }

    /// Drops what an autoscaler that has gone had asked for, as far as it has not been sent.
    pub fn drop_requests_of(&mut self, requester: RequesterId, now: Instant) {
        self.slots.void(requester);
        self.deletes.void(requester);
        self.balance(now);
    }

    /// Whether the cloud has yet to accept or refuse any of the call's deletes.
    pub fn call_is_waiting(&self, call: CallId) -> bool {
        self.deletes.keeps_waiting(call)
    }

    pub fn answer_ok(&mut self, call: CallId) {
        self.deletes.promise(call);
    }

    pub fn name_node(&mut self, id: &InstanceId, name: &str) {
        self.machines.life_of(id).into_iter().for_each(|life| life.set_node(name));
    }

    /// Notes that the autoscaler asked about a real node, and how that node spells its id.
    pub fn note_joined(&mut self, id: &InstanceId, now: Instant) {
        self.machines.note_joined(id, now);
        if self.deletes.is_clean_up(id)
            && self.deletes.cancel_clean_ups_of_live_machines(&self.machines, now, &mut self.events)
        {
            self.balance(now);
        }
    }
}
