//! Every interval and lifetime in the fleet, except those that a backend gives as its habits.

use std::{ops::RangeInclusive, time::Duration};

use tokio::time::Instant;

/// A size with no condition on it leaves within this time of the start of the read that it rests on, or not at all.
pub const FRESH_READ: Duration = Duration::from_secs(5);

/// After a pause this long between two `Refresh` calls, another autoscaler may have led meanwhile. With the default
/// lease, the lead takes some 15 s to pass, each way.
pub const LONG_SILENCE: Duration = Duration::from_secs(20);

/// A delete is abandoned if none of its group's has been accepted for this long, or if the cloud has put it off for
/// as long. Its machine then counts as running again.
pub const UNSENT_DELETE: Duration = Duration::from_mins(5);

/// The longest that any call waits. The autoscaler's own deadline is 5 s.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// A group whose launch by name is refused, and not for a shortage, grows by its size for this long.
pub const LAUNCH_REFUSED: Duration = Duration::from_hours(1);

/// A size waits for a delete's operation to end, unless that has run for this long. It is less than an increase waits
/// for its turn, so that a delete which is stuck fails none.
pub const RUNNING_DELETE: Duration = Duration::from_secs(45);

/// How long a failed launch that the cloud knows nothing of stays listed, if nobody deletes it.
pub const REFUSED_LAUNCH: Duration = Duration::from_mins(15);

/// A failed launch may seem to begin this long before the write that caused it, since clocks differ.
pub const CLOCK_SKEW: Duration = Duration::from_secs(10);

/// How old a failed launch may be to explain a gap that we did not cause, or caused before a restart.
pub const FAILURE_LOOK_BACK: Duration = Duration::from_mins(5);

/// An instance asked about as a real node this recently has joined the cluster.
pub const JOINED: Duration = Duration::from_mins(2);

/// The autoscaler's default `--max-node-startup-time`: how long a node may take to be Ready.
pub const NODE_STARTUP: Duration = Duration::from_mins(15);

/// A machine that has had no node for this long is reported, well before the autoscaler's 15 minutes are up.
pub const NO_NODE: Duration = Duration::from_mins(8);

/// An autoscaler that has begun no loop for this long is taken to be stuck, or somewhere else.
pub const NO_AUTOSCALER: Duration = Duration::from_mins(5);

/// A group unread for this long is frozen.
pub const FREEZE: Duration = Duration::from_mins(5);

/// How long a machine or group that is gone is still recognised, since the autoscaler caches ids.
pub const REMEMBER_GONE: Duration = Duration::from_mins(5);

/// An idle group's machines are listed again after this long and up to half as long again, where that costs a call.
pub const IDLE_LIST: Duration = Duration::from_mins(2);

/// For [`CLOSE_WATCH`] after a write, a group and its operations are polled this often, and machines above its size
/// are taken for that write's doing.
pub const FAST_POLL: Duration = Duration::from_secs(3);
pub const CLOSE_WATCH: Duration = Duration::from_mins(2);

/// After that, and for [`LONG_WATCH`] after the write or after taking over, they are polled this often until they
/// settle.
pub const SLOW_POLL: Duration = Duration::from_secs(12);

/// The autoscaler gives up on a scale-up after as long.
pub const LONG_WATCH: Duration = Duration::from_mins(15);

/// Templates are rebuilt this often, since a launch template's `$Latest` can move without the group changing.
pub const TEMPLATE_LIFE: Duration = Duration::from_mins(10);

/// How often the configuration and the templates are looked over for prices to ask for.
pub const PRICE_WATCH: Duration = Duration::from_secs(1);

/// Live prices last as long as their cloud says, within these bounds.
pub const PRICE_LIFE: RangeInclusive<Duration> = Duration::from_mins(1)..=Duration::from_hours(24);

/// An answer that lacks some of the prices may have been a bad moment, so they are asked for again after this long.
pub const PARTIAL_PRICE_LIFE: Duration = Duration::from_mins(15);

/// The longest that readiness waits for slow clouds once one has been read.
pub const FIRST_READS: Duration = Duration::from_secs(30);

/// The longest that anything asked of a backend may take, pacing and paging included.
pub const BACKEND_TIMEOUT: Duration = Duration::from_mins(4);

/// The pause after the given number of attempts in a row that led nowhere.
pub fn backoff(attempts: u32) -> Duration {
    (Duration::from_millis(250) * 2_u32.pow(attempts.min(5))).min(Duration::from_secs(5))
}

/// The next try of something that may keep failing. By default, it is due.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Retry {
    at: Option<Instant>,
    failures: u32,
}

impl Retry {
    /// Now at the earliest.
    pub fn due(self, now: Instant) -> Instant {
        self.at.map_or(now, |at| at.max(now))
    }

    pub fn back_off(&mut self, now: Instant, retry_after: Option<Duration>) {
        self.at = Some(now + backoff(self.failures).max(retry_after.unwrap_or_default()));
        self.failures = self.failures.saturating_add(1);
    }
}

/// The pause after the given number of attempts in a row that gave no template, or an incomplete one.
pub fn template_retry(attempts: u32) -> Duration {
    (Duration::from_secs(2) * 2_u32.pow(attempts.min(5))).min(Duration::from_secs(60))
}

/// The pause after the given number of attempts in a row that gave no prices.
pub fn price_retry(attempts: u32) -> Duration {
    (Duration::from_secs(1) * 2_u32.pow(attempts.min(10))).min(Duration::from_mins(10))
}

/// How long a call may wait, if its caller will wait for `patience`.
pub fn within_patience(patience: Option<Duration>) -> Duration {
    patience.map_or(LONGEST_WAIT, |patience| patience.min(LONGEST_WAIT))
}
