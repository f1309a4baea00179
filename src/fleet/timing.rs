//! Every interval and lifetime in the fleet.

use std::time::Duration;

/// How far a cloud's reads are allowed to trail its writes. For this long, a read that contradicts a write is not
/// believed. It is under [`UNSENT_INCREASE`], so that an increase can outwait it.
pub const READ_LAG: Duration = Duration::from_secs(30);

/// An increase that could not be sent in this time fails: the autoscaler is better off trying another group.
pub const UNSENT_INCREASE: Duration = Duration::from_secs(60);

/// Deletes go before a waiting increase, unless they came this much later. Otherwise a stream of them could starve it.
pub const DELETE_PRIORITY: Duration = Duration::from_secs(10);

/// A delete that could not be sent in this time is abandoned, and its machine counts as running again.
pub const UNSENT_DELETE: Duration = Duration::from_mins(5);

/// The longest that `DeleteNodes` waits to hear whether the cloud refuses. The autoscaler's own deadline is 5 s.
pub const DELETE_ANSWER: Duration = Duration::from_secs(3);

/// How long capacity that was written off, and is now wanted again, has to start launching.
pub const RELAUNCH: Duration = Duration::from_secs(60);

/// How long we try to give back capacity that never launched. What remains stays written off.
pub const GIVE_BACK: Duration = Duration::from_mins(2);

/// How long after giving capacity back we watch for a launch that slipped in.
pub const GIVE_BACK_WATCH: Duration = Duration::from_secs(60);

/// How long a failed launch that the cloud knows nothing of stays listed, if nobody deletes it.
pub const REFUSED_LAUNCH: Duration = Duration::from_mins(15);

/// A failed launch may seem to begin this long before the write that caused it, since clocks differ.
pub const CLOCK_SKEW: Duration = Duration::from_secs(10);

/// How old a failed launch may be to explain a gap that we did not cause, or caused before a restart.
pub const FAILURE_LOOK_BACK: Duration = Duration::from_mins(5);

/// An instance asked about as a real node this recently has joined the cluster.
pub const JOINED: Duration = Duration::from_mins(2);

/// A group unread for this long is frozen.
pub const FREEZE: Duration = Duration::from_mins(5);

/// How long a machine or group that is gone is still recognised, since the autoscaler caches ids.
pub const REMEMBER_GONE: Duration = Duration::from_mins(5);

/// For [`CLOSE_WATCH`] after a write, a group and its operations are polled this often.
pub const FAST_POLL: Duration = Duration::from_secs(3);
pub const CLOSE_WATCH: Duration = Duration::from_mins(2);

/// After that, and for [`LONG_WATCH`] after the write, they are polled this often until they settle.
pub const EASED_POLL: Duration = Duration::from_secs(12);

/// The autoscaler gives up on a scale-up after as long.
pub const LONG_WATCH: Duration = Duration::from_mins(15);

/// Templates are rebuilt this often, since a launch template's `$Latest` can move without the group changing.
pub const TEMPLATE_LIFE: Duration = Duration::from_mins(10);

/// A template that could not be built is tried again after this long.
pub const TEMPLATE_RETRY: Duration = Duration::from_secs(60);

/// The longest that readiness waits for slow clouds once one has been read.
pub const FIRST_READS: Duration = Duration::from_secs(30);

/// The longest that anything asked of a backend may take, pacing and paging included.
pub const BACKEND_TIMEOUT: Duration = Duration::from_mins(4);

/// The pause after the given number of attempts in a row that led nowhere.
pub fn backoff(attempts: u32) -> Duration {
    (Duration::from_millis(250) * 2_u32.pow(attempts.min(5))).min(Duration::from_secs(5))
}
