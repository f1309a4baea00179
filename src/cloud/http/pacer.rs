//! Keeps calls inside a cloud's rate limits.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::cloud::error::{CloudError, ErrorKind};

/// A call waits this long for its turn. Beyond that it fails unsent, so that nothing goes out long after it was meant.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// How long to stay away after being throttled with no word on how long.
const DEFAULT_QUIET: Duration = Duration::from_secs(1);

/// One of a cloud's token buckets. Unlike a general rate limiter, it can tell what it holds without taking any.
pub struct Pacer {
    burst: u32,
    /// The time that one token takes to come back.
    refill: Duration,
    full_at: Mutex<Instant>,
    /// Makes waiting calls take their turns in order.
    queue: tokio::sync::Mutex<()>,
    quiet_until: Mutex<Instant>,
}

impl Pacer {
    pub fn new(burst: u32, per_minute: u32) -> Self {
        let now = Instant::now();
        Self {
            burst: burst.max(1),
            refill: Duration::from_mins(1) / per_minute.max(1),
            full_at: Mutex::new(now),
            queue: tokio::sync::Mutex::default(),
            quiet_until: Mutex::new(now),
        }
    }

    /// Waits for a token, or says how long to stay away.
    pub(super) async fn admit(&self) -> Result<(), CloudError> {
        let deadline = Instant::now() + LONGEST_WAIT;
        let _turn = self.queue.lock().await;
        while let Some(wait) = self.take_token() {
            if Instant::now() + wait > deadline {
                let message = format!("the cloud's rate limit allows no call for {:.0} s", wait.as_secs_f64().ceil());
                return Err(CloudError::new(ErrorKind::Throttled { retry_after: Some(wait) }, "RateLimited", &message));
            }
            sleep(wait).await;
        }
        Ok(())
    }

    /// For how long the cloud has asked not to get calls from any of these buckets.
    pub fn quiet(buckets: &[&Self]) -> Duration {
        let now = Instant::now();
        buckets.iter().map(|bucket| bucket.quiet_until.lock().saturating_duration_since(now)).max().unwrap_or_default()
    }

    /// Takes a token, or gives the time until one may be had.
    fn take_token(&self) -> Option<Duration> {
        let quiet = Self::quiet(&[self]);
        if !quiet.is_zero() {
            return Some(quiet);
        }
        let mut full_at = self.full_at.lock();
        let wait = self.time_until_it_holds(1, *full_at);
        if !wait.is_zero() {
            return Some(wait);
        }
        *full_at = (*full_at).max(Instant::now()) + self.refill;
        None
    }

    /// Whether a call that can be left for later should be: the bucket holds less than `tokens`, or the call would
    /// wait. A `Retry-After` too long to wait for does not count, so that the call fails and is reported.
    pub fn is_short_of(&self, tokens: u32) -> bool {
        match Self::quiet(&[self]) {
            Duration::ZERO => !self.time_until_it_holds(tokens, *self.full_at.lock()).is_zero(),
            quiet => quiet <= LONGEST_WAIT,
        }
    }

    fn time_until_it_holds(&self, tokens: u32, full_at: Instant) -> Duration {
        full_at.saturating_duration_since(Instant::now() + self.refill * self.burst.saturating_sub(tokens))
    }

    pub fn throttled(&self, retry_after: Option<Duration>) {
        let mut quiet_until = self.quiet_until.lock();
        *quiet_until = (*quiet_until).max(Instant::now() + retry_after.unwrap_or(DEFAULT_QUIET));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn calls_beyond_the_burst_wait_for_the_refill() {
        let (pacer, start) = (Pacer::new(3, 60), Instant::now());
        for _ in 0..5 {
            pacer.admit().await.unwrap();
        }
        assert_eq!(start.elapsed().as_secs(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn asking_what_a_bucket_holds_takes_nothing_from_it() {
        let pacer = Pacer::new(3, 60);
        pacer.admit().await.unwrap();
        assert_eq!([2, 2, 3, 99].map(|tokens| pacer.is_short_of(tokens)), [false, false, true, true]);
        sleep(Duration::from_secs(1)).await;
        assert!(!pacer.is_short_of(99));
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_retry_after_fails_calls_unsent_until_it_is_over() {
        let pacer = Pacer::new(3, 60);
        pacer.throttled(Some(Duration::from_mins(20)));
        sleep(Duration::from_mins(5)).await;
        assert_eq!(pacer.admit().await.unwrap_err().retry_after(), Some(Duration::from_mins(15)));
        sleep(Duration::from_mins(15)).await;
        assert_eq!(pacer.admit().await, Ok(()));
    }
}
