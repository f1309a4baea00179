//! The machines that we were told to remove, each from the request until reads show it gone.

use std::collections::HashSet;

use tokio::time::Instant;

use super::{
    CallId, Event, NodeKind, RequesterId, WriteId,
    counting::{count, take_one},
    machines::{ById, Machines},
    pace::Retry,
};
use crate::{
    cloud::{CloudError, ErrorKind, InstanceId},
    fleet::{
        Refusal,
        timing::{READ_LAG, UNSENT_DELETE, backoff},
    },
};

/// How many of a machine's delete operations may fail or be cut short before we give up on it.
const MOST_FAILED_OPERATIONS: u32 = 3;

pub struct Deletes {
    all: ById<Removal>,
    /// For what holds up every delete, such as a rate limit.
    retry: Retry,
    obstacle: Option<CloudError>,
    /// When the cloud last accepted one.
    progress: Instant,
}

struct Removal {
    stage: Stage,
    /// The autoscaler's reason for the delete. Until it is sent, it is dropped if that reason turns out to be untrue.
    kind: NodeKind,
    /// The calls that named it and are waiting for their answer.
    waiting: Vec<(CallId, RequesterId)>,
    /// Those whose call has been answered OK.
    promised_to: Vec<RequesterId>,
    /// An autoscaler that had named it has gone.
    is_orphaned: bool,
    /// When it was asked for, or last put back in the queue by a failed operation.
    since: Instant,
    /// It waits until a read that began after `since` has listed the machine.
    needs_read: bool,
    retry: Retry,
    /// When the cloud first put it off.
    put_off: Option<Instant>,
    /// Halved whenever a batch with it fails, which soon leaves the machine at fault by itself.
    largest_batch: usize,
    failed_operations: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Queued,
    /// In a write that is being sent, or whose outcome is unknown.
    Sent(WriteId),
    /// Whatever reads say, the machine is deleting until `until`, which is not set while the write's operation runs.
    /// It `lingers` if the cloud's size turns out to count it for as long.
    Accepted {
        write: WriteId,
        at: Instant,
        until: Option<Instant>,
        lingers: bool,
    },
}

impl Removal {
    fn is_pending(&self) -> bool {
        !matches!(self.stage, Stage::Accepted { .. })
    }

    fn lingers(&self) -> bool {
        matches!(self.stage, Stage::Accepted { lingers: true, .. })
    }

    fn is_awaited_by(&self, call: CallId) -> bool {
        self.waiting.iter().any(|(waiting, _)| *waiting == call)
    }

    /// An autoscaler untaints every node of a call that failed, and all nodes when it starts, so pods may come back.
    fn is_withdrawn(&self) -> bool {
        self.waiting.is_empty() && self.promised_to.is_empty()
    }
}

