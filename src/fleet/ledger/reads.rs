//! How far to believe a read.
//!
//! Only a trusted read changes the size or makes a machine vanish. Any other still brings news of the machines that
//! it does list. Bad news takes two separate reads: that the group is gone, that machines have vanished while the size
//! stayed, or that the size is below the machines.

use std::collections::HashSet;

use tokio::time::Instant;

use super::{
    Event, Ledger, Phase, counting::count, launching::Unchecked, machines::Absence, seen::BadNews, slots::Change,
};
use crate::cloud::{CloudError, ErrorKind, GroupState, Instance, InstanceId, InstanceState, Launches};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trust {
    /// It began after our last write ended, and shows no sign of lagging behind it.
    Trusted,
    /// It may be from before a write of ours.
    Stale,
    /// It failed, left out the machines, or brought bad news for the first time.
    Unusable,
}

/// A read that has ended this very moment. Nothing else is good enough to compute a size from.
#[derive(Debug, Clone, Copy)]
pub struct Basis {
    pub began: Instant,
    pub trust: Trust,
    /// Whether it told of every launch that is under way.
    pub has_launches: bool,
}

impl Basis {
    pub fn unusable(began: Instant) -> Self {
        Self { began, trust: Trust::Unusable, has_launches: false }
    }
}

/// What a read shows, as far as the fate of our writes goes.
pub(super) struct Shown {
    pub size: u32,
    /// The machines that we are deleting, and that it does not show as going or gone.
    pub survivors: HashSet<InstanceId>,
    /// How many of its machines we have not heard of.
    pub newcomers: u32,
    pub began: Instant,
}

impl Ledger {
    /// Takes in a read that began at `began`.
    pub fn observe(&mut self, mut state: GroupState, began: Instant, now: Instant) -> Basis {
        if self.is_gone() && self.journal.is_superseded(began) {
            return Basis::unusable(began);
        }
        let (size, instances, launches) = (state.size, state.instances.take(), state.launches.take());
        self.seen.heard(state, now);
        self.journal.note_shown(size, now);
        let Some(instances) = instances else { return Basis::unusable(began) };

        let staying = instances.iter().filter(|instance| instance.state != InstanceState::Deleting);
        let machines = count(staying.clone());
        let survivors = staying.map(|instance| &instance.id).filter(|id| self.deletes.contains(id)).cloned().collect();
        let newcomers = count(instances.iter().filter(|instance| self.machines.get(&instance.id).is_none()));
        let shown = Shown { size, survivors, newcomers, began };
        let (is_low, excess) =
            (size < machines, machines.saturating_add(self.seen.state().unreadable).saturating_sub(size));
        self.excess.list(excess, size, self.journal.size());
        launches.iter().for_each(|launches| self.excess.set_surge(launches, size));
        let is_confirmed = self.seen.confirms(is_low.then_some(BadNews::LowSize(size)), began, now);
        if is_low && !is_confirmed && self.seen.was_ever_listed() {
            self.pace.note_obstacle(
                "NotSent",
                "no two reads in a row agree on the group's size, which is below its machines",
            );
            self.take_in(&shown, instances, false, now);
            return Basis::unusable(began);
        }
        self.check_launches(&shown, &instances, machines, now);
        let trust = self.judge(&shown, now);
        if trust == Trust::Trusted {
            self.excess.believe(excess);
        }
        self.take_in(&shown, instances, trust == Trust::Trusted, now);

        let has_launches = launches.as_ref().is_some_and(|launches| !launches.may_be_more);
        match launches {
            Some(launches) => self.observe_launches(launches, now),
            None if self.slots.gap() > 0 || self.excess.is_any_listed() => self.seen.ask_for_launches(),
            None => self.set_launches(Launches::default()),
        }
        let is_idle = trust == Trust::Trusted
            && !self.has_promises()
            && !self.needs_second_read()
            && self.counted_machines() == size
            && self.machines.iter().all(|machine| machine.phase == Phase::Running);
        self.seen.machines_listed(began, is_idle);
        Basis { began, trust, has_launches }
    }

    /// Compares the size with what our launches by name should have made it, in a read that lists their machines.
    fn check_launches(&mut self, shown: &Shown, instances: &[Instance], machines: u32, now: Instant) {
        let Some(Unchecked { launched, failed, newest, .. }) = self.launching.unchecked() else { return };
        let is_current = !self.journal.has_overtaken(shown.began)
            && self.journal.with_unknown_outcome().next().is_none()
            && !self.journal.has_unsettled_delete(shown.began)
            && instances.iter().any(|instance| newest.contains(&instance.id));
        if !is_current {
            return;
        }
        let (expected, shown) = (self.journal.size(), shown.size);
        // Any other difference is someone else's doing.
        let has_stayed = *launched > 0 && expected.checked_sub(*launched) == Some(shown);
        let endangered = if has_stayed { machines.saturating_sub(shown).min(*launched) } else { 0 };
        if has_stayed || (*failed > 0 && shown == expected + failed) {
            self.events.push(Event::SizeDidNotFollow { expected, shown });
        }
        if endangered > 0 {
            // The cloud is about to remove as many machines, unless the size goes up.
            self.journal.retract_promises(shown);
            self.excess.watch(None, now);
        }
        self.launching.checked(if endangered > 0 { Some(false) } else { (shown == expected).then_some(true) });
    }

