//! The token buckets that Resource Manager and the Compute provider document, as a burst and a refill a minute.

use crate::cloud::Pacer;

/// Those of a subscription.
pub struct Limits {
    pub reads: Pacer,
    pub writes: Pacer,
    /// Lists of scale sets, and of a Uniform set's VMs.
    pub lists: ListBucket,
    pub flexible_lists: ListBucket,
    pub gets: Pacer,
    pub updates: Pacer,
    pub deletes: Pacer,
    pub operations: Pacer,
    pub skus: Pacer,
}

/// Those of one scale set. Each comes first among a call's buckets, so that a 429 silences only that set.
pub struct SetLimits {
    pub gets: Pacer,
    pub updates: Pacer,
    pub deletes: Pacer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// One of a series, so it may wait.
    Routine,
    /// A write may be waiting for it.
    Fresh,
}

/// A bucket of which routine reads get three quarters. The rest is for the reads that writes wait on, and for the
/// cloud controller manager, which draws on the same subscription.
pub struct ListBucket {
    whole: Pacer,
    routine_share: Pacer,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            reads: Pacer::new(250, 1500),
            writes: Pacer::new(200, 600),
            lists: ListBucket::new(1080, 360),
            flexible_lists: ListBucket::new(900, 300),
            gets: Pacer::new(2400, 800),
            updates: Pacer::new(1500, 500),
            deletes: Pacer::new(1500, 500),
            operations: Pacer::new(15_000, 5000),
            // None is documented, and we need a few calls a day.
            skus: Pacer::new(60, 60),
        }
    }
}

impl Default for SetLimits {
    fn default() -> Self {
        // No limit is documented for deleting one set's instances, so it gets the subscription's.
        Self { gets: Pacer::new(36, 12), updates: Pacer::new(12, 4), deletes: Pacer::new(1500, 500) }
    }
}

impl ListBucket {
    fn new(burst: u32, per_minute: u32) -> Self {
        Self { whole: Pacer::new(burst, per_minute), routine_share: Pacer::new(burst / 4 * 3, per_minute / 4 * 3) }
    }

    /// The bucket, and the share of it that must admit the call first.
    pub fn for_urgency(&self, urgency: Urgency) -> (&Pacer, Option<&Pacer>) {
        (&self.whole, (urgency == Urgency::Routine).then_some(&self.routine_share))
    }
}
