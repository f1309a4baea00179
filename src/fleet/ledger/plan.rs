//! The next write to make. One goes at a time, waiting requests of one kind go together, and growth and deletes take
//! turns.

use tokio::time::Instant;

use super::{
    Action, Basis, Ledger, Trust, Write, WriteId,
    journal::{Attempt, Purpose, WhyNot},
};
use crate::{
    cloud::{Growth, Lowering, Order},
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
        self.pace.is_in_long_read = false;
        if !self.has_work() {
            self.pace.rest(now);
            return Step::Wait(None);
        }
        if basis.is_some() || !self.pace.reads_are_allowed(now) {
            self.excess.read_was_tried();
        }
        if self.excess.needs_read() {
            return Step::Read { with_launches: false };
        }
        let purpose = self.next_purpose();
        let sizing = purpose.map_or(Err(NOTHING_TO_DO), |purpose| self.plan_size(purpose, basis, now));
        let is_urgent = match purpose {
            Some(Purpose::Raise) => true,
            Some(Purpose::Grow { .. }) => self.pace.is_growths_turn(),
            _ => false,
        };
        let (size_stall, delete_stall) = match (sizing, self.plan_delete(now)) {
            (Ok(size), Ok(delete)) => return self.begin(if is_urgent { size } else { delete }, now),
            (Ok(size), Err(_)) => return self.begin(size, now),
            (Err(stall), Ok(delete)) => {
                // Each further write would keep reads in doubt, and so put a raise off.
                let must_wait = purpose == Some(Purpose::Raise) || (is_urgent && self.keeps_turn(stall, basis, now));
                if delete.repeats.is_some() || !must_wait {
                    return self.begin(delete, now);
                }
                (stall, NOTHING_TO_DO)
            }
            (Err(size_stall), Err(delete_stall)) => (size_stall, delete_stall),
        };
        self.note_obstacle(size_stall, basis);
        self.pace.was_read_too_old |= matches!(size_stall, Stall::Gate(WhyNot::OldRead(_)));

        let size_needs_read = size_stall.needs_read();
        let read_at = (size_needs_read || self.deletes.needs_read()).then(|| self.pace.next_read());
        if read_at.is_some_and(|at| at <= now) {
            self.pace.read_begun(now);
            // If asking about a surge has made a read too old, its answer that there is none will have to do.
            let may_be_surge = self.excess.is_surge() || (self.excess.is_any_listed() && !self.pace.was_read_too_old);
            let with_launches = size_needs_read && (purpose == Some(Purpose::GiveBack) || may_be_surge);
            self.pace.is_in_long_read = with_launches;
            return Step::Read { with_launches };
        }
        Step::Wait([read_at, size_stall.ends(), delete_stall.ends()].into_iter().flatten().min())
    }

    /// Whether a write is waiting, is being sent, has an unknown outcome, or has yet to be followed by its read.
    pub fn has_work(&self) -> bool {
        self.is_writing()
            || !self.is_gone()
                && (self.journal.with_unknown_outcome().next().is_some()
                    || self.deletes.pending() > 0
                    || self.excess.needs_read()
                    || self.next_purpose().is_some())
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
        if let Some(until) = self.journal.resizes_land_by().max(self.earliest_delete()).filter(|until| now < *until) {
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
    fn next_purpose(&self) -> Option<Purpose> {
        if let Some(attempt) = self.unknown_size_write() {
            return Some(attempt.purpose);
        }
        if self.excess.may_be_ours() && !self.is_deserted {
            return Some(Purpose::Raise);
        }
        match self.slots.unsent() {
            0 => (self.spare_capacity() > 0).then_some(Purpose::GiveBack),
            unsent => Some(self.next_growth(unsent)),
        }
    }

    fn next_growth(&self, unsent: u32) -> Purpose {
        let wanted = self.search.next(unsent).0.min(self.growth().batch().unwrap_or(u32::MAX));
        // Room that a delete will make is there only once the cloud has accepted it.
        let room = self.seen.state().bounds.max.saturating_sub(self.size_for(Purpose::Raise));
        let reused = wanted.min(self.slots.written_off());
        Purpose::Grow { count: wanted.min(reused + room), reused }
    }

    fn plan_size(&self, purpose: Purpose, basis: Option<Basis>, now: Instant) -> Plan {
        let (growth, unknown) = (self.growth(), self.unknown_size_write());
        let due = self.pace.earliest_growth(false);
        match purpose {
            Purpose::Grow { count: 0, .. } => return Err(Stall::NoRoom),
            _ if unknown.is_some_and(|attempt| !self.is_worth_repeating(attempt)) => return Err(NOTHING_TO_DO),
            _ if now < due => return Err(Stall::Until(Some(due))),
            _ => {}
        }
        // The machines that a list lacks count for a size too, until a second read lacks them.
        let is_enough = |basis: &Basis| {
            let needs_launches = purpose == Purpose::GiveBack || self.excess.is_surge();
            basis.trust == Trust::Trusted && self.machines.is_list_sure() && (basis.has_launches || !needs_launches)
        };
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
            (None, ..) => Action::Resize { from: self.journal.size(), to: self.size_for(purpose) },
        };
        let read_is_fresh_until = match action {
            Action::Resize { .. } => {
                let rests_on_list = self.excess.believed() > 0;
                self.journal.may_set_size(growth, rests_on_list, read_began, repeats, now).map_err(Stall::Gate)?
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
    fn is_worth_repeating(&self, attempt: &Attempt) -> bool {
        let is_wanted = match attempt.purpose {
            Purpose::Grow { count, .. } => {
                self.slots.count(|slot| slot.is_sent() && slot.failure.is_none() && !slot.is_void()) == count
            }
            Purpose::Raise => self.excess.may_be_ours() && !self.is_deserted,
            Purpose::GiveBack | Purpose::Delete => false,
        };
        is_wanted
            && match attempt.action {
                Action::Resize { from, to } => (from, to) == (self.journal.size(), self.size_for(attempt.purpose)),
                _ => self.growth().batch().is_some(),
            }
    }

    /// Every size that we set comes from here. None is below the machines, unless the cloud names a surge.
    fn size_for(&self, purpose: Purpose) -> u32 {
        let size = self.journal.size() + self.excess.believed();
        match purpose {
            Purpose::Grow { count, reused } => size + count - reused,
            Purpose::GiveBack => size - self.spare_capacity(),
            Purpose::Raise | Purpose::Delete => size,
        }
    }

    /// How far the size can be lowered with no machine that the cloud could pick, should a launch begin just then.
    fn spare_capacity(&self) -> u32 {
        let (state, launches, size) = (self.seen.state(), self.seen.launches(), self.journal.size());
        let written_off = self.slots.to_give_back();
        // A group that grows by name would otherwise never be sent a size.
        let may_lower = written_off > 0 && self.growth().batch().is_none() && !self.is_deserted;
        if !may_lower || launches.may_be_more || !self.is_protected() {
            return 0;
        }
        match state.lowering {
            Lowering::Never => 0,
            Lowering::DownTo(floor) => {
                let unclaimed = self.slots.gap().saturating_sub(launches.under_way);
                written_off.min(unclaimed).min(size.saturating_sub(floor).saturating_sub(self.deletes.counted()))
            }
            Lowering::OnlyToZero => {
                if written_off == size {
                    size
                } else {
                    0
                }
            }
        }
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
