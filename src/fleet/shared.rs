//! What all parts of one fleet have in common.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{events::History, group_id::GroupId, lead::Lead, policy::Policy};
use crate::node::Options;

pub struct Shared {
    pub policy: watch::Sender<Arc<Policy>>,
    pub history: History,
    /// Tells this process's request and placeholder ids from those of any other.
    pub nonce: u64,
    pub lead: Lead,
    /// The groups that have been asked since the last `Refresh` for a launch that answers at once.
    pub launched: Mutex<BTreeSet<GroupId>>,
    /// From the last time that the autoscaler asked for the options of a group that has some.
    pub autoscaler_defaults: Mutex<Option<AutoscalerDefaults>>,
    /// The groups that this loop of the autoscaler began with no fresh read of, and their targets then.
    pub outdated_targets: Mutex<BTreeMap<GroupId, u32>>,
    pub told_gpu_label: Mutex<Option<String>>,
    /// The causes of missing prices that have been reported.
    pub reported_unpriced: Mutex<BTreeSet<String>>,
}

/// What an autoscaler's request for options tells of it.
#[derive(Debug, Clone, Copy)]
pub struct AutoscalerDefaults {
    /// All of them are set.
    pub options: Options,
    pub loses_startup_time: bool,
}

impl Shared {
    pub fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }
}
