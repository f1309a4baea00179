//! What becomes of a write after the cloud has accepted it.

use tokio::time::Instant;

use super::{Event, Ledger, WriteId, count, machines::RemovalStage, placeholders::Stage};
use crate::{
    cloud::{Failure, Progress},
    fleet::timing::{READ_LAG, RELAUNCH},
};

/// How many of a machine's delete operations may fail or be cut short before we give up on it.
const MOST_FAILED_OPERATIONS: u32 = 3;

pub(super) struct Open {
    pub write: WriteId,
    /// How many machines it adds; none for a delete.
    pub adds: u32,
    /// Whether it sets the size, and so answers for earlier growth too.
    pub is_absolute: bool,
    /// How far the size has fallen since, by no doing of ours.
    pub withdrawn: u32,
}

/// A growth whose operation has just failed. The cloud may yet take away the machines that it had listed for it.
pub(super) struct FailedGrowth {
    failure: Failure,
    /// How many of its machines no placeholder carries the failure for.
    unreported: u32,
    pub until: Instant,
}

impl Ledger {
    /// Takes in the end of a write's operation. One that is still running is no longer followed.
    pub fn operation_ended(&mut self, write: WriteId, outcome: &Progress, now: Instant) {
        let Some(open) = self.open.extract_if(.., |open| open.write == write).last() else { return };
        for earlier in self.earlier_sizes.iter_mut().filter(|earlier| earlier.write == write) {
            earlier.until = earlier.until.min(now + READ_LAG);
        }
        match outcome {
            Progress::Failed(failure) if open.adds > 0 => self.growth_failed(&open, failure, now),
            Progress::Failed(failure) => self.retry_removals(write, &failure.to_string(), now),
            Progress::Preempted => self.retry_removals(write, "newer operations kept cutting the delete short", now),
            Progress::Running { .. } => self.expect_launches(write, now),
            Progress::Succeeded => {}
        }
        for removal in self.removals.values_mut() {
            if removal.stage == (RemovalStage::Accepted { write, until: None }) {
                removal.stage = RemovalStage::Accepted { write, until: Some(now + READ_LAG) };
            }
        }
        self.reconcile(0, now);
    }

    /// Gives a write's launches a deadline, for when no operation will tell us that they failed.
    pub(super) fn expect_launches(&mut self, of: WriteId, now: Instant) {
        for placeholder in &mut self.placeholders {
            if let Stage::Awaited { write, launch_by } = &mut placeholder.stage
                && *write == Some(of)
            {
                launch_by.get_or_insert(now + RELAUNCH);
            }
        }
    }

    fn growth_failed(&mut self, open: &Open, failure: &Failure, now: Instant) {
        self.hold_if_short(failure, now);
        let concerns = |stage| match stage {
            Stage::Awaited { write, .. } => write == Some(open.write) || (open.is_absolute && write < Some(open.write)),
            _ => false,
        };
        let reported = count(self.placeholders.iter().filter(|placeholder| concerns(placeholder.stage)));
        self.fail_placeholders(failure, now, |placeholder| concerns(placeholder.stage));
        let unreported = open.adds.saturating_sub(reported);
        self.failed_growth = Some(FailedGrowth { failure: failure.clone(), unreported, until: now + READ_LAG });
        self.blame_failed_growth(open.withdrawn, now);
    }

    /// Puts a growth's failure on what is left when its machines vanish: the gap if the size stays, and new
    /// placeholders if it was `withdrawn` too.
    pub(super) fn blame_failed_growth(&mut self, withdrawn: u32, now: Instant) {
        let Some(growth) = self.failed_growth.as_mut().filter(|growth| growth.unreported > 0) else { return };
        let (failure, lost) = (growth.failure.clone(), withdrawn.min(growth.unreported));
        growth.unreported -= lost;
        self.add_placeholders(lost, Stage::refused(now), false, now);
        self.fail_placeholders(&failure, now, |placeholder| {
            matches!(placeholder.stage, Stage::Refused { .. } | Stage::Awaited { write: None, .. })
        });
    }

    /// Counts the machines of a failed delete as part of the size again, and queues those that have tries left.
    fn retry_removals(&mut self, write: WriteId, cause: &str, now: Instant) {
        let mut restored = 0;
        self.removals.retain(|id, removal| {
            if removal.stage != (RemovalStage::Accepted { write, until: None })
                || !self.machines.listed.contains_key(id)
            {
                return true;
            }
            restored += 1;
            removal.failed_operations += 1;
            (removal.stage, removal.since, removal.needs_read) = (RemovalStage::Queued, now, true);
            let has_tries_left = removal.failed_operations < MOST_FAILED_OPERATIONS;
            if !has_tries_left {
                self.events.push(Event::DeleteAbandoned { id: id.clone(), cause: cause.to_owned() });
            }
            has_tries_left
        });
        if restored > 0 {
            self.promise_size(self.size + restored, write, now + READ_LAG);
            (self.times.current_from, self.times.touched) = (now, Some(now));
        }
    }
}
