//! Keeps calls inside a cloud's rate limits.

use std::{num::NonZeroU32, time::Duration};

use governor::{
    Quota, RateLimiter,
    clock::Clock,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{CloudError, ErrorKind};

/// A call waits this long for its turn. Beyond that it fails unsent, so that nothing goes out long after it was meant.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// How long to stay away after being throttled with no word on how long.
const DEFAULT_QUIET: Duration = Duration::from_secs(1);

/// One of a cloud's token buckets.
pub struct Pacer {
    limiter: RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<Duration>>,
    /// Makes waiting calls take their turns in order.
    queue: tokio::sync::Mutex<()>,
    quiet_until: Mutex<Instant>,
}

impl Pacer {
    pub fn new(burst: u32, per_minute: u32) -> Self {
        let at_least_one = |n| NonZeroU32::new(n).unwrap_or(NonZeroU32::MIN);
        let quota = Quota::per_minute(at_least_one(per_minute)).allow_burst(at_least_one(burst));
        let now = Instant::now();
        Self {
            limiter: RateLimiter::direct_with_clock(quota, TokioClock(now)),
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
        self.limiter.check().err().map(|denied| denied.wait_time_from(self.limiter.clock().now()))
    }

    pub(super) fn throttled(&self, retry_after: Option<Duration>) {
        let mut quiet_until = self.quiet_until.lock();
        *quiet_until = (*quiet_until).max(Instant::now() + retry_after.unwrap_or(DEFAULT_QUIET));
    }
}

/// Lets tests pause the limiter along with everything else.
struct TokioClock(Instant);

impl Clock for TokioClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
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
    async fn a_long_retry_after_fails_calls_unsent_until_it_is_over() {
        let pacer = Pacer::new(3, 60);
        pacer.throttled(Some(Duration::from_mins(20)));
        sleep(Duration::from_mins(5)).await;
        assert_eq!(pacer.admit().await.unwrap_err().retry_after(), Some(Duration::from_mins(15)));
        sleep(Duration::from_mins(15)).await;
        assert_eq!(pacer.admit().await, Ok(()));
    }
}
