//! The pause in a group's growth after it has run out of stock or quota.

use std::time::Duration;

use tokio::time::Instant;

use crate::cloud::Failure;

#[derive(Debug, Clone, PartialEq)]
pub struct Hold {
    pub until: Instant,
    pub cause: Failure,
}

pub struct Holds {
    length: Duration,
    latest: Option<Hold>,
}

impl Holds {
    pub fn new(length: Duration) -> Self {
        Self { length, latest: None }
    }

    /// Says whether the group was free until now, or gives `None` if holds are turned off.
    pub fn begin(&mut self, cause: &Failure, now: Instant) -> Option<bool> {
        if self.length.is_zero() {
            return None;
        }
        let was_free = self.at(now).is_none();
        self.latest = Some(Hold { until: now + self.length, cause: cause.clone() });
        Some(was_free)
    }

    pub fn at(&self, now: Instant) -> Option<&Hold> {
        self.latest.as_ref().filter(|hold| now < hold.until)
    }
}