    fn judge(&mut self, shown: &Shown, now: Instant) -> Trust {
        self.journal.forget_before(shown.began);
        self.deletes.forget_before(shown.began, &shown.survivors, &mut self.machines);
        self.settle_unknown_outcomes(shown, now);
        let is_stale = self.journal.has_overtaken(shown.began)
            || self.journal.may_be_missed_by(shown.size)
            || self.deletes.may_be_missed_by(shown.began, &shown.survivors);
        // We may just have forgotten the writes that an older read lacks, so none counts from here.
        self.journal.supersede_reads(shown.began);
        if is_stale { Trust::Stale } else { Trust::Trusted }
    }

    fn take_in(&mut self, shown: &Shown, instances: Vec<Instance>, is_trusted: bool, now: Instant) {
        let absence = Absence {
            is_trusted,
            began: shown.began,
            size_fell_by: self.journal.size().saturating_sub(shown.size),
            unreadable: self.seen.state().unreadable,
            is_being_deleted: &|id| self.deletes.is_accepted(id),
            is_to_be_deleted: &|id| self.deletes.contains(id),
            is_recent: &|write| self.journal.get(write).is_some(),
        };
        let requests = self.seen.was_ever_listed().then(|| self.slots.times_asked());
        let news =
            self.machines.update(instances, self.slots.awaits_increase(), requests, &absence, now, &mut self.events);
        for (failure, asked_for) in &news.failures {
            self.launches_failed(1, failure, *asked_for, now);
        }
        self.deletes.cancel_clean_ups_of_live_machines(&self.machines, now, &mut self.events);
        let withdrawn = if is_trusted { self.adopt_size(shown, now) } else { 0 };
        self.balance_after(Change { withdrawn, lost_launches: news.lost }, now);
        self.blame_failed_growth(withdrawn, now);
        if let Some(cause) = self.seen.cannot_grow().cloned() {
            self.fail_slots(&cause, now, |slot| slot.is_awaited() || slot.is_unsent());
        }
    }

    /// Gives how far someone else has lowered the size.
    fn adopt_size(&mut self, shown: &Shown, now: Instant) -> u32 {
        let believed = self.journal.size();
        self.journal.adopt(shown.size, now);
        self.update_zones();
        self.deletes.drop_needless(&mut self.machines, now);
        // Some clouds lower the size only when a delete ends, which may be never.
        self.deletes.mark_lingering(shown.size.saturating_sub(believed), &self.machines);
        let fall = believed.saturating_sub(shown.size);
        let unexplained = (self.counted_machines() + self.slots.gap()).saturating_sub(shown.size);
        let withdrawn = fall - self.deletes.end_lingering(fall.min(unexplained), &self.machines);
        if withdrawn > 0 && !self.excess.may_have_left(shown.size) {
            self.excess.stop_watching();
        }
        withdrawn
    }

    /// Puts the cloud's reason for not launching on the placeholders that it concerns.
    pub fn observe_launches(&mut self, launches: Launches, now: Instant) {
        if launches.under_way > 0 {
            self.slots.launches_are_under_way();
        } else if let Some(launch) = &launches.failed {
            let concerns = self.slots.launch_failed(launch, now);
            self.fail_slots(&launch.failure, now, concerns);
        }
        self.set_launches(launches);
    }

    fn set_launches(&mut self, launches: Launches) {
        self.excess.set_surge(&launches, self.seen.state().size);
        self.seen.set_launches(launches);
    }

    pub fn launches_unreadable(&mut self, error: &CloudError) {
        self.set_launches(Launches::default());
        if error.kind == ErrorKind::Denied {
            self.slots.stop_giving_back();
        }
    }

    pub(super) fn needs_second_read(&self) -> bool {
        self.seen.has_unconfirmed_bad_news() || self.machines.any_in_question()
    }

    pub fn read_failed(&mut self, error: &CloudError, now: Instant) {
        self.pace.read_failed(error, now);
    }

    /// Takes in a read that found no group, and says whether that is news.
    pub fn observe_gone(&mut self, began: Instant, now: Instant) -> bool {
        let is_confirmed = self.seen.confirms(Some(BadNews::Gone), began, now);
        self.pace.note_obstacle("NotSent", "a read did not find the group");
        if self.is_gone() || !is_confirmed || self.journal.is_superseded(began) {
            return false;
        }
        self.close(began, now);
        true
    }

    /// Ends the group. Only a read that began at `since` or later can bring it back.
    pub fn close(&mut self, since: Instant, now: Instant) {
        self.seen.mark_gone(now);
        self.journal.supersede_reads(since);
        self.machines.clear(now, &mut self.events);
        self.balance(now);
    }
}
