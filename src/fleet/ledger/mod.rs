//! One group's books: what the cloud last said, plus what we have promised since.
//!
//! The ledger does no I/O and has no clock. [`requests`] enter it, [`reads`] and the ends of [`writes`] and their
//! [`operations`] update it, and from it follow what we [`report`] and what to [`plan`] next.
//!
//! It believes in one `size`: the cloud's, once every accepted write is counted. The part of that size that has no
//! machine is the gap, and each unit of the gap is either an awaited placeholder or written off. So
//!
//! ```text
//! target = size - deletes not yet accepted - written off + placeholders that are not part of the gap
//! ```

mod expiry;
mod machines;
mod operations;
mod placeholders;
mod plan;
mod reads;
mod report;
mod requests;
#[cfg(test)]
mod tests;
mod writes;

use std::time::Duration;

use indexmap::IndexMap;
use tokio::time::Instant;

use self::{
    machines::{Machines, Removal},
    operations::{FailedGrowth, Open},
    placeholders::Placeholder,
    writes::Unfinished,
};
pub use self::{
    placeholders::{PlaceholderIds, placeholder_group},
    plan::{Action, Step, Write},
    report::{Listed, Phase, Standing},
    requests::{CallId, Doomed, NodeKind},
};
use super::Refusal;
use crate::cloud::{CloudError, Failure, GroupState, InstanceId};

/// An `IndexMap`, so that lists and seeded runs come out in the same order every time.
type ById<T> = IndexMap<InstanceId, T>;

pub type WriteId = u64;

pub struct Ledger {
    capacity_hold: Duration,
    /// The last read, less its instances. Its size may be one that we do not believe.
    cloud: GroupState,
    size: u32,
    /// What `size` was before our recent writes, which is what a lagging read would show.
    earlier_sizes: Vec<EarlierSize>,
    machines: Machines,
    removals: ById<Removal>,
    /// Oldest first.
    placeholders: Vec<Placeholder>,
    placeholder_ids: PlaceholderIds,
    /// Part of the gap that nobody waits for any more.
    written_off: u32,
    /// How much of `written_off` we still mean to take off the cloud's size.
    to_give_back: Option<Allowance>,
    /// How far we lowered the size lately, and so may raise it again.
    given_back: Option<Allowance>,
    /// The one write that is on the wire or in doubt.
    unfinished: Option<Unfinished>,
    /// Accepted writes whose operations are still running.
    open: Vec<Open>,
    failed_growth: Option<FailedGrowth>,
    last_write: WriteId,
    /// `DeleteNodes` calls that are waiting for an answer, with their refusal once there is one.
    calls: IndexMap<CallId, Option<Refusal>>,
    last_call: CallId,
    hold: Option<Hold>,
    /// The latest failed launch that a read has shown, and how many different ones there have been.
    last_failed_launch: (String, u64),
    /// How many there had been when we last grew the group.
    failures_before_growth: u64,
    /// What last kept a write from going out, to explain it if it expires.
    last_error: Option<CloudError>,
    times: Times,
    events: Vec<Event>,
}

struct EarlierSize {
    size: u32,
    write: WriteId,
    until: Instant,
}

#[derive(Clone, Copy)]
struct Allowance {
    count: u32,
    until: Instant,
}

impl Allowance {
    fn spend(allowance: Option<Self>, amount: u32) -> Option<Self> {
        allowance.filter(|it| it.count > amount).map(|it| Self { count: it.count - amount, ..it })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Hold {
    pub until: Instant,
    pub cause: Failure,
}

struct Times {
    /// When the cloud last answered a read, believable or not.
    heard: Instant,
    /// A read that began before this is older than the books: than a read that they rest on, or a write.
    current_from: Instant,
    /// When we last changed the group, or were asked to.
    touched: Option<Instant>,
    gone: Option<Instant>,
    /// The end of the last `Retry-After` that a read was given.
    reads_quiet_until: Instant,
    next_read: Retry,
    next_write: Retry,
}

#[derive(Clone, Copy)]
struct Retry {
    at: Instant,
    attempts: u32,
}

impl Retry {
    fn at(at: Instant) -> Self {
        Self { at, attempts: 0 }
    }

    fn back_off(&mut self, now: Instant, retry_after: Option<Duration>) {
        self.at = now + super::timing::backoff(self.attempts).max(retry_after.unwrap_or_default());
        self.attempts = self.attempts.saturating_add(1);
    }
}

/// What the ledger's owner has to act on or tell of.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    Claimed(InstanceId),
    Released(InstanceId),
    LaunchesFailed {
        count: u32,
        failure: Failure,
    },
    /// `is_new` unless it prolongs a hold.
    Held {
        cause: Failure,
        is_new: bool,
    },
    /// A machine that was reported as deleting is running again.
    DeleteAbandoned {
        id: InstanceId,
        cause: String,
    },
    /// A clean-up named a machine that turned out to be alive.
    Spared(InstanceId),
}

impl Ledger {
    /// Empty books, to be filled by a read that began at `began`.
    pub fn new(placeholder_ids: PlaceholderIds, capacity_hold: Duration, began: Instant) -> Self {
        Self {
            capacity_hold,
            cloud: GroupState::default(),
            size: 0,
            earlier_sizes: Vec::new(),
            machines: Machines::default(),
            removals: ById::default(),
            placeholders: Vec::new(),
            placeholder_ids,
            written_off: 0,
            to_give_back: None,
            given_back: None,
            unfinished: None,
            open: Vec::new(),
            failed_growth: None,
            last_write: 0,
            calls: IndexMap::default(),
            last_call: 0,
            hold: None,
            last_failed_launch: (String::new(), 0),
            failures_before_growth: 0,
            last_error: None,
            times: Times {
                heard: began,
                current_from: began,
                touched: None,
                gone: None,
                reads_quiet_until: began,
                next_read: Retry::at(began),
                next_write: Retry::at(began),
            },
            events: Vec::new(),
        }
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Keeps the autoscaler off the group for a while. Says whether that is news.
    pub fn hold(&mut self, cause: &Failure, now: Instant) -> bool {
        if self.capacity_hold.is_zero() {
            return false;
        }
        let was_free = self.hold_at(now).is_none();
        self.hold = Some(Hold { until: now + self.capacity_hold, cause: cause.clone() });
        was_free
    }

    /// Records launches that have just failed. Only a failure of what we were `asked` for starts a hold.
    fn launches_failed(&mut self, count: u32, failure: &Failure, asked: bool, now: Instant) {
        self.events.push(Event::LaunchesFailed { count, failure: failure.clone() });
        if asked {
            self.hold_if_short(failure, now);
        }
    }

    fn hold_if_short(&mut self, cause: &Failure, now: Instant) {
        if cause.is_out_of_resources() && !self.capacity_hold.is_zero() {
            let is_new = self.hold(cause, now);
            self.events.push(Event::Held { cause: cause.clone(), is_new });
        }
    }

    /// Changes the size that we believe in, and distrusts reads that show the old one until `until`.
    fn promise_size(&mut self, size: u32, write: WriteId, until: Instant) {
        if size != self.size {
            self.earlier_sizes.push(EarlierSize { size: self.size, write, until });
            self.size = size;
        }
    }
}

/// Lengths are bounded by the largest group, far below where this would saturate.
fn count<T>(items: impl IntoIterator<Item = T>) -> u32 {
    u32::try_from(items.into_iter().count()).unwrap_or(u32::MAX)
}
