//! What becomes of a write on the wire: accepted, refused or in doubt.

use tokio::time::Instant;

use super::{
    Action, Allowance, Event, Ledger, Retry, Write, WriteId, count,
    machines::{Removal, RemovalStage},
    operations::Open,
    placeholders::{Stage, take_one},
    reads::Shown,
};
use crate::{
    cloud::{Accepted, CloudError, ErrorKind, InstanceId},
    fleet::{
        Refusal,
        timing::{GIVE_BACK_WATCH, LONG_WATCH, READ_LAG, RELAUNCH},
    },
};

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// `taken_up` of the `count` machines are ones that had been written off.
    Grow {
        count: u32,
        taken_up: u32,
    },
    Remove,
    GiveBack,
    Repair,
}

pub(super) struct Unfinished {
    pub write: Write,
    pub purpose: Purpose,
    pub on_the_wire: bool,
    pub repeats: u32,
    first_sent: Instant,
    failures_before: u64,
    /// The last attempt that may have been carried out: when it ended, and how.
    doubt: Option<(Instant, CloudError)>,
}

impl Unfinished {
    pub fn new(write: Write, purpose: Purpose, failures_before: u64, now: Instant) -> Self {
        Self { write, purpose, on_the_wire: true, repeats: 0, first_sent: now, failures_before, doubt: None }
    }
}

impl Ledger {
    pub fn is_writing(&self) -> bool {
        self.unfinished.as_ref().is_some_and(|unfinished| unfinished.on_the_wire)
    }

    /// Takes in the cloud's answer to the write that is on the wire.
    pub fn write_ended(&mut self, result: Result<&Accepted, &CloudError>, now: Instant) {
        let Some(mut unfinished) = self.unfinished.take() else { return };
        unfinished.on_the_wire = false;
        self.times.touched = Some(now);
        self.times.current_from = now;
        match result {
            Ok(accepted) => self.accept(unfinished, accepted, now),
            Err(error) => {
                self.last_error = Some(error.clone());
                if error.kind == ErrorKind::Unknown {
                    unfinished.doubt = Some((now, error.clone()));
                }
                match error.kind {
                    // The answer to a repeat says nothing of the attempt before it.
                    _ if unfinished.doubt.is_some() => {
                        self.times.next_write.back_off(now, error.retry_after());
                        self.unfinished = Some(unfinished);
                    }
                    ErrorKind::Throttled { .. } | ErrorKind::NotApplied => {
                        self.times.next_write.back_off(now, error.retry_after());
                        self.requeue(now);
                    }
                    _ => self.refuse(&unfinished, error, now),
                }
            }
        }
        self.reconcile(0, now);
    }

    /// Lets a read that began after a doubtful write say whether it was carried out.
    pub(super) fn settle_doubt(&mut self, shown: &Shown<'_>, now: Instant) {
        let Some(Unfinished { write, doubt: Some((ended, error)), .. }) = &self.unfinished else { return };
        // The size that the write would set may also be one from before an earlier write.
        let is_current = !self.could_be_stale(shown.size);
        // Unless the size is what the write was computed from, to send it anew could apply it twice.
        let unchanged =
            shown.size == self.size && !matches!(write.action, Action::Resize { from, .. } if from != self.size);
        let applied = match &write.action {
            // After a change by someone else there is no telling, so we take the side that sends nothing more.
            Action::Resize { to, .. } => is_current && (shown.size == *to || shown.size != self.size),
            Action::Create { count, .. } => is_current && shown.size == self.size + count,
            Action::Delete(ids) => !ids.iter().any(|id| shown.survivors.contains(id)),
        };
        if applied {
            if let Some(unfinished) = self.unfinished.take() {
                let write = unfinished.write.id;
                self.accept(unfinished, &Accepted::default(), now);
                self.expect_launches(write, now);
            }
        } else if shown.began >= *ended + READ_LAG {
            if !unchanged {
                self.fail_placeholders(&error.to_failure(), now, |placeholder| placeholder.stage == Stage::Sending);
            }
            self.unfinished = None;
            self.requeue(now);
        }
    }

