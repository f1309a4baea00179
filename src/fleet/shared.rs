//! What all parts of one fleet have in common.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{AutoscalerDefaults, History, Policy, lead::Lead};

pub struct Shared {
    pub policy: watch::Sender<Arc<Policy>>,
    pub history: History,
    /// Tells this process's placeholder and request ids from those of any other.
    pub nonce: u64,
    pub lead: Lead,
    /// The groups that have been asked since the last `Refresh` for a launch that answers at once.
    pub launched: Mutex<BTreeSet<String>>,
    /// From the last time that the autoscaler asked for the options of a group that has some.
    pub autoscaler_defaults: Mutex<Option<AutoscalerDefaults>>,
    /// The causes of missing prices that have been reported.
    pub reported_unpriced: Mutex<BTreeSet<String>>,
}

impl Shared {
    pub fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }
}
