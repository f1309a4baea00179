//! Our record of one group: what the cloud last said, plus what we have promised since.
//! It does no I/O and has no clock.
//!
//! Its parts each own their state:
//!
//! - [`journal`]: our recent writes, and the size that the group has once they are counted
//! - [`machines`]: what the cloud lists, each with its [`life`]
//! - [`deletes`]: the machines that we were told to remove
//! - [`slots`]: capacity that has no machine, and [`excess`]: machines that the size has no room for
//! - [`search`] and [`launching`]: where to look for room, and whether launching by name can be relied on
//! - [`rules`]: what the configuration allows
//! - [`seen`], [`hold`] and [`pace`]: the rest of the last read, the pause after a shortage, and when to try again
//!
//! They change with [`requests`], [`reads`] and the [`outcomes`] of writes. From them follow the next write, in
//! [`plan`], and our answers, in [`report`]. After every change, [`Ledger::balance`] makes this true again:
//!
//! ```text
//! size = machines that stay + deletes that the size still counts + slots that are awaited or written off
//! ```
//!
//! The one exception is a group that has more machines than its size.

mod counting;
mod deletes;
mod event;
mod excess;
mod hold;
mod journal;
mod launching;
mod life;
mod machines;
mod outcomes;
mod pace;
mod placeholder_ids;
mod plan;
mod reads;
mod report;
mod requests;
mod rules;
mod search;
mod seen;
mod slots;
#[cfg(test)]
mod tests;

use tokio::time::Instant;

use self::{
    counting::take_one,
    deletes::Deletes,
    excess::Excess,
    hold::Holds,
    journal::Journal,
    launching::Launching,
    machines::Machines,
    pace::Pace,
    search::Search,
    seen::Seen,
    slots::{Slot, Slots},
};
pub use self::{
    event::{CallId, Event, RequesterId},
    hold::Hold,
    journal::{Action, Write, WriteId},
    life::Life,
    machines::{NodeKind, Phase},
    placeholder_ids::{PlaceholderIds, placeholder_group},
    plan::Step,
    reads::{Basis, Trust},
    report::{Listed, Standing},
    requests::Doomed,
    rules::Rules,
};
use super::{
    Refusal,
    timing::{LAUNCH_DEADLINE, UNSENT_INCREASE},
};
use crate::cloud::{Failure, FailureKind, Growth};

pub struct Ledger {
    rules: Rules,
    seen: Seen,
    journal: Journal,
    machines: Machines,
    deletes: Deletes,
    slots: Slots,
    excess: Excess,
    search: Search,
    launching: Launching,
    holds: Holds,
    pace: Pace,
    /// The autoscaler has gone, so a size that nobody asked for could undo what its successor does elsewhere.
    is_deserted: bool,
    events: Vec<Event>,
}

