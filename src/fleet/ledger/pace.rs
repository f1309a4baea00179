//! When to read or to change the size again, and what has been in the way.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    cloud::{CloudError, Failure, FailureKind},
    fleet::timing::{UNSENT_INCREASE, backoff},
};

/// The next try of something that may keep failing.
#[derive(Debug, Clone, Copy)]
pub struct Retry {
    pub at: Instant,
    failures: u32,
}

impl Retry {
    pub fn at(at: Instant) -> Self {
        Self { at, failures: 0 }
    }

    pub fn back_off(&mut self, now: Instant, retry_after: Option<Duration>) {
        self.at = now + backoff(self.failures).max(retry_after.unwrap_or_default());
        self.failures = self.failures.saturating_add(1);
    }
}

pub struct Pace {
    read: Retry,
    /// The end of the last `Retry-After` that a read was given.
    reads_quiet_until: Instant,
    growth: Retry,
    /// Whether the last write was a delete. Growth and deletes take turns.
    is_growths_turn: bool,
    /// When we last changed the group, or were asked to.
    touched: Option<Instant>,
    /// The code and the words for what last kept growth from going out.
    obstacle: Option<(String, String)>,
    /// A read with launches is under way. It takes two calls, so on a slow cloud a poll would overtake it every time.
    pub is_in_long_read: bool,
    /// Since the last write, a read has taken too long to set a size from.
    pub was_read_too_old: bool,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        let (read, growth) = (Retry::at(now), Retry::at(now));
        Self {
            read,
            reads_quiet_until: now,
            growth,
            is_growths_turn: false,
            touched: None,
            obstacle: None,
            is_in_long_read: false,
            was_read_too_old: false,
        }
    }

    pub fn touch(&mut self, now: Instant) {
        self.touched = Some(now);
    }

    pub fn touched(&self) -> Option<Instant> {
        self.touched
    }

    pub fn reads_are_allowed(&self, now: Instant) -> bool {
        self.reads_quiet_until <= now
    }

    pub fn next_read(&self) -> Instant {
        self.read.at.max(self.reads_quiet_until)
    }

    /// Reads that lead to no write come ever more slowly.
    pub fn read_begun(&mut self, now: Instant) {
        self.read.back_off(now, None);
    }

    pub fn read_failed(&mut self, error: &CloudError, now: Instant) {
        self.note_obstacle(error.code(), error);
        if let Some(wait) = error.retry_after() {
            self.reads_quiet_until = now + wait;
        }
    }

    pub fn write_begun(&mut self, is_delete: bool, now: Instant) {
        (self.read, self.is_growths_turn, self.was_read_too_old) = (Retry::at(now), is_delete, false);
    }

    /// For when there is nothing left to send.
    pub fn rest(&mut self, now: Instant) {
        (self.read, self.is_growths_turn, self.obstacle) = (Retry::at(now), false, None);
        self.was_read_too_old = false;
    }

    pub fn is_growths_turn(&self) -> bool {
        self.is_growths_turn
    }

    pub fn earliest_growth(&self, needs_read: bool) -> Instant {
        if needs_read { self.growth.at.max(self.reads_quiet_until) } else { self.growth.at }
    }

    pub fn growth_accepted(&mut self, now: Instant) {
        (self.growth, self.obstacle) = (Retry::at(now), None);
    }

    pub fn growth_set_back(&mut self, error: &CloudError, now: Instant) {
        self.note_obstacle(error.code(), error);
        self.growth.back_off(now, error.retry_after());
    }

    pub fn note_obstacle(&mut self, code: &str, obstacle: impl ToString) {
        self.obstacle = Some((code.to_owned(), obstacle.to_string()));
    }

    pub fn why_unsent(&self) -> Failure {
        let busy = ("NotSent", "the cloud was slow to answer an earlier call");
        let (code, words) = self.obstacle.as_ref().map_or(busy, |(code, words)| (code, words));
        let message = format!("the increase could not be sent in {} s: {words}", UNSENT_INCREASE.as_secs());
        Failure::new(FailureKind::Other, code, &message)
    }
}
