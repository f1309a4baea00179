//! One entry of `clouds`, and how reading it is going.

use std::sync::Arc;

use tokio::{
    sync::{Notify, Semaphore, watch},
    time::Instant,
};

use super::{group_id::GroupId, limits::Limits, prices::book::PriceBook};
use crate::cloud::{Cloud, CloudError};

/// Templates are never urgent, and share their cloud's rate limits with writes.
const TEMPLATES_AT_ONCE: usize = 8;

/// Few enough that none waits long for its cloud's rate limit, and so fails unsent.
const ACTIVITY_READS_AT_ONCE: usize = 32;

#[derive(Clone)]
pub struct Entry {
    /// The configured name, which prefixes its groups' ids.
    pub prefix: Option<String>,
    /// For logs and metrics: the configured name, or else the provider.
    pub name: String,
    pub cloud: Arc<dyn Cloud>,
}

pub struct Source {
    prefix: Option<String>,
    name: String,
    /// Replaced when the entry's settings change, and `None` while the configuration has no such entry.
    pub(super) client: watch::Sender<Option<Arc<dyn Cloud>>>,
    pub(super) prices: PriceBook,
    pub(super) limits: Limits,
    pub(super) health: watch::Sender<Health>,
    pub(super) template_slots: Semaphore,
    pub(super) activity_turns: Semaphore,
    /// Cuts the pause between two rounds of reading short.
    pub(super) read_now: Notify,
}

#[derive(Debug, Clone, Default)]
pub struct Health {
    /// Rounds of reading that have ended, well or not.
    pub rounds: u64,
    /// When a round of reading last got anything out of the cloud.
    pub last_read: Option<Instant>,
    /// What failed in the last round, with the group that it concerned, if just one.
    pub errors: Vec<(Option<GroupId>, CloudError)>,
    /// What is wrong with the selection of groups.
    pub problems: Vec<String>,
}

impl Source {
    pub(super) fn new(Entry { prefix, name, cloud }: Entry) -> Self {
        Self {
            prefix,
            name,
            client: watch::Sender::new(Some(cloud)),
            prices: PriceBook::default(),
            limits: Limits::default(),
            health: watch::Sender::default(),
            template_slots: Semaphore::new(TEMPLATES_AT_ONCE),
            activity_turns: Semaphore::new(ACTIVITY_READS_AT_ONCE),
            read_now: Notify::new(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the entry has this one's name, and so gives its groups the same ids and metric labels.
    pub(super) fn stands_for(&self, entry: &Entry) -> bool {
        (&self.prefix, &self.name) == (&entry.prefix, &entry.name)
    }

    pub(super) fn cloud(&self) -> Option<Arc<dyn Cloud>> {
        self.client.borrow().clone()
    }

    pub(super) fn uses(&self, cloud: &Arc<dyn Cloud>) -> bool {
        self.client.borrow().as_ref().is_some_and(|own| Arc::ptr_eq(own, cloud))
    }

    pub fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    pub(super) fn group_id(&self, name: &str) -> GroupId {
        GroupId::new(self.prefix.as_deref(), name)
    }

    pub(super) async fn tried(&self) {
        self.health.subscribe().wait_for(|health| health.rounds > 0).await.ok();
    }

    pub(super) async fn has_been_read(&self) {
        self.health.subscribe().wait_for(|health| health.last_read.is_some()).await.ok();
    }
}
