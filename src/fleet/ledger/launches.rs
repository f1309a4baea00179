//! The machines that we were asked for: sending for them, the cloud's answer, and their failures.

use std::{collections::HashSet, time::Duration};

use tokio::time::Instant;

use super::{
    hold::Holds,
    search::Search,
    slots::{RequesterId, Slot, Slots, Stage},
};
use crate::{
    cloud::{CloudError, ErrorKind, Failure, FailureKind, InstanceId, RequestId},
    fleet::events::Event,
};

#[derive(Default)]
pub struct Launches {
    pub slots: Slots,
    pub search: Search,
    pub holds: Holds,
    /// A launch that is refused, and not for a shortage, leaves its slots unsent and its cause in `refusal`.
    pub has_fallback: bool,
    pub refusal: Option<Failure>,
    /// An increase's time to be sent runs from here at the earliest.
    pub clock_from: Option<Instant>,
    pub events: Vec<Event>,
}

impl Launches {
    /// Whether the cloud has yet to answer for any machine that is waited for.
    pub fn is_growing(&self) -> bool {
        self.slots.iter().any(|slot| slot.is_open() && slot.is_unanswered())
    }

    pub fn ask(&mut self, how_many: u32, requester: RequesterId, all_or_nothing: bool, now: Instant) {
        if !self.is_growing() {
            self.search.end();
        }
        self.search.is_all_or_nothing = all_or_nothing;
        (0..how_many).for_each(|_| self.slots.add(Stage::Unsent, Some(now), now).requester = Some(requester));
    }

    /// Takes placeholders out of the target and the list. Says whether the cloud may still bring any of them.
    pub fn retire(&mut self, ids: &HashSet<&InstanceId>) -> bool {
        let is_named = |slot: &Slot| slot.is_placeholder() && ids.contains(&slot.id);
        self.slots.remove(u32::MAX, |slot| is_named(slot) && !slot.may_come());
        self.slots.chosen(is_named).map(|slot| slot.is_retired = true).count() > 0
    }

    /// For when an autoscaler has gone.
    pub fn orphan(&mut self, requester: RequesterId) {
        let own = self.slots.chosen(|slot| slot.requester == Some(requester) && slot.is_unanswered());
        own.for_each(|slot| slot.is_orphaned = true);
    }

    /// When each slot's time to be sent is up.
    pub fn deadline(&self, patience: Duration) -> impl Fn(&Slot) -> Instant + use<> {
        let from = self.clock_from;
        move |slot| from.map_or(slot.waits_since, |from| from.max(slot.waits_since)) + patience
    }

    pub fn send(&mut self, write: RequestId, how_many: u32, now: Instant) {
        let unsent = self.slots.chosen(Slot::is_unsent).take(how_many as usize);
        unsent.for_each(|slot| (slot.stage, slot.tried) = (Stage::Sent(write), now));
    }

    pub fn sent_in(&self, write: RequestId) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(move |slot| slot.stage == Stage::Sent(write))
    }

    /// The cloud has taken on whatever is still in the write.
    pub fn accept(&mut self, write: RequestId, zone: Option<&str>, now: Instant) {
        let added = self.sent_in(write).count() as u32;
        self.slots.remove(u32::MAX, |slot| slot.stage == Stage::Sent(write) && slot.is_filled);
        for slot in self.slots.chosen(|slot| slot.stage == Stage::Sent(write)) {
            (slot.stage, slot.is_orphaned) = (Stage::Awaited { write: Some(write), launch_by: None }, false);
        }
        if let Some(cause) = self.search.accepted(added, zone) {
            self.fail(&cause, now, Slot::is_unsent);
        }
    }

    /// Takes slots out of a write that made no machine for them. They are tried again if the error may pass, in
    /// another zone or a smaller amount, or in another way. If none of that is left, all that is unsent fails.
    pub fn retry_or_fail(
        &mut self,
        write: RequestId,
        how_many: u32,
        error: &CloudError,
        zone: Option<&str>,
        now: Instant,
    ) {
        let is_unfilled = |slot: &Slot| slot.stage == Stage::Sent(write) && !slot.is_filled;
        self.slots.unfill(write, how_many.saturating_sub(self.slots.count(is_unfilled)));
        let left = how_many - self.slots.remove(how_many, |slot| is_unfilled(slot) && slot.is_retired);
        for slot in self.slots.chosen(is_unfilled).rev().take(left as usize) {
            slot.stage = if slot.failure.is_some() { Stage::refused(now) } else { Stage::Unsent };
        }
        let verdict = match (error.kind, zone) {
            _ if error.is_transient() => None,
            (ErrorKind::Refused(_), Some(zone)) => self.search.failed_in(zone, &error.to_failure()),
            (ErrorKind::Refused(FailureKind::Limit), None) => self.search.refused_whole(how_many, &error.to_failure()),
            _ => Some(error.to_failure()),
        };
        match verdict {
            Some(cause) if self.has_fallback && !cause.is_out_of_resources() => self.refusal = Some(cause),
            Some(cause) => self.fail(&cause, now, Slot::is_unsent),
            None => {}
        }
    }

    /// Gives a write's slots a deadline, for when no operation will tell us that they failed.
    pub fn expect_launches(&mut self, of: RequestId, by: Instant) {
        for slot in self.slots.chosen(|slot| slot.is_awaited() && slot.write() == Some(of)) {
            slot.stage = Stage::Awaited { write: Some(of), launch_by: Some(by) };
        }
    }

    /// Fails the unsent slots beyond `room`. The group may have grown by other means since they were accepted.
    pub fn fit(&mut self, wanted: u32, max: u32, now: Instant) {
        let mut room = wanted..max;
        if self.slots.count(Slot::is_unsent) as usize > room.len() {
            let message =
                format!("the increase no longer fits: the group wants {wanted} machines and its max is {max}");
            let failure = Failure::new(FailureKind::Other, "AboveMax", &message);
            self.fail(&failure, now, |slot| slot.is_unsent() && room.next().is_none());
        }
    }

    /// Puts a failure on the chosen placeholders that have none. Unsent ones will now never be sent.
    pub fn fail(&mut self, failure: &Failure, now: Instant, mut chosen: impl FnMut(&Slot) -> bool) {
        let (mut failed, mut was_asked) = (0, false);
        for slot in self.slots.chosen(|slot| slot.is_open() && !slot.is_orphaned).filter(|slot| chosen(slot)) {
            slot.stage = if slot.is_unsent() { Stage::refused(now) } else { slot.stage };
            slot.failure = Some(failure.clone());
            (failed, was_asked) = (failed + 1, was_asked || slot.asked.is_some());
        }
        if failed > 0 {
            self.report_failure(failed, failure, was_asked, now);
        }
    }

    /// Only a failure of what we were asked for starts a hold.
    pub fn report_failure(&mut self, count: u32, failure: &Failure, was_asked: bool, now: Instant) {
        self.events.push(Event::LaunchesFailed { count, failure: failure.clone() });
        if was_asked {
            self.holds.begin(failure, None, now);
        }
    }
}
