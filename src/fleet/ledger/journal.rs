//! Every write that the cloud may still act on, or that a read may not show yet, and the size that follows from them.

use std::{cmp::Ordering, time::Duration};

use tokio::time::Instant;

use super::{counting::count, pace::Retry};
use crate::{
    cloud::{CloudError, Growth, InstanceId, Order},
    fleet::timing::{FRESH_READ, READ_LAG, RUNNING_DELETE},
};

pub type WriteId = u64;

#[derive(Debug, Clone, PartialEq)]
pub struct Write {
    /// The same for a repeat, which must carry the same request id.
    pub id: WriteId,
    pub action: Action,
    /// It must not leave after this: its read would be too old, or its increase overdue.
    pub send_by: Option<Instant>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Resize { from: u32, to: u32 },
    Create(Order),
    Delete(Vec<InstanceId>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The size already counts `reused` of the `count` machines, which had been written off.
    Grow {
        count: u32,
        reused: u32,
    },
    Delete,
    /// Lowers the size by capacity that never launched, and that the autoscaler no longer waits for.
    GiveBack,
    /// Raises it for machines that a write of ours has left above it.
    Raise,
}

/// Why the size may not be set now, in the words that users are told.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum WhyNot {
    #[error("reads may not yet show what the previous server wrote (see --startup-wait)")]
    Starting { until: Instant },
    #[error("an earlier write could still land, or be missing from a read")]
    MayLand { until: Instant },
    #[error("the cloud's reads do not show our previous write yet")]
    NoTrustedRead,
    #[error("a read of the group took {} s, which makes it too old to set a size from", .0.as_secs())]
    OldRead(Duration),
}

pub struct Journal {
    /// The cloud's size, once every accepted write shows in it.
    size: u32,
    /// A read that began before this is older than one that we have judged, or than our last write.
    current_from: Instant,
    /// From this time, reads show whatever the previous server wrote.
    predecessor_settled: Instant,
    /// The sizes that recent reads have shown, believed or not, since the last that was trusted.
    shown: Vec<(u32, Instant)>,
    attempts: Vec<Attempt>,
    last_id: WriteId,
}

pub struct Attempt {
    pub id: WriteId,
    pub action: Action,
    pub purpose: Purpose,
    pub first_sent: Instant,
    state: State,
    has_operation: bool,
    /// The last request that ended with an unknown outcome. It may land even after a repeat has succeeded.
    unanswered: Option<Unanswered>,
    changes: Vec<SizeChange>,
    /// The sizes that reads had shown as it began, and that we did not believe.
    disbelieved_sizes: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Sending,
    Unknown,
    /// `withdrawn` is how far the size has fallen since, by no doing of ours.
    Running {
        since: Instant,
        withdrawn: u32,
    },
    Ended,
}

struct Unanswered {
    at: Instant,
    error: CloudError,
    repeat: Retry,
}

struct SizeChange {
    from: u32,
    to: u32,
    /// Reads that begin later show it. Not set while an operation may have yet to make it.
    shown_by: Option<Instant>,
}

impl Attempt {
    /// For an attempt whose outcome is unknown: the error, and the time from which a read settles it.
    pub fn unknown_outcome(&self) -> Option<(&CloudError, Instant)> {
        self.unanswered
            .as_ref()
            .filter(|_| self.state == State::Unknown)
            .map(|unanswered| (&unanswered.error, unanswered.at + READ_LAG))
    }

    pub fn next_repeat(&self) -> Option<Instant> {
        self.unanswered.as_ref().map(|unanswered| unanswered.repeat.at)
    }

    fn lands_by(&self) -> Option<Instant> {
        self.unanswered.as_ref().map(|unanswered| unanswered.at + READ_LAG)
    }

    /// A delete's operation can change the size as it ends, and not even a condition on a size notices that.
    fn may_end_by(&self) -> Option<Instant> {
        let State::Running { since, .. } = self.state else { return None };
        (self.purpose == Purpose::Delete).then_some(since + RUNNING_DELETE)
    }

    fn is_resize(&self) -> bool {
        matches!(self.action, Action::Resize { .. })
    }
}

