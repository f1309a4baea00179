//! What becomes of a write: the cloud's answer, the read that settles an unknown outcome, the end of its operation.

use std::{collections::HashSet, slice};

use tokio::time::Instant;

use super::{
    Action, Ledger, WriteId,
    counting::{count, take_one},
    journal::Purpose,
    reads::Shown,
    slots::{Change, Slot},
};
use crate::cloud::{Accepted, CloudError, ErrorKind, Failure, FailureKind, Growth, Progress};

impl Ledger {
    pub fn is_writing(&self) -> bool {
        self.journal.is_sending()
    }

    /// Whether the write that is being sent must go no further, because the autoscaler has gone.
    pub fn is_write_void(&self) -> bool {
        self.journal.sending().is_some_and(|attempt| match attempt.purpose {
            Purpose::Grow { count, .. } => {
                self.slots.any_unfailed(Slot::is_void) || (self.is_deserted && self.slots.sent() < count)
            }
            Purpose::Delete => self.deletes.has_orphan_in(attempt.id),
            Purpose::GiveBack | Purpose::Raise => self.is_deserted,
        })
    }

    /// Takes in the cloud's answer to the write that is being sent.
    pub fn write_ended(&mut self, result: Result<&Accepted, &CloudError>, now: Instant) {
        let Some(attempt) = self.journal.sending() else { return };
        let (write, purpose) = (attempt.id, attempt.purpose);
        let is_refused = |error: &CloudError| error.kind != ErrorKind::Unknown;
        match (&attempt.action, result) {
            (_, Err(error)) if is_refused(error) => {}
            (Action::Resize { to, .. }, _) => self.excess.watch(Some(*to), now),
            // A delete that is not safe to repeat lowers the size even for a machine that the cloud has just replaced.
            (Action::Delete(ids), _) if !self.seen.state().style.delete_is_repeatable => {
                let refused = result.iter().flat_map(|it| &it.not_deleted).filter(|(_, error)| is_refused(error));
                let taken = count(ids).saturating_sub(count(refused));
                if taken > 0 {
                    self.excess.watch_terminate(taken, now);
                }
            }
            (Action::Create(_) | Action::Delete(_), _) => {}
        }
        self.pace.touch(now);
        match result {
            Ok(accepted) => {
                self.journal.accepted(write, accepted.operation.is_some(), now);
                match purpose {
                    Purpose::Delete => self.deletes_answered(write, accepted, now),
                    _ => self.size_accepted(write, accepted, now),
                }
            }
            Err(error) => {
                let is_unknown = self.journal.not_accepted(write, error, error.kind == ErrorKind::Unknown, now);
                match purpose {
                    Purpose::Delete if is_unknown => {}
                    Purpose::Delete => {
                        self.deletes.not_deleted(&self.deletes.sent_in(write), write, error, now, &mut self.events);
                    }
                    _ => self.size_not_accepted(write, purpose, error, is_unknown, now),
                }
            }
        }
        self.balance(now);
    }

    fn deletes_answered(&mut self, write: WriteId, accepted: &Accepted, now: Instant) {
        // An unanswered request for the same delete can do nothing more. One for a size still can: if the group
        // happened to have that size already, the repeat has left the ETag as it was.
        if self.seen.state().style.growth == Growth::Conditional {
            self.journal.forget_unanswered(write);
        }
        let kept: HashSet<_> = accepted.not_deleted.iter().map(|(id, _)| id).collect();
        let mut deleted = self.deletes.sent_in(write);
        deleted.retain(|id| !kept.contains(id));
        deleted.iter().for_each(|id| self.deletes.accept(id, write, accepted.operation.is_some(), now));
        self.journal.promise_fewer(write, count(&deleted), now);
        for (id, error) in &accepted.not_deleted {
            if error.kind == ErrorKind::Unknown {
                self.journal.not_accepted(write, error, true, now);
            } else {
                self.deletes.not_deleted(slice::from_ref(id), write, error, now, &mut self.events);
            }
        }
    }

