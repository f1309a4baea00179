//! When to read or to grow again, and what has been in the way.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    cloud::{CloudError, Failure, FailureKind},
    fleet::timing::Retry,
};

#[derive(Default)]
pub struct Pace {
    /// Reads that lead to no write come ever more slowly.
    pub read: Retry,
    /// The end of the last `Retry-After` that a read was given.
    pub reads_quiet_until: Option<Instant>,
    /// A read of two calls is under way. On a slow cloud, a poll would overtake it every time.
    pub is_in_long_read: bool,
    pub growth: Retry,
    pub growth_needs_read: bool,
    /// Whether the last write was a delete. Growth and deletes take turns.
    pub is_growths_turn: bool,
    /// When we last changed the group, or were asked to.
    pub touched: Option<Instant>,
    /// The code and the words for what last kept growth from going out.
    pub obstacle: Option<(String, String)>,
}

impl Pace {
    pub fn next_read(&self, now: Instant) -> Instant {
        self.read.due(now).max(self.reads_quiet_until.unwrap_or(now))
    }

    pub fn read_failed(&mut self, error: &CloudError, now: Instant) {
        self.note_obstacle(error.code(), error);
        self.reads_quiet_until = error.retry_after().map(|wait| now + wait).or(self.reads_quiet_until);
    }

    /// How soon an increase could go out, as far as the cloud's rate limits go.
    pub fn earliest_growth(&self, now: Instant) -> Instant {
        self.growth.due(now).max(self.reads_quiet_until.filter(|_| self.growth_needs_read).unwrap_or(now))
    }

    pub fn growth_set_back(&mut self, error: &CloudError, now: Instant) {
        self.note_obstacle(error.code(), error);
        self.growth.back_off(now, error.retry_after());
    }

    pub fn note_obstacle(&mut self, code: &str, obstacle: impl ToString) {
        self.obstacle = Some((code.to_owned(), obstacle.to_string()));
    }

    pub fn why_unsent(&self, patience: Duration) -> Failure {
        let busy = ("NotSent", "the cloud was slow to answer an earlier call");
        let (code, words) = self.obstacle.as_ref().map_or(busy, |(code, words)| (code, words));
        let message = format!("the increase could not be sent, or got no answer, in {} s: {words}", patience.as_secs());
        Failure::new(FailureKind::Other, code, &message)
    }
}
