//! How far to believe a read.
//!
//! A read is *trusted* if it began after our last write ended and shows no sign of trailing it. Only a trusted read
//! changes the size or makes a machine vanish. Any other still brings news of the machines that it does list.

use std::collections::HashSet;

use tokio::time::Instant;

use super::{Event, Ledger, machines::RemovalStage, placeholders::Stage};
use crate::{
    cloud::{CloudError, GroupState, InstanceId, InstanceState},
    fleet::timing::{CLOCK_SKEW, FAILURE_LOOK_BACK, READ_LAG},
};

/// What a read shows, as far as the fate of our writes goes.
pub(super) struct Shown<'a> {
    pub size: u32,
    /// Those of the machines that we are deleting which it does not show as going or gone.
    pub survivors: HashSet<&'a InstanceId>,
    pub began: Instant,
}

impl Ledger {
    /// Takes in a read that began at `began`, and says whether it was trusted.
    pub fn observe(&mut self, mut state: GroupState, began: Instant, now: Instant) -> bool {
        if self.is_gone() && began < self.times.current_from {
            return false;
        }
        self.times.heard = now;
        self.times.gone = None;
        let instances = std::mem::take(&mut state.instances);
        let staying = instances.iter().filter(|instance| instance.state != InstanceState::Deleting);
        let survivors = staying.map(|instance| &instance.id).filter(|id| self.removals.contains_key(*id)).collect();
        let trusted = self.judge(&Shown { size: state.size, survivors, began }, now);

        let mut withdrawn = 0;
        if trusted {
            withdrawn = self.size.saturating_sub(state.size);
            self.size = state.size;
            self.times.current_from = began;
            self.open.iter_mut().for_each(|open| open.withdrawn = open.withdrawn.saturating_add(withdrawn));
            // The cloud has caught up. From here, only a replica that trails it could show an earlier size.
            self.earlier_sizes.iter_mut().for_each(|earlier| earlier.until = earlier.until.min(now + READ_LAG));
        }
        self.cloud = state;
        self.update_machines(instances, trusted, now);
        if trusted {
            self.review_removals(began, now);
        }
        self.reconcile(withdrawn, now);
        self.blame_failed_growth(withdrawn, now);
        self.explain_gap(began, now);
        trusted
    }

    fn judge(&mut self, shown: &Shown<'_>, now: Instant) -> bool {
        // Promises lapse by the time of a read and not by the clock, or an outage would undo them unseen.
        self.earlier_sizes.retain(|earlier| shown.began < earlier.until);
        self.removals.retain(|id, removal| {
            let lapsed = matches!(removal.stage, RemovalStage::Accepted { until: Some(at), .. } if at <= shown.began);
            if lapsed && shown.survivors.contains(id) {
                let cause = "the cloud accepted the delete, but did not carry it out".to_owned();
                self.events.push(Event::DeleteAbandoned { id: id.clone(), cause });
            }
            !lapsed
        });
        if shown.began < self.times.current_from || self.is_writing() {
            return false;
        }
        self.settle_doubt(shown, now);
        let size_lags = shown.size != self.size && (self.unfinished.is_some() || self.could_be_stale(shown.size));
        let list_lags = self.removals.iter().any(|(id, removal)| {
            // A delete that was accepted should show, and one that has just failed should not.
            let has_just_failed = removal.stage == RemovalStage::Queued
                && removal.failed_operations > 0
                && shown.began < removal.since + READ_LAG;
            if shown.survivors.contains(id) { removal.is_accepted() } else { has_just_failed }
        });
        !size_lags && !list_lags
    }

    /// Whether a read could show this size by trailing one of our writes.
    pub(super) fn could_be_stale(&self, size: u32) -> bool {
        self.earlier_sizes.iter().any(|earlier| {
            // Any lower size may be from before we grew, set by someone else unseen. To build on it removes machines.
            let predates_growth = earlier.size < self.size && size < self.size;
            // A cloud may take a delete of several machines off its size one by one.
            let is_part_way_down = self.size < size && size <= earlier.size;
            predates_growth || is_part_way_down
        })
    }

    /// Puts the cloud's reason for not launching on the placeholders that it concerns.
    fn explain_gap(&mut self, began: Instant, now: Instant) {
        if let Some(cause) = self.cloud.cannot_grow.clone() {
            self.fail_placeholders(&cause, now, |it| it.is_awaited() || it.stage == Stage::Unsent);
        }
        if self.cloud.launching > 0 {
            for placeholder in &mut self.placeholders {
                if let Stage::Awaited { launch_by, .. } = &mut placeholder.stage {
                    *launch_by = None;
                }
            }
        } else if let Some(launch) = self.cloud.failed_launch.clone() {
            if launch.id != self.last_failed_launch.0 {
                self.last_failed_launch = (launch.id, self.last_failed_launch.1 + 1);
            }
            let failures = self.last_failed_launch.1;
            self.fail_placeholders(&launch.failure, now, |placeholder| {
                let slack = if placeholder.asked_for { CLOCK_SKEW } else { FAILURE_LOOK_BACK };
                let recent = launch.age <= began.saturating_duration_since(placeholder.since) + slack;
                placeholder.is_awaited() && failures > placeholder.failures_before && recent
            });
        }
    }

    pub fn read_failed(&mut self, error: &CloudError, now: Instant) {
        self.last_error = Some(error.clone());
        if let Some(wait) = error.retry_after() {
            self.times.reads_quiet_until = now + wait;
        }
    }

    /// Takes in a read that found no group, and says whether that is news.
    pub fn observe_gone(&mut self, began: Instant, now: Instant) -> bool {
        if began < self.times.current_from || self.times.gone.is_some() {
            return false;
        }
        self.times.gone = Some(now);
        self.times.current_from = began;
        self.removals.retain(|_, removal| removal.stage != RemovalStage::Queued);
        (self.written_off, self.to_give_back, self.given_back) = (0, None, None);
        self.update_machines(Vec::new(), true, now);
        self.reconcile(0, now);
        true
    }
}