    fn size_accepted(&mut self, write: WriteId, accepted: &Accepted, now: Instant) {
        let Some(attempt) = self.journal.get(write) else { return };
        let (purpose, first_sent, not_created) = (attempt.purpose, attempt.first_sent, count(&accepted.not_created));
        let size = self.journal.size();
        let (from, to, zone) = match &attempt.action {
            Action::Resize { from, to } => (*from, *to, None),
            Action::Create(order) => (size, size + order.count.saturating_sub(not_created), order.zone.clone()),
            Action::Delete(_) => return,
        };
        if matches!(attempt.action, Action::Resize { .. }) {
            self.excess.believe(0);
            self.launching.size_was_set();
        }
        self.journal.promise(write, to, now);
        if to != from || not_created == 0 {
            self.pace.growth_accepted(now);
        }
        match purpose {
            Purpose::Grow { count, reused } => {
                let added = count.saturating_sub(not_created);
                // Some of what is missing may have been retired meanwhile.
                let missed = self.slots.sent().saturating_sub(added).min(not_created);
                self.not_created(&accepted.not_created[..missed as usize], zone.as_deref(), now);
                self.slots.accept(write, added, reused, first_sent, now);
                self.machines.announce(&accepted.created, write, self.slots.times_asked(), now, &mut self.events);
                if zone.is_some() {
                    self.launching.launched(&accepted.created, not_created, now);
                }
                if let Some(cause) = self.search.accepted(added, zone.as_deref()) {
                    self.fail_slots(&cause, now, Slot::is_unsent);
                }
            }
            Purpose::GiveBack => self.slots.gave_back(from - to),
            Purpose::Raise | Purpose::Delete => {}
        }
    }

    /// Takes the newest slots out of a write, one for each error. They are tried again if the error may pass, if
    /// another zone is left, or if setting the size may do what a launch would not.
    fn not_created(&mut self, errors: &[CloudError], zone: Option<&str>, now: Instant) {
        for errors in errors.chunk_by(|one, next| one == next) {
            let (error, mut older) = (&errors[0], self.slots.sent().saturating_sub(count(errors)));
            let mut is_left_out = |slot: &Slot| slot.is_sent() && !take_one(&mut older);
            match zone {
                _ if error.may_pass() => self.pace.growth_set_back(error, now),
                None => self.fail_slots(&error.to_failure(), now, is_left_out),
                Some(zone) => match self.search.failed_in(zone, &error.to_failure()) {
                    Some(cause) if cause.is_out_of_resources() => {
                        self.fail_slots(&cause, now, |slot| slot.is_unsent() || is_left_out(slot));
                    }
                    Some(cause) => self.fall_back(&cause, now),
                    None => {}
                },
            }
            self.slots.unsend(count(errors), now);
        }
    }

    fn fall_back(&mut self, cause: &Failure, now: Instant) {
        if self.rules.launches_only {
            return self.fail_slots(cause, now, |slot| slot.is_sent() || slot.is_unsent());
        }
        self.launching.refused(cause, now);
        self.update_zones();
    }

    fn size_not_accepted(
        &mut self,
        write: WriteId,
        purpose: Purpose,
        error: &CloudError,
        is_unknown: bool,
        now: Instant,
    ) {
        match purpose {
            _ if error.may_pass() => self.pace.growth_set_back(error, now),
            Purpose::Grow { .. }
                if matches!(self.growth(), Growth::Launched { .. }) && !error.to_failure().is_out_of_resources() =>
            {
                self.fall_back(&error.to_failure(), now);
            }
            Purpose::Grow { .. } if is_unknown => self.fail_slots(&error.to_failure(), now, Slot::is_sent),
            Purpose::Grow { count, .. } => self.growth_refused(write, count, error, now),
            Purpose::GiveBack => self.slots.stop_giving_back(),
            Purpose::Raise => self.excess.stop_watching(),
            Purpose::Delete => {}
        }
        if !is_unknown {
            self.slots.unsend(u32::MAX, now);
        }
    }

    /// Slots that get no failure here are tried again, in another way.
    fn growth_refused(&mut self, write: WriteId, machines: u32, error: &CloudError, now: Instant) {
        let zone = match self.journal.get(write).map(|attempt| &attempt.action) {
            Some(Action::Create(order)) => order.zone.clone(),
            _ => None,
        };
        match error.kind {
            ErrorKind::Refused(FailureKind::Limit) => {
                if let Some(cause) = self.search.refused_whole(machines, &error.to_failure()) {
                    self.fail_slots(&cause, now, |slot| slot.is_sent() || slot.is_unsent());
                }
            }
            _ => self.not_created(&vec![error.clone(); self.slots.sent() as usize], zone.as_deref(), now),
        }
    }

    /// Lets a read say whether writes with an unknown outcome were carried out.
    pub(super) fn settle_unknown_outcomes(&mut self, shown: &Shown, now: Instant) {
        let unknown = self.journal.with_unknown_outcome().filter_map(|attempt| {
            let (error, conclusive_from) = attempt.unknown_outcome()?;
            Some((attempt.id, attempt.purpose, (shown.began >= conclusive_from).then(|| error.clone())))
        });
        for (write, purpose, never_landed) in unknown.collect::<Vec<_>>() {
            match purpose {
                Purpose::Delete => self.settle_deletes(write, shown, never_landed.as_ref(), now),
                _ => self.settle_size(write, shown, never_landed.as_ref(), now),
            }
        }
    }

