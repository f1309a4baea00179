//! The next write to make. One goes at a time, waiting requests of one kind go together, and growth and deletes take
//! turns.

use tokio::time::Instant;

use super::{
    Action, Basis, Ledger, Trust, Write, WriteId,
    journal::{Attempt, Purpose, WhyNot},
};
use crate::{
    cloud::{Growth, Order},
    fleet::timing::REPEAT_DELETE,
};

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Make this write, then call [`Ledger::write_ended`].
    Write(Write),
    /// Read the group, with its launches if need be, then ask again.
    Read { with_launches: bool },
    /// Ask again when the ledger changes, or at this time.
    Wait(Option<Instant>),
}

/// A write that could go out now.
struct Draft {
    purpose: Purpose,
    action: Action,
    repeats: Option<WriteId>,
    send_by: Option<Instant>,
}

/// Why none can.
#[derive(Clone, Copy)]
enum Stall {
    Gate(WhyNot),
    NoRoom,
    Until(Option<Instant>),
}

type Plan = Result<Draft, Stall>;

const NOTHING_TO_DO: Stall = Stall::Until(None);

impl Ledger {
    pub fn next_step(&mut self, basis: Option<Basis>, now: Instant) -> Step {
        self.expire(now);
        if !self.has_work() {
            self.pace.rest(now);
            return Step::Wait(None);
        }
        let purpose = self.next_purpose(basis);
        let sizing = purpose.map_or(Err(NOTHING_TO_DO), |purpose| self.plan_size(purpose, basis, now));
        let is_urgent = match purpose {
            Some(Purpose::Restore) => true,
            Some(Purpose::Grow { .. }) => self.pace.is_growths_turn(),
            _ => false,
        };
        let (size_stall, delete_stall) = match (sizing, self.plan_delete(now)) {
            (Ok(size), Ok(delete)) => return self.begin(if is_urgent { size } else { delete }, now),
            (Ok(size), Err(_)) => return self.begin(size, now),
            (Err(stall), Ok(delete)) => {
                if delete.repeats.is_some() || !(is_urgent && self.keeps_turn(stall, basis, now)) {
                    return self.begin(delete, now);
                }
                (stall, NOTHING_TO_DO)
            }
            (Err(size_stall), Err(delete_stall)) => (size_stall, delete_stall),
        };
        self.note_obstacle(size_stall, basis);

        let size_needs_read = size_stall.needs_read();
        let read_at = (size_needs_read || self.deletes.needs_read()).then(|| self.pace.next_read());
        if read_at.is_some_and(|at| at <= now) {
            self.pace.read_begun(now);
            let with_launches = size_needs_read && matches!(purpose, Some(Purpose::GiveBack | Purpose::Restore));
            return Step::Read { with_launches };
        }
        Step::Wait([read_at, size_stall.ends(), delete_stall.ends()].into_iter().flatten().min())
    }

    /// Whether a write is waiting, is being sent, or has an unknown outcome.
    pub fn has_work(&self) -> bool {
        self.is_writing()
            || !self.is_gone()
                && (self.journal.with_unknown_outcome().next().is_some()
                    || self.deletes.pending() > 0
                    || self.next_purpose(None).is_some())
    }

    /// Whether a launch may yet turn out to have begun just as its capacity was given back.
    pub fn is_watching_give_back(&self) -> bool {
        self.slots.given_back() > 0
    }

    /// Whether deletes must wait although the size cannot be set yet. They do while its read is due, and while earlier
    /// deletes are what holds it up, or a stream of deletes would starve it.
    fn keeps_turn(&self, stall: Stall, basis: Option<Basis>, now: Instant) -> bool {
        let waits_for_deletes = self.journal.has_unsettled_delete(now);
        match (stall, basis.map(|basis| basis.trust)) {
            (Stall::Gate(WhyNot::MayLand { .. }), _) => waits_for_deletes,
            (Stall::Gate(WhyNot::NoTrustedRead), None) => {
                self.pace.next_read() <= now || (waits_for_deletes && self.pace.reads_are_allowed(now))
            }
            (Stall::Gate(WhyNot::NoTrustedRead), Some(Trust::Stale | Trust::Trusted)) => waits_for_deletes,
            _ => false,
        }
    }

    fn note_obstacle(&mut self, stall: Stall, basis: Option<Basis>) {
        match stall {
            // Either no read has been tried yet, or its own error is the better explanation.
            Stall::Gate(WhyNot::NoTrustedRead) if basis.is_none_or(|basis| basis.trust == Trust::Unusable) => {}
            Stall::Gate(why) => self.pace.note_obstacle("NotSent", why),
            Stall::NoRoom => {
                self.pace.note_obstacle("AboveMax", "the group is at its max until the cloud accepts its deletes")
            }
            Stall::Until(_) => {}
        }
    }

