//! All that is behind a group's lock, and how reads get into it.

use std::{collections::BTreeMap, sync::Arc};

use indexmap::IndexMap;
use tokio::time::Instant;

use super::consequences::{Notice, Tally};
use crate::{
    cloud::{CloudError, ErrorKind, GroupHandle, Launches, MAX_GROUP_SIZE, Observation, Reading},
    fleet::{
        Refusal,
        ledger::{Basis, CallId, Ledger},
    },
};

pub struct Books {
    pub ledger: Ledger,
    /// From the latest read.
    pub handle: Arc<dyn GroupHandle>,
    /// Another entry that claims the group.
    pub(super) rival: Option<String>,
    /// `DeleteNodes` calls that are waiting for an answer, with their refusal once there is one.
    pub(super) calls: IndexMap<CallId, Option<Refusal>>,
    pub(super) last_call: CallId,
    pub(super) tally: Tally,
    /// The warnings that the log has had.
    pub(super) warnings: Vec<String>,
    /// The kinds of read that are failing, with their latest errors.
    pub(super) failing: BTreeMap<Read, CloudError>,
    /// What the log is to be told once the lock is free.
    pub(super) notices: Vec<Notice>,
}

/// What is asked about one group, besides the listing of its cloud.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Read {
    Group,
    Launches,
    Operation,
}

impl Read {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Group => "group",
            Self::Launches => "launches",
            Self::Operation => "operation",
        }
    }
}

impl Books {
    pub(super) fn new(ledger: Ledger, handle: Arc<dyn GroupHandle>) -> Self {
        Self {
            ledger,
            handle,
            rival: None,
            calls: IndexMap::new(),
            last_call: 0,
            tally: Tally::default(),
            warnings: Vec::new(),
            failing: BTreeMap::new(),
            notices: Vec::new(),
        }
    }

    pub(super) fn take_reading(&mut self, reading: Reading, began: Instant, now: Instant) -> Basis {
        match reading.and_then(|found| found.map(within_limits).transpose()) {
            Ok(Some(Observation { state, handle })) => {
                self.handle = handle;
                return self.ledger.observe(state, began, now);
            }
            Ok(None) if self.ledger.observe_gone(began, now) => self.notices.push(Notice::Gone),
            Ok(None) => {}
            Err(error) => self.ledger.read_failed(&error, now),
        }
        Basis::unusable(began)
    }

    /// Counts a read if it failed. The log hears of each new cause once.
    pub fn note_read(&mut self, read: Read, error: Option<&CloudError>) {
        let Some(error) = error else {
            self.failing.remove(&read);
            return;
        };
        *self.tally.read_failures.entry(read).or_default() += 1;
        if self.failing.insert(read, error.clone()).is_none_or(|earlier| earlier.code() != error.code()) {
            self.notices.push(Notice::ReadFailed(read, error.clone()));
        }
    }

    /// The launches, if they could be read.
    pub fn checked_launches(&mut self, launches: Result<Launches, CloudError>) -> Option<Launches> {
        self.note_read(Read::Launches, launches.as_ref().err());
        launches.inspect_err(|error| self.ledger.launches_unreadable(error)).ok()
    }

    pub(super) fn denied_launches(&self) -> Option<String> {
        let denial = self.failing.get(&Read::Launches).filter(|error| error.kind == ErrorKind::Denied)?;
        Some(format!("its failed launches cannot be seen or given back: {denial}"))
    }
}

pub fn within_limits(mut observation: Observation) -> Result<Observation, CloudError> {
    let state = &mut observation.state;
    if state.size > MAX_GROUP_SIZE {
        let message = format!("the group's size of {} is above the limit of {MAX_GROUP_SIZE}", state.size);
        return Err(CloudError::refused("GroupTooLarge", &message));
    }
    state.bounds.max = state.bounds.max.min(MAX_GROUP_SIZE);
    state.bounds.min = state.bounds.min.min(state.bounds.max);
    Ok(observation)
}