    fn accept(&mut self, unfinished: Unfinished, accepted: &Accepted, now: Instant) {
        let (write, is_followed) = (unfinished.write.id, accepted.operation.is_some());
        let before = self.size;
        // Some clouds change the size only as the operation runs.
        let until = now + if is_followed { LONG_WATCH } else { READ_LAG };
        match &unfinished.write.action {
            Action::Resize { to, .. } => self.promise_size(*to, write, until),
            Action::Create { count, .. } => self.promise_size(before + count, write, until),
            Action::Delete(ids) => {
                self.promise_size(before.saturating_sub(count(ids)), write, until);
                self.mark_deleted(write, (!is_followed).then_some(until));
            }
        }
        let mut adds = 0;
        match unfinished.purpose {
            Purpose::Grow { count, taken_up } => {
                (adds, self.failures_before_growth) = (count, unfinished.failures_before);
                self.written_off = self.written_off.saturating_sub(taken_up);
                let still_wanted = self.await_launches(&unfinished, taken_up, &accepted.instances, now);
                self.write_off(count.saturating_sub(still_wanted), now);
            }
            Purpose::GiveBack => {
                let lowered = before.saturating_sub(self.size);
                self.written_off = self.written_off.saturating_sub(lowered);
                self.to_give_back = Allowance::spend(self.to_give_back, lowered);
                let count = self.given_back.map_or(0, |given| given.count).saturating_add(lowered);
                self.given_back = Some(Allowance { count, until: now + GIVE_BACK_WATCH });
            }
            Purpose::Repair => self.given_back = Allowance::spend(self.given_back, self.size.saturating_sub(before)),
            Purpose::Remove => {}
        }
        if is_followed {
            let is_absolute = matches!(unfinished.write.action, Action::Resize { .. });
            self.open.push(Open { write, adds, is_absolute, withdrawn: 0 });
        }
        self.times.next_write = Retry::at(now);
        self.last_error = None;
    }

    /// Moves the write's placeholders into the gap, and gives their number.
    fn await_launches(&mut self, sent: &Unfinished, mut taken_up: u32, names: &[InstanceId], now: Instant) -> u32 {
        let (mut names, mut awaited) = (names.iter(), 0);
        for placeholder in self.placeholders.iter_mut().filter(|placeholder| placeholder.stage == Stage::Sending) {
            let launch_by = take_one(&mut taken_up).then_some(now + RELAUNCH);
            placeholder.stage = Stage::Awaited { write: Some(sent.write.id), launch_by };
            (placeholder.since, placeholder.failures_before) = (sent.first_sent, sent.failures_before);
            if launch_by.is_none()
                && let Some(name) = names.next()
            {
                placeholder.id = name.clone();
                self.events.push(Event::Claimed(name.clone()));
            }
            awaited += 1;
        }
        awaited
    }

    fn removals_being_sent(&mut self) -> impl Iterator<Item = &mut Removal> {
        self.removals.values_mut().filter(|removal| removal.stage == RemovalStage::Sending)
    }

    fn mark_deleted(&mut self, write: WriteId, until: Option<Instant>) {
        self.removals_being_sent().for_each(|removal| removal.stage = RemovalStage::Accepted { write, until });
    }

    /// Puts back what a write that was not carried out had taken.
    fn requeue(&mut self, now: Instant) {
        self.removals_being_sent().for_each(|removal| removal.stage = RemovalStage::Queued);
        for placeholder in self.placeholders.iter_mut().filter(|placeholder| placeholder.stage == Stage::Sending) {
            placeholder.stage = if placeholder.failure.is_some() { Stage::refused(now) } else { Stage::Unsent };
        }
    }

    fn refuse(&mut self, unfinished: &Unfinished, error: &CloudError, now: Instant) {
        match (unfinished.purpose, &unfinished.write.action) {
            (Purpose::Grow { .. }, _) => {
                self.fail_placeholders(&error.to_failure(), now, |placeholder| placeholder.stage == Stage::Sending);
                self.requeue(now);
            }
            (Purpose::GiveBack, _) => self.to_give_back = None,
            (Purpose::Repair, _) => self.given_back = None,
            (Purpose::Remove, Action::Delete(ids)) if ids.len() == 1 => {
                if error.kind == ErrorKind::NotFound {
                    self.mark_deleted(unfinished.write.id, Some(now + READ_LAG));
                } else {
                    ids.iter().for_each(|id| self.refuse_removal(id, error));
                }
            }
            (Purpose::Remove, _) => {
                // One protected machine must not fail the others.
                self.removals_being_sent().for_each(|removal| removal.alone = true);
                self.requeue(now);
            }
        }
    }

    fn refuse_removal(&mut self, id: &InstanceId, error: &CloudError) {
        let call = self.removals.shift_remove(id).and_then(|removal| removal.call);
        if let Some(answer) = call.and_then(|call| self.calls.get_mut(&call)) {
            *answer = Some(Refusal::Cloud { id: id.clone(), error: error.clone() });
            // The error makes the autoscaler untaint every node of the call, so pods may come back to them.
            self.removals.retain(|_, removal| removal.call != call || removal.stage != RemovalStage::Queued);
        } else {
            self.events.push(Event::DeleteAbandoned { id: id.clone(), cause: error.to_string() });
        }
    }
}