    fn begin(&mut self, Draft { purpose, action, repeats, send_by }: Draft, now: Instant) -> Step {
        self.pace.write_begun(purpose == Purpose::Delete, now);
        if let Some(id) = repeats {
            self.journal.repeat(id);
            return Step::Write(Write { id, action, send_by });
        }
        let id = self.journal.begin(purpose, action.clone(), now);
        match (purpose, &action) {
            (Purpose::Grow { count, .. }, _) => self.slots.send(count),
            (_, Action::Delete(ids)) => self.deletes.send(ids, id),
            _ => {}
        }
        Step::Write(Write { id, action, send_by })
    }

    fn plan_delete(&self, now: Instant) -> Plan {
        let draft = |action, repeats| Draft { purpose: Purpose::Delete, action, repeats, send_by: None };
        if let Some(until) = self.journal.resizes_land_by().filter(|until| now < *until) {
            return Err(Stall::Until(Some(until)));
        }
        let style = self.seen.state().style;
        let repeat = self.journal.with_unknown_outcome().filter(|_| style.delete_is_repeatable).find_map(|attempt| {
            let Action::Delete(ids) = &attempt.action else { return None };
            let at = attempt.next_repeat()?.max(now);
            (at < attempt.first_sent + REPEAT_DELETE && self.deletes.may_repeat(ids)).then_some((attempt, at))
        });
        match (repeat, self.deletes.next_batch(style.delete_batch, &self.machines, now)) {
            (Some((attempt, at)), _) if at <= now => Ok(draft(attempt.action.clone(), Some(attempt.id))),
            (_, Ok(ids)) => Ok(draft(Action::Delete(ids), None)),
            (repeat, Err(due)) => Err(Stall::Until(repeat.map(|(_, at)| at).into_iter().chain(due).min())),
        }
    }

    fn unknown_size_write(&self) -> Option<&Attempt> {
        self.journal.with_unknown_outcome().find(|attempt| attempt.purpose != Purpose::Delete)
    }

    /// Why the size should change next, if it should.
    fn next_purpose(&self, basis: Option<Basis>) -> Option<Purpose> {
        if let Some(attempt) = self.unknown_size_write() {
            return Some(attempt.purpose);
        }
        if self.endangered_machines(basis) > 0 {
            return Some(Purpose::Restore);
        }
        match self.slots.unsent() {
            0 => (self.spare_capacity() > 0).then_some(Purpose::GiveBack),
            unsent => Some(self.next_growth(unsent)),
        }
    }

    fn next_growth(&self, unsent: u32) -> Purpose {
        let growth = self.growth();
        let wanted = self.search.next(unsent).0.min(growth.batch().unwrap_or(u32::MAX));
        // Room that a delete will make is there only once the cloud has accepted it.
        let room = self.seen.state().bounds.max.saturating_sub(self.journal.size());
        let reused = match growth {
            // A launch answers at once, while the cloud may take minutes to try written-off capacity again.
            Growth::Launched { .. } if room > 0 => 0,
            _ => wanted.min(self.slots.written_off()),
        };
        Purpose::Grow { count: wanted.min(reused + room), reused }
    }

    fn plan_size(&self, purpose: Purpose, basis: Option<Basis>, now: Instant) -> Plan {
        let (growth, unknown) = (self.growth(), self.unknown_size_write());
        let due = self.pace.earliest_growth(false);
        match purpose {
            Purpose::Grow { count: 0, .. } => return Err(Stall::NoRoom),
            _ if unknown.is_some_and(|attempt| !self.is_worth_repeating(attempt, basis)) => return Err(NOTHING_TO_DO),
            _ if now < due => return Err(Stall::Until(Some(due))),
            _ => {}
        }
        let is_enough =
            |basis: &Basis| basis.trust == Trust::Trusted && (basis.has_launches || purpose != Purpose::GiveBack);
        let (read_began, repeats) = (basis.filter(is_enough).map(|it| it.began), unknown.map(|attempt| attempt.id));

        let action = match (unknown, purpose, growth) {
            (Some(attempt), ..) => attempt.action.clone(),
            (None, Purpose::Grow { count, reused }, Growth::Named { .. } | Growth::Launched { .. }) => {
                // Written-off capacity is reused in place of new, so we must be sure that the cloud still wants it.
                if reused > 0 && read_began.is_none() {
                    return Err(Stall::Gate(WhyNot::NoTrustedRead));
                }
                let zone = self.search.next(count).1.map(str::to_owned);
                let taken =
                    if matches!(growth, Growth::Named { .. }) { self.machines.names_taken() } else { Vec::new() };
                Action::Create(Order { count: count - reused, zone, taken })
            }
            (None, ..) => Action::Resize { from: self.journal.size(), to: self.size_for(purpose, basis) },
        };
        let read_is_fresh_until = match action {
            Action::Resize { .. } => {
                self.journal.may_set_size(growth, read_began, repeats, now).map_err(Stall::Gate)?
            }
            // A size of ours that landed after these machines would remove as many.
            _ => match self.journal.resizes_land_by().filter(|until| now < *until) {
                Some(until) => return Err(Stall::Gate(WhyNot::MayLand { until })),
                None => None,
            },
        };
        let oldest = self.slots.placeholders().find(|slot| slot.is_unsent() || slot.is_sent());
        let is_wanted_until = oldest.filter(|_| matches!(purpose, Purpose::Grow { .. })).map(self.send_deadline());
        Ok(Draft { purpose, action, repeats, send_by: read_is_fresh_until.into_iter().chain(is_wanted_until).min() })
    }

