//! A node group. All that changes in it is behind one lock, which is never held across an await or a log line.

mod consequences;
mod inner;
mod membership;
mod options;
mod report;
mod reported;
mod requests;
mod selection;
mod tally;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

pub use self::{
    inner::{Inner, within_limits},
    options::AutoscalerDefaults,
    report::{Census, Race},
    tally::Tally,
};
use super::{
    Source,
    directory::Directory,
    events::Event,
    ledger::{Basis, Ledger, PlaceholderIds},
    shared::Shared,
    templates::Templates,
};
use crate::cloud::{Cloud, GroupHandle, InstanceId, Reading};

const LONGEST_NODE_NAME: usize = 253;

pub struct Group {
    id: String,
    /// The id without the entry's prefix, as the backend knows it.
    pub(super) name: String,
    found: Instant,
    source: Arc<Source>,
    pub(super) shared: Arc<Shared>,
    directory: Weak<Directory<Group>>,
    pub(super) templates: Templates,
    inner: Mutex<Inner>,
    changed: Notify,
}

/// Through which client a read went, and when it began.
#[derive(Clone)]
pub struct ReadStart {
    pub cloud: Arc<dyn Cloud>,
    pub began: Instant,
}

impl ReadStart {
    pub fn now(cloud: Arc<dyn Cloud>) -> Self {
        Self { cloud, began: Instant::now() }
    }
}

impl Group {
    /// A group whose ledger is still empty. `first_placeholder` is above any that this id has had, and its request
    /// ids are derived from `requests`, which is random.
    pub(super) fn new(
        name: &str,
        handle: Arc<dyn GroupHandle>,
        (first_placeholder, requests): (u64, u128),
        start: &ReadStart,
        (source, shared, directory): (&Arc<Source>, &Arc<Shared>, &Arc<Directory<Group>>),
    ) -> Self {
        let id = source.group_id(name);
        let (overrides, rules) = shared.policy().for_group(&id);
        let ledger =
            Ledger::new(PlaceholderIds::new(&id, shared.nonce, first_placeholder), requests, rules, start.began);
        Self {
            name: name.to_owned(),
            found: Instant::now(),
            source: source.clone(),
            shared: shared.clone(),
            directory: Arc::downgrade(directory),
            templates: Templates::default(),
            inner: Mutex::new(Inner::new(ledger, handle, start.cloud.clone(), overrides)),
            changed: Notify::new(),
            id,
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// When this server first read it.
    pub fn found(&self) -> Instant {
        self.found
    }

    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    /// Counts, logs and keeps an event.
    pub fn record(self: &Arc<Self>, event: Event) {
        self.update_quietly(|inner, _| inner.events.push(event));
    }

    pub(super) fn handle(&self) -> Arc<dyn GroupHandle> {
        self.inner.lock().handle.clone()
    }

    pub(super) fn note_joined(self: &Arc<Self>, id: &InstanceId, node: &str) {
        let node = (1..=LONGEST_NODE_NAME).contains(&node.len()).then_some(node);
        self.update_quietly(|inner, now| inner.ledger.note_joined(id, node, now));
    }

    /// Takes in the answer to a read, unless the group has meanwhile moved to another client, or been dropped and ended.
    pub(super) fn take_reading(&self, inner: &mut Inner, reading: Reading, start: &ReadStart, now: Instant) -> Basis {
        if !Arc::ptr_eq(&start.cloud, &inner.cloud) || (inner.is_dropped && inner.ledger.record.seen.is_gone()) {
            return Basis::unusable(start.began);
        }
        let basis = inner.take_reading(reading, start.began, now);
        self.templates.set_key(inner.ledger.record.seen.state.setup.template_key);
        self.review_warnings(inner);
        basis
    }

    pub(super) fn inspect<T>(&self, look: impl FnOnce(&Ledger, Instant) -> T) -> T {
        let inner = self.inner.lock();
        look(&inner.ledger, Instant::now())
    }

    /// Waits until the ledger meets a condition.
    pub(super) async fn until(&self, holds: impl Fn(&Ledger) -> bool) {
        loop {
            let changed = self.changed();
            if holds(&self.inner.lock().ledger) {
                return;
            }
            changed.await;
        }
    }

    /// Ends at the first [`Group::update`] after this call, even one made before it is awaited.
    pub(super) fn changed(&self) -> impl Future<Output = ()> {
        self.changed.notified()
    }

    /// Changes the group and wakes whoever waits on it.
    pub(super) fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut Inner, Instant) -> T) -> T {
        let result = self.update_quietly(change);
        self.changed.notify_waiters();
        result
    }

    pub(super) fn update_quietly<T>(self: &Arc<Self>, change: impl FnOnce(&mut Inner, Instant) -> T) -> T {
        let mut inner = self.inner.lock();
        let now = Instant::now();
        let result = change(&mut inner, now);
        let outbox = self.settle(&mut inner, now);
        drop(inner);
        self.deliver(outbox);
        result
    }
}