impl Deletes {
    pub fn new(now: Instant) -> Self {
        Self { all: ById::default(), retry: Retry::at(now), obstacle: None, progress: now }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn contains(&self, id: &InstanceId) -> bool {
        self.all.contains_key(id)
    }

    pub fn is_accepted(&self, id: &InstanceId) -> bool {
        self.all.get(id).is_some_and(|removal| !removal.is_pending())
    }

    /// Whether the machine was named as a fake node: one that the autoscaler built from our list, and does not drain.
    pub fn is_clean_up(&self, id: &InstanceId) -> bool {
        self.all.get(id).is_some_and(|removal| removal.kind != NodeKind::Real)
    }

    /// Those that the cloud has yet to accept.
    pub fn pending(&self) -> u32 {
        count(self.all.values().filter(|removal| removal.is_pending()))
    }

    /// Those that the cloud's size still counts.
    pub fn counted(&self) -> u32 {
        count(self.all.values().filter(|removal| removal.is_pending() || removal.lingers()))
    }

    pub fn quiet_until(&self) -> Instant {
        self.retry.at
    }

    /// Enters a delete, or adds the call to those that want it.
    pub fn ask(&mut self, id: &InstanceId, kind: NodeKind, call: (CallId, RequesterId), now: Instant) {
        let removal = self.all.entry(id.clone()).or_insert_with(|| Removal {
            stage: Stage::Queued,
            kind,
            waiting: Vec::new(),
            promised_to: Vec::new(),
            is_orphaned: false,
            since: now,
            needs_read: kind == NodeKind::CreateError,
            retry: Retry::at(now),
            put_off: None,
            largest_batch: usize::MAX,
            failed_operations: 0,
        });
        removal.kind = if removal.is_withdrawn() { kind } else { removal.kind.min(kind) };
        removal.is_orphaned = false;
        if !removal.waiting.contains(&call) {
            removal.waiting.push(call);
        }
    }

    pub fn keeps_waiting(&self, call: CallId) -> bool {
        self.all.values().any(|removal| removal.is_pending() && removal.is_awaited_by(call))
    }

    /// From here on, the call's deletes go ahead whatever becomes of the others.
    pub fn promise(&mut self, call: CallId) {
        for removal in self.all.values_mut() {
            for (_, requester) in removal.waiting.extract_if(.., |(waiting, _)| *waiting == call) {
                removal.promised_to.retain(|other| *other != requester);
                removal.promised_to.push(requester);
            }
        }
    }

    pub fn void(&mut self, requester: RequesterId) {
        for removal in self.all.values_mut().filter(|removal| !removal.is_withdrawn()) {
            removal.waiting.retain(|(_, other)| *other != requester);
            removal.promised_to.retain(|other| *other != requester);
            removal.is_orphaned = removal.is_withdrawn();
        }
    }

    /// Whether a write holds a delete that only an autoscaler which has gone wanted.
    pub fn has_orphan_in(&self, write: WriteId) -> bool {
        self.all.values().any(|removal| removal.stage == Stage::Sent(write) && removal.is_orphaned)
    }

    /// Whether any waits for a read that has not begun yet.
    pub fn needs_read(&self) -> bool {
        self.all.values().any(|removal| removal.stage == Stage::Queued && removal.needs_read)
    }

    /// The next batch of at most `most`, or else when there may be one. A machine that was put off goes behind those
    /// that have waited longer.
    pub fn next_batch(
        &self,
        most: usize,
        machines: &Machines,
        now: Instant,
    ) -> Result<Vec<InstanceId>, Option<Instant>> {
        let mut ready: Vec<_> = (self.all.iter())
            .filter(|(id, removal)| removal.stage == Stage::Queued && !removal.needs_read && machines.is_staying(id))
            .collect();
        ready.sort_by_key(|(_, removal)| removal.retry.at);
        let (_, first) = ready.first().ok_or(None)?;
        let due = first.retry.at.max(self.retry.at);
        if now < due {
            return Err(Some(due));
        }
        let alike = ready.iter().filter(|(_, it)| it.retry.at <= now && it.largest_batch == first.largest_batch);
        Ok(alike.take(most.min(first.largest_batch).max(1)).map(|(id, _)| (*id).clone()).collect())
    }

    pub fn send(&mut self, ids: &[InstanceId], write: WriteId) {
        for id in ids {
            self.all.entry(id.clone()).and_modify(|removal| removal.stage = Stage::Sent(write));
        }
    }

    /// The machines of a write whose delete is neither accepted nor back in the queue.
    pub fn sent_in(&self, write: WriteId) -> Vec<InstanceId> {
        self.all.iter().filter(|(_, removal)| removal.stage == Stage::Sent(write)).map(|(id, _)| id.clone()).collect()
    }

    /// Whether a write may go out again just as it was.
    pub fn may_repeat(&self, ids: &[InstanceId]) -> bool {
        ids.iter().all(|id| self.all.get(id).is_some_and(|removal| !removal.is_withdrawn()))
    }

    pub fn accept(&mut self, id: &InstanceId, write: WriteId, is_followed: bool, now: Instant) {
        let stage = Stage::Accepted { write, at: now, until: (!is_followed).then_some(now + READ_LAG), lingers: false };
        self.all.entry(id.clone()).and_modify(|removal| removal.stage = stage);
        (self.retry, self.obstacle, self.progress) = (Retry::at(now), None, now);
    }

    /// Takes in that the cloud did not delete these machines, for a reason that may lie with any one of them.
    pub fn not_deleted(
        &mut self,
        ids: &[InstanceId],
        write: WriteId,
        error: &CloudError,
        now: Instant,
        events: &mut Vec<Event>,
    ) {
        let is_throttled = matches!(error.kind, ErrorKind::Throttled { .. });
        let may_pass = matches!(error.kind, ErrorKind::NotApplied | ErrorKind::Unknown);
        self.obstacle = Some(error.clone());
        if is_throttled && self.retry.at <= now {
            self.retry.back_off(now, error.retry_after());
        } else if may_pass {
            self.retry.at = self.retry.at.max(now + backoff(0));
        }
        for id in ids {
            let Some(removal) = self.all.get_mut(id) else { continue };
            removal.stage = Stage::Queued;
            if is_throttled {
                continue;
            }
            if may_pass {
                removal.retry.back_off(now, None);
            }
            if ids.len() > 1 {
                removal.largest_batch = ids.len().div_ceil(2);
            } else if error.kind == ErrorKind::NotFound {
                self.accept(id, write, false, now);
            } else if !may_pass {
                self.give_up(id, error, &error.to_string(), events);
            } else if *removal.put_off.get_or_insert(now) + UNSENT_DELETE <= now {
                self.give_up(id, error, &unsent(error), events);
            }
        }
    }

    /// Ends a write's operation, with its cause if it failed. Gives how far the size has risen and fallen with that.
    pub fn operation_ended(
        &mut self,
        ended: WriteId,
        failure: Option<&str>,
        machines: &Machines,
        now: Instant,
        events: &mut Vec<Event>,
    ) -> (u32, u32) {
        let (mut risen, mut fallen) = (0, 0);
        self.all.retain(|id, removal| {
            let Stage::Accepted { write, at, until: None, lingers } = removal.stage else { return true };
            if write != ended {
                return true;
            }
            let Some(cause) = failure.filter(|_| machines.get(id).is_some()) else {
                fallen += u32::from(lingers);
                removal.stage = Stage::Accepted { write, at, until: Some(now + READ_LAG), lingers: false };
                return true;
            };
            risen += u32::from(!lingers);
            removal.failed_operations += 1;
            (removal.stage, removal.since, removal.needs_read) = (Stage::Queued, now, true);
            let has_tries_left = removal.failed_operations < MOST_FAILED_OPERATIONS;
            if !has_tries_left {
                events.push(Event::DeleteAbandoned { id: id.clone(), cause: cause.to_owned() });
            }
            has_tries_left
        });
        (risen, fallen)
    }

    /// For an operation that can no longer be followed: from here, reads alone tell what became of its machines.
    pub fn operation_lost(&mut self, lost: WriteId, now: Instant) {
        for removal in self.all.values_mut() {
            if let Stage::Accepted { write, until, .. } = &mut removal.stage
                && *write == lost
            {
                until.get_or_insert(now + READ_LAG);
            }
        }
    }

    /// Forgets the deletes that a read which began at `began` must show. `survivors` are those that it lists as
    /// staying. The others may still be on their way out, so `machines` goes on watching them.
    pub fn forget_before(&mut self, began: Instant, survivors: &HashSet<InstanceId>, machines: &mut Machines) {
        self.all.retain(|id, removal| {
            let has_lapsed = matches!(removal.stage, Stage::Accepted { until: Some(until), .. } if until <= began);
            if has_lapsed {
                machines.expect_gone(id, began);
            }
            removal.needs_read &= began < removal.since || !survivors.contains(id);
            !has_lapsed || (removal.lingers() && !survivors.contains(id))
        });
    }

    /// Whether a list may be stale: it has a machine that was just deleted, or lacks one whose delete just failed.
    pub fn may_be_missed_by(&self, began: Instant, survivors: &HashSet<InstanceId>) -> bool {
        self.all.iter().any(|(id, removal)| match removal.stage {
            Stage::Accepted { at, .. } => began < at + READ_LAG && survivors.contains(id),
            Stage::Queued => {
                removal.failed_operations > 0 && began < removal.since + READ_LAG && !survivors.contains(id)
            }
            Stage::Sent(_) => false,
        })
    }

    /// Explains a size that is higher than we thought by deletes that are still running.
    pub fn mark_lingering(&mut self, mut how_many: u32, machines: &Machines) {
        for (id, removal) in &mut self.all {
            if let Stage::Accepted { until: None, lingers: lingers @ false, .. } = &mut removal.stage {
                *lingers = machines.get(id).is_some() && take_one(&mut how_many);
            }
        }
    }

    /// Explains a size that has fallen by such deletes having ended. Gives how many did.
    pub fn end_lingering(&mut self, how_many: u32, machines: &Machines) -> u32 {
        let mut left = how_many;
        for (id, removal) in &mut self.all {
            if let Stage::Accepted { until, lingers: lingers @ true, .. } = &mut removal.stage {
                *lingers = !take_one(&mut left) && (until.is_none() || machines.get(id).is_some());
            }
        }
        how_many - left
    }

    /// Drops the queued deletes of machines that are going anyway, as a trusted read has shown.
    pub fn drop_needless(&mut self, machines: &mut Machines, now: Instant) {
        let is_needless =
            |id: &InstanceId, removal: &mut Removal| removal.stage == Stage::Queued && !machines.is_staying(id);
        let needless: Vec<_> = self.all.extract_if(.., is_needless).collect();
        needless.iter().for_each(|(id, _)| machines.expect_gone(id, now + READ_LAG));
    }

    /// Drops the queued clean-ups of machines that have turned out to be alive. Says whether there were any.
    pub fn cancel_clean_ups_of_live_machines(
        &mut self,
        machines: &Machines,
        now: Instant,
        events: &mut Vec<Event>,
    ) -> bool {
        let is_alive = |id: &InstanceId, removal: &mut Removal| {
            removal.stage == Stage::Queued && machines.get(id).is_some_and(|(_, it)| it.is_spared_as(removal.kind, now))
        };
        let before = events.len();
        events.extend(self.all.extract_if(.., is_alive).map(|(id, _)| Event::Spared(id)));
        events.len() > before
    }

    /// Gives up on what has waited too long with no delete accepted, or would have to. Says whether anything had.
    /// A wait until `may_begin` does not count.
    pub fn expire(&mut self, may_begin: Option<Instant>, now: Instant, events: &mut Vec<Event>) -> bool {
        let (earliest, progress) = (self.retry.at.max(now), may_begin.into_iter().fold(self.progress, Instant::max));
        let is_overdue = |removal: &Removal| {
            removal.stage == Stage::Queued && removal.since.max(progress) + UNSENT_DELETE <= earliest
        };
        let overdue: Vec<_> = self.all.iter().filter(|(_, it)| is_overdue(it)).map(|(id, _)| id.clone()).collect();
        if overdue.is_empty() {
            return false;
        }
        let unread = || CloudError::refused("NotSent", "no read of the group has listed the machine since");
        let error = self.obstacle.clone().unwrap_or_else(unread);
        overdue.iter().for_each(|id| self.give_up(id, &error, &unsent(&error), events));
        true
    }

    /// For a group that is gone. A write that is `being_sent` will have its own answer.
    pub fn give_up_all(&mut self, being_sent: Option<WriteId>, events: &mut Vec<Event>) {
        let error = CloudError::refused("GroupGone", &Refusal::Gone.to_string());
        let is_left = |removal: &Removal| removal.is_pending() && Some(removal.stage) != being_sent.map(Stage::Sent);
        for id in self.all.iter().filter(|(_, it)| is_left(it)).map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.give_up(&id, &error, error.message(), events);
        }
    }

    /// Refuses the calls that still wait for a delete, and reports it if one was already answered OK.
    fn give_up(&mut self, id: &InstanceId, error: &CloudError, cause: &str, events: &mut Vec<Event>) {
        let Some(removal) = self.all.shift_remove(id) else { return };
        if !removal.promised_to.is_empty() {
            events.push(Event::DeleteAbandoned { id: id.clone(), cause: cause.to_owned() });
        }
        for (call, _) in removal.waiting {
            events.push(Event::CallRefused { call, refusal: Refusal::Cloud { id: id.clone(), error: error.clone() } });
            self.all.values_mut().for_each(|other| other.waiting.retain(|(waiting, _)| *waiting != call));
        }
    }

    /// Drops the queued deletes that nobody wants any more. Gives those whose autoscaler has gone.
    pub fn drop_withdrawn(&mut self) -> Vec<InstanceId> {
        let dropped = self.all.extract_if(.., |_, removal| removal.stage == Stage::Queued && removal.is_withdrawn());
        dropped.filter(|(_, removal)| removal.is_orphaned).map(|(id, _)| id).collect()
    }
}

fn unsent(error: &CloudError) -> String {
    format!("the delete could not be sent in {} s: {error}", UNSENT_DELETE.as_secs())
}