    /// `never_landed` is the write's error, if the read is late enough to show whatever came of it.
    fn settle_deletes(&mut self, write: WriteId, shown: &Shown, never_landed: Option<&CloudError>, now: Instant) {
        let (survivors, gone): (Vec<_>, Vec<_>) =
            self.deletes.sent_in(write).into_iter().partition(|id| shown.survivors.contains(id));
        gone.iter().for_each(|id| self.deletes.accept(id, write, false, now));
        self.journal.promise_fewer(write, count(&gone), now);
        if survivors.is_empty() {
            self.journal.settled(write);
        } else if let Some(error) = never_landed {
            self.journal.settled(write);
            self.deletes.not_deleted(&survivors, write, error, now, &mut self.events);
        }
    }

    fn settle_size(&mut self, write: WriteId, shown: &Shown, never_landed: Option<&CloudError>, now: Instant) {
        // The size that the write would set may also be one from before an earlier write.
        let is_current = !self.journal.has_overtaken(shown.began) && !self.journal.could_be_stale(shown.size);
        let (size, newcomers, shown) = (self.journal.size(), shown.newcomers, shown.size);
        let Some(attempt) = self.journal.get(write) else { return };
        let has_landed = match &attempt.action {
            // If someone else has made the group larger still, there is no telling, and no need to.
            Action::Resize { from, to } => shown == *to || (from < to && *to < shown),
            // The size alone may agree by chance, if our count of the deletes before was off.
            Action::Create(order) => {
                shown == size + order.count
                    && order.count <= newcomers + self.machines.unnamed_since(attempt.first_sent)
            }
            Action::Delete(_) => return,
        };
        if is_current && has_landed {
            self.journal.settled(write);
            self.size_accepted(write, &Accepted::default(), now);
            self.slots.expect_launches(write, now);
        } else if let Some(error) = never_landed {
            // Sent anew, an increase would count twice if it did land and someone else undid it.
            self.journal.settled(write);
            self.fail_slots(&error.to_failure(), now, Slot::is_sent);
            self.slots.unsend(u32::MAX, now);
        }
    }

    /// Takes in the end of a write's operation. One that is still running is no longer followed.
    pub fn operation_ended(&mut self, write: WriteId, outcome: &Progress, now: Instant) {
        let Some(withdrawn) = self.journal.operation_ended(write, now) else { return };
        let Some(attempt) = self.journal.get(write) else { return };
        let is_absolute = matches!(attempt.action, Action::Resize { .. });
        match (attempt.purpose, outcome) {
            (Purpose::Delete, Progress::Running { .. }) => self.deletes.operation_lost(write, now),
            (Purpose::Delete, Progress::Succeeded) => self.delete_ended(write, None, now),
            (Purpose::Delete, Progress::Failed(failure)) => self.delete_ended(write, Some(&failure.to_string()), now),
            (Purpose::Delete, Progress::Preempted) => {
                self.delete_ended(write, Some("newer operations kept cutting the delete short"), now);
            }
            (Purpose::Grow { count, .. }, Progress::Failed(failure)) => {
                // A size includes earlier growth, so its failure concerns that too.
                let concerns = |from: WriteId| from == write || (is_absolute && from < write);
                self.growth_failed(write, count, failure, |slot| slot.awaited_from().is_some_and(concerns), now);
                self.blame_failed_growth(withdrawn, now);
            }
            _ => self.slots.expect_launches(write, now),
        }
    }

    fn delete_ended(&mut self, write: WriteId, failure: Option<&str>, now: Instant) {
        let (risen, fallen) = self.deletes.operation_ended(write, failure, &self.machines, now, &mut self.events);
        if failure.is_some() || fallen > 0 {
            self.journal.promise(write, self.journal.size() + risen, now);
            self.journal.promise_fewer(write, fallen, now);
            self.journal.supersede_reads(now);
            self.pace.touch(now);
        }
        self.balance(now);
    }

    fn growth_failed(
        &mut self,
        write: WriteId,
        adds: u32,
        failure: &Failure,
        concerns: impl Fn(&Slot) -> bool,
        now: Instant,
    ) {
        self.hold_if_short(failure, now);
        self.slots.growth_failed(failure, adds.saturating_sub(self.slots.count(&concerns)), now);
        self.fail_slots(failure, now, concerns);
        let lost_launches = self.machines.retract(write, now, &mut self.events);
        self.balance_after(Change { withdrawn: 0, lost_launches }, now);
    }

    pub(super) fn blame_failed_growth(&mut self, withdrawn: u32, now: Instant) {
        if let Some(failure) = self.slots.blame_failed_growth(withdrawn, now) {
            self.fail_slots(&failure, now, Slot::is_unexplained);
        }
    }
}