impl Ledger {
    /// An empty ledger, to be filled by a read that began at `began`.
    pub fn new(placeholder_ids: PlaceholderIds, rules: Rules, began: Instant) -> Self {
        Self {
            rules,
            seen: Seen::new(began),
            journal: Journal::new(began),
            machines: Machines::default(),
            deletes: Deletes::new(began),
            slots: Slots::new(placeholder_ids),
            excess: Excess::default(),
            search: Search::default(),
            launching: Launching::default(),
            holds: Holds::default(),
            pace: Pace::new(began),
            is_deserted: false,
            events: Vec::new(),
        }
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Notes that another server may have been writing until `since`, and that reads show all of it from `settled`.
    pub fn take_over(&mut self, since: Instant, settled: Instant) {
        self.seen.outdate(since);
        self.journal.follow_predecessor(settled);
    }

    pub fn set_deserted(&mut self, is_deserted: bool) {
        self.is_deserted = is_deserted;
    }

    pub fn set_rules(&mut self, rules: Rules) {
        self.rules = rules;
    }

    /// Keeps the autoscaler off the group for a while. Says whether it was free until now, or gives `None` if holds
    /// are turned off.
    pub fn hold(&mut self, cause: &Failure, caused_by: Option<&str>, now: Instant) -> Option<bool> {
        let (until, caused_by) = (now + self.rules.capacity_hold, caused_by.map(str::to_owned));
        (now < until).then(|| self.holds.begin(Hold { until, cause: cause.clone(), caused_by }, now))
    }

    /// Says whether any of the chosen holds was in force.
    pub fn lift_holds(&mut self, chosen: impl Fn(&Hold) -> bool, now: Instant) -> bool {
        self.holds.lift(chosen, now)
    }

    /// Ends what lapses with time alone.
    pub fn expire(&mut self, now: Instant) {
        self.machines.forget_departed(now);
        self.slots.expire(now);
        self.excess.expire(now);
        if self.launching.expire(now) {
            self.update_zones();
        }
        if self.deletes.expire(self.earliest_delete(), now, &mut self.events) {
            self.balance(now);
        }

        let (earliest, is_sending) = (self.earliest_growth(now), self.journal.is_sending());
        let deadline = self.send_deadline();
        let is_overdue =
            |slot: &Slot| (slot.is_unsent() || (slot.is_sent() && !is_sending)) && deadline(slot) <= earliest;
        if self.slots.any_unfailed(is_overdue) {
            let cause = self.search.limit().cloned().unwrap_or_else(|| self.pace.why_unsent());
            self.fail_slots(&cause, now, is_overdue);
        }
        if self.slots.any_unfailed(|slot| slot.has_missed_launch(now)) {
            let message =
                format!("the cloud wants this machine, but began no launch in {} s", LAUNCH_DEADLINE.as_secs());
            let failure = Failure::new(FailureKind::Other, "NoLaunch", &message);
            self.fail_slots(&failure, now, |slot| slot.has_missed_launch(now));
        }
    }

    /// We choose the zones only while the group grows by name.
    fn update_zones(&mut self) {
        self.search.set_zones(if self.growth().batch().is_some() { &self.seen.state().zones } else { &[] });
    }

    /// How the group grows at present.
    pub fn growth(&self) -> Growth {
        match self.seen.state().style.growth {
            Growth::Launched { .. } if self.launching.fallback().is_some() => Growth::Absolute,
            growth => growth,
        }
    }

    /// The time by which each slot must have been sent. The wait for the previous server's writes does not count, and
    /// neither does the time that a long run of launches takes.
    fn send_deadline(&self) -> impl Fn(&Slot) -> Instant + use<> {
        let started = match self.growth() {
            Growth::Absolute => Some(self.journal.predecessor_settled()),
            Growth::Launched { .. } => self.launching.last_launch(),
            Growth::Conditional | Growth::Named { .. } => None,
        };
        move |slot| slot.since().max(started.unwrap_or(slot.since())) + UNSENT_INCREASE
    }

    /// How soon an increase could go out, as far as the cloud's rate limits go.
    fn earliest_growth(&self, now: Instant) -> Instant {
        let needs_read = self.growth().batch().is_none();
        self.pace.earliest_growth(needs_read).max(now)
    }

    /// A delete that is not safe to repeat waits until its look-up would show the previous server's.
    fn earliest_delete(&self) -> Option<Instant> {
        (!self.seen.state().style.delete_is_repeatable).then(|| self.journal.predecessor_settled())
    }

    /// The cloud's size or, if that is too low for the machines and no surge says why, their number.
    fn size(&self) -> u32 {
        let size = self.journal.size();
        match self.excess.believed() {
            0 => size,
            excess => size + excess.min(self.counted_machines().saturating_sub(size)),
        }
    }

    /// Machines that are part of the size, including those whose delete has yet to lower it.
    fn counted_machines(&self) -> u32 {
        self.machines.staying(|id| self.deletes.contains(id)) + self.deletes.counted()
    }

    fn balance(&mut self, now: Instant) {
        self.balance_after(slots::Change::default(), now);
    }

    /// Makes the slots match the size and the machines.
    fn balance_after(&mut self, change: slots::Change, now: Instant) {
        let (machines, deletes) = (self.slots.drop_void(), self.deletes.drop_withdrawn());
        if machines > 0 || !deletes.is_empty() {
            self.events.push(Event::UnsentDropped { machines, deletes });
        }
        if self.is_gone() {
            let cause = Failure::new(FailureKind::Other, "GroupGone", &Refusal::Gone.to_string());
            self.fail_slots(&cause, now, |slot| slot.is_unsent() || slot.is_sent());
            self.slots.clear();
            self.deletes.give_up_all(self.journal.sending().map(|attempt| attempt.id), &mut self.events);
            return;
        }
        let size = self.size();
        self.slots.match_gap(size.saturating_sub(self.counted_machines()), change, now);

        // The group may have grown by other means since an increase was accepted, and not every cloud knows our max.
        let max = self.seen.state().bounds.max;
        let wanted = size.saturating_sub(self.slots.written_off() + self.deletes.counted()) + self.slots.sent();
        let mut room = max.saturating_sub(wanted);
        if self.slots.unsent() > room {
            let message =
                format!("the increase no longer fits: the group wants {wanted} machines and its max is {max}");
            let failure = Failure::new(FailureKind::Other, "AboveMax", &message);
            self.fail_slots(&failure, now, |slot| slot.is_unsent() && !take_one(&mut room));
        }
    }

    fn fail_slots(&mut self, failure: &Failure, now: Instant, chosen: impl FnMut(&Slot) -> bool) {
        let (count, asked_for) = self.slots.fail(failure, now, chosen);
        if count > 0 {
            self.launches_failed(count, failure, asked_for, now);
        }
    }

    /// Only a failure of what we were asked for starts a hold.
    fn launches_failed(&mut self, count: u32, failure: &Failure, asked_for: bool, now: Instant) {
        self.events.push(Event::LaunchesFailed { count, failure: failure.clone() });
        if asked_for {
            self.hold_if_short(failure, now);
        }
    }

    fn hold_if_short(&mut self, cause: &Failure, now: Instant) {
        if cause.is_out_of_resources()
            && let Some(is_new) = self.hold(cause, None, now)
        {
            self.events.push(Event::Held { cause: cause.clone(), is_new });
        }
    }
}