impl Journal {
    pub fn new(now: Instant) -> Self {
        Self {
            size: 0,
            current_from: now,
            predecessor_settled: now,
            shown: Vec::new(),
            attempts: Vec::new(),
            last_id: 0,
        }
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    pub fn follow_predecessor(&mut self, settled: Instant) {
        self.predecessor_settled = self.predecessor_settled.max(settled);
    }

    pub fn predecessor_settled(&self) -> Instant {
        self.predecessor_settled
    }

    pub fn is_empty(&self) -> bool {
        self.attempts.is_empty()
    }

    pub fn get(&self, id: WriteId) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| attempt.id == id)
    }

    pub fn sending(&self) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| attempt.state == State::Sending)
    }

    pub fn is_sending(&self) -> bool {
        self.sending().is_some()
    }

    pub fn with_unknown_outcome(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| attempt.state == State::Unknown)
    }

    pub fn running(&self) -> u32 {
        count(self.attempts.iter().filter(|attempt| matches!(attempt.state, State::Running { .. })))
    }

    /// Whether a delete of ours may still land, or be missing from a read.
    pub fn has_unsettled_delete(&self, now: Instant) -> bool {
        self.attempts.iter().filter(|attempt| attempt.purpose == Purpose::Delete).any(|attempt| {
            let shown_by = attempt.changes.iter().map(|change| change.shown_by);
            shown_by.chain([attempt.lands_by(), attempt.may_end_by()]).any(|at| at > Some(now))
        })
    }

    /// A size that lands after a delete would launch a machine in its place.
    pub fn resizes_land_by(&self) -> Option<Instant> {
        self.attempts.iter().filter(|attempt| attempt.is_resize()).filter_map(Attempt::lands_by).max()
    }

    /// The one check of whether a size may be set now. `read_began` is of a trusted read that has just ended, and
    /// `repeats` names the write that this one would repeat. Gives the time by which the write must have left.
    pub fn may_set_size(
        &self,
        growth: Growth,
        rests_on_list: bool,
        read_began: Option<Instant>,
        repeats: Option<WriteId>,
        now: Instant,
    ) -> Result<Option<Instant>, WhyNot> {
        // The cloud itself refuses a conditional write if any size was set after its read.
        let is_conditional = growth == Growth::Conditional;
        let lands_by = |attempt: &Attempt| match attempt.state {
            State::Ended if is_conditional && attempt.is_resize() => None,
            _ => attempt.lands_by().max(attempt.may_end_by()),
        };
        let landed = self.attempts.iter().filter(|attempt| Some(attempt.id) != repeats).filter_map(lands_by).max();
        let landed = landed.max(self.misleading_until().filter(|_| !is_conditional));
        // The condition vouches for the size that was read, but not for the list of machines.
        let started = (!is_conditional || rests_on_list).then_some(self.predecessor_settled);
        if let Some(until) = started.filter(|until| now < *until) {
            return Err(WhyNot::Starting { until });
        }
        if let Some(until) = landed.filter(|until| now < *until) {
            return Err(WhyNot::MayLand { until });
        }
        let began = read_began.filter(|began| Some(*began) >= landed.max(started)).ok_or(WhyNot::NoTrustedRead)?;
        match began + FRESH_READ {
            _ if is_conditional => Ok(None),
            send_by if now <= send_by => Ok(Some(send_by)),
            _ => Err(WhyNot::OldRead(now - began)),
        }
    }

    /// Until when a stale read could pass for a current one. Say that we grew from 5 to 7, and expect a delete's
    /// operation to bring that back to 5. It may take off fewer, yet a read from before the growth shows just that 5.
    fn misleading_until(&self) -> Option<Instant> {
        let lowered = |attempt: &Attempt| attempt.has_operation && attempt.changes.iter().any(|it| it.to < it.from);
        let undone = self.changes().filter(|change| change.from < change.to && self.size <= change.from);
        undone.filter_map(|change| change.shown_by).max().filter(|_| self.attempts.iter().any(lowered))
    }

    /// Whether a write has ended, or a read that we have judged has begun, since a read began.
    pub fn is_superseded(&self, began: Instant) -> bool {
        began < self.current_from
    }

    /// Whether a read may or may not show our last write.
    pub fn has_overtaken(&self, began: Instant) -> bool {
        self.is_superseded(began) || self.is_sending()
    }

    /// Whether a read could show this size because it lags behind one of our accepted writes. It need not be the
    /// size that we changed from: someone else may have set another just before, and a cloud may go down in steps.
    pub fn could_be_stale(&self, shown: u32) -> bool {
        self.changes().any(|change| match shown.cmp(&self.size) {
            // Also after a delete: if someone else has lowered the size, there is no telling if ours is in it yet.
            Ordering::Less => true,
            Ordering::Greater => change.from > change.to.min(self.size),
            Ordering::Equal => false,
        })
    }

    /// Whether a read that shows this size may be from before a write of ours.
    pub fn may_be_missed_by(&self, shown: u32) -> bool {
        if shown != self.size {
            return self.with_unknown_outcome().next().is_some() || self.could_be_stale(shown);
        }
        // Reads showed this same size before our write, when we did not believe them. So this one may be as old.
        self.attempts.iter().any(|attempt| attempt.disbelieved_sizes.contains(&shown) && !attempt.changes.is_empty())
    }

    pub fn note_shown(&mut self, size: u32, now: Instant) {
        self.shown.retain(|(other, at)| *other != size && now < *at + READ_LAG);
        self.shown.push((size, now));
    }

    /// Promises lapse by the time of a read and not by the clock, or an outage would undo them unseen.
    pub fn forget_before(&mut self, began: Instant) {
        self.attempts.retain_mut(|attempt| {
            attempt.changes.retain(|change| change.shown_by.is_none_or(|by| began < by));
            attempt.state != State::Ended || !attempt.changes.is_empty() || attempt.lands_by() > Some(began)
        });
    }

    /// Takes a trusted read's size for the truth.
    pub fn adopt(&mut self, size: u32, now: Instant) {
        let fall = self.size.saturating_sub(size);
        self.size = size;
        self.shown.retain(|(other, _)| *other == size);
        for attempt in &mut self.attempts {
            if let State::Running { withdrawn, .. } = &mut attempt.state {
                *withdrawn = withdrawn.saturating_add(fall);
            }
            // The cloud has caught up. From here, only a lagging replica could show an earlier size.
            attempt.changes.iter_mut().for_each(|change| _ = change.shown_by.get_or_insert(now + READ_LAG));
        }
    }

    pub fn begin(&mut self, purpose: Purpose, action: Action, now: Instant) -> WriteId {
        self.last_id += 1;
        let (id, state) = (self.last_id, State::Sending);
        self.attempts.push(Attempt {
            id,
            action,
            purpose,
            first_sent: now,
            state,
            has_operation: false,
            unanswered: None,
            changes: Vec::new(),
            disbelieved_sizes: self.shown.iter().map(|(size, _)| *size).filter(|size| *size != self.size).collect(),
        });
        id
    }

    pub fn repeat(&mut self, id: WriteId) {
        self.edit(id, |attempt| attempt.state = State::Sending);
    }

    /// Notes that a request did not succeed, and says whether the write's outcome is unknown. The answer to a
    /// repeat says nothing of the request before it.
    pub fn not_accepted(&mut self, id: WriteId, error: &CloudError, may_land: bool, now: Instant) -> bool {
        self.current_from = now;
        let is_unknown = self.edit(id, |attempt| {
            if may_land {
                let repeat = attempt.unanswered.as_ref().map_or(Retry::at(now), |unanswered| unanswered.repeat);
                attempt.unanswered = Some(Unanswered { at: now, error: error.clone(), repeat });
            }
            attempt.unanswered.iter_mut().for_each(|unanswered| unanswered.repeat.back_off(now, error.retry_after()));
            attempt.state = if attempt.unanswered.is_some() { State::Unknown } else { State::Ended };
            attempt.unanswered.is_some()
        });
        is_unknown == Some(true)
    }

    pub fn accepted(&mut self, id: WriteId, is_followed: bool, now: Instant) {
        self.current_from = now;
        let state = if is_followed { State::Running { since: now, withdrawn: 0 } } else { State::Ended };
        self.edit(id, |attempt| (attempt.state, attempt.has_operation) = (state, is_followed));
    }

    /// Ends a write whose outcome was unknown, once a read has shown whether it landed.
    pub fn settled(&mut self, id: WriteId) {
        self.edit(id, |attempt| attempt.state = State::Ended);
    }

    /// For a write whose unanswered requests can no longer have any effect.
    pub fn forget_unanswered(&mut self, id: WriteId) {
        self.edit(id, |attempt| attempt.unanswered = None);
    }

    /// Ends an operation, and gives how far the size fell while it ran.
    pub fn operation_ended(&mut self, id: WriteId, now: Instant) -> Option<u32> {
        self.edit(id, |attempt| {
            let State::Running { withdrawn, .. } = attempt.state else { return None };
            attempt.state = State::Ended;
            attempt.changes.iter_mut().for_each(|change| _ = change.shown_by.get_or_insert(now + READ_LAG));
            Some(withdrawn)
        })?
    }

    /// Changes the size that we believe in, and distrusts reads that show the old one for a while.
    pub fn promise(&mut self, id: WriteId, to: u32, now: Instant) {
        let from = std::mem::replace(&mut self.size, to);
        self.edit(id, |attempt| {
            // Some clouds raise the size only as the operation runs.
            let is_pending = from < to && matches!(attempt.state, State::Running { .. });
            let shown_by = (!is_pending).then_some(now + READ_LAG);
            // Even the same size is a change if someone else had just set another.
            if from != to || attempt.is_resize() {
                attempt.changes.push(SizeChange { from, to, shown_by });
            }
        });
    }

    /// Drops what we had promised of the size, for a read that has proved it wrong.
    pub fn retract_promises(&mut self, size: u32) {
        self.size = size;
        self.attempts.iter_mut().for_each(|attempt| attempt.changes.clear());
    }

    /// Takes deleted machines off the size. If there are more than we thought it counted, it was at least as many.
    pub fn promise_fewer(&mut self, id: WriteId, deleted: u32, now: Instant) {
        self.size = self.size.max(deleted);
        self.promise(id, self.size - deleted, now);
    }

    /// Makes reads that began before this time count for nothing.
    pub fn supersede_reads(&mut self, time: Instant) {
        self.current_from = self.current_from.max(time);
    }

    fn changes(&self) -> impl Iterator<Item = &SizeChange> {
        self.attempts.iter().flat_map(|attempt| &attempt.changes)
    }

    fn edit<T>(&mut self, id: WriteId, change: impl FnOnce(&mut Attempt) -> T) -> Option<T> {
        self.attempts.iter_mut().find(|attempt| attempt.id == id).map(change)
    }
}