    /// Whether a write whose outcome is unknown is still wanted, and would be computed the same again.
    fn is_worth_repeating(&self, attempt: &Attempt, basis: Option<Basis>) -> bool {
        let is_wanted = match attempt.purpose {
            Purpose::Grow { count, .. } => self.slots.count(|slot| slot.is_sent() && slot.failure.is_none()) == count,
            Purpose::Restore => true,
            Purpose::GiveBack | Purpose::Delete => false,
        };
        is_wanted
            && match attempt.action {
                Action::Resize { from, to } => {
                    (from, to) == (self.journal.size(), self.size_for(attempt.purpose, basis))
                }
                _ => true,
            }
    }

    /// Every size that we set comes from here.
    fn size_for(&self, purpose: Purpose, basis: Option<Basis>) -> u32 {
        let size = self.journal.size();
        match purpose {
            Purpose::Grow { count, reused } => size + count - reused,
            Purpose::Restore => size + self.endangered_machines(basis),
            Purpose::GiveBack => size - self.spare_capacity(),
            Purpose::Delete => size,
        }
    }

    /// How far the size can be lowered without touching a machine, a launch under way or the cloud's own minimum.
    fn spare_capacity(&self) -> u32 {
        let (state, launches) = (self.seen.state(), self.seen.launches());
        let is_whole = state.unreadable == 0 && self.machines.is_list_sure();
        // A group that grows by name would otherwise never be sent a size.
        let grows_by_size = self.growth().batch().is_none();
        // Nobody waits for a give-back, and one that went out after our lead could undo the next leader's increase.
        let may_lower = is_whole && grows_by_size && !self.is_lead_in_doubt;
        let Some(floor) = state.floor.filter(|_| may_lower) else { return 0 };
        // So soon after growing, launches may be under way that no read shows yet, unless they are seen to fail.
        let are_failing = launches.failed.is_some() && self.slots.launch_has_failed_since_growth();
        if self.journal.has_just_grown() && !are_failing {
            return 0;
        }
        let unclaimed = self.slots.gap().saturating_sub(launches.under_way);
        let above_floor = self.journal.size().saturating_sub(floor).saturating_sub(self.deletes.counted());
        self.slots.to_give_back().min(unclaimed).min(above_floor)
    }

    /// Machines that launched just as we gave capacity back. The cloud will remove as many unless the size goes up.
    fn endangered_machines(&self, basis: Option<Basis>) -> u32 {
        let given_back = self.slots.given_back();
        if given_back == 0 {
            return 0;
        }
        // Launches that an earlier read told of may be among the machines by now.
        let is_outdated = basis.is_some_and(|basis| !basis.has_launches);
        let under_way = if is_outdated { 0 } else { self.seen.launches().under_way };
        let room = self.seen.state().bounds.max.saturating_sub(self.journal.size());
        let machines = self.counted_machines().saturating_sub(self.machines.missing());
        given_back.min(room).min(machines.saturating_add(under_way).saturating_sub(self.journal.size()))
    }
}

impl Stall {
    fn needs_read(self) -> bool {
        matches!(self, Self::Gate(WhyNot::NoTrustedRead | WhyNot::OldRead(_)))
    }

    fn ends(self) -> Option<Instant> {
        match self {
            Self::Gate(WhyNot::Starting { until } | WhyNot::MayLand { until }) => Some(until),
            Self::Until(at) => at,
            Self::Gate(_) | Self::NoRoom => None,
        }
    }
}
