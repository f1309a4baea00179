//! Every policy, written once for all clouds.
//!
//! A [`poller`] per cloud finds groups and keeps them read. Each [`Group`] has a [`ledger`], which answers every
//! request from memory, and a [`worker`], which makes the writes that the ledger says are owed. The [`directory`]
//! maps ids to groups.

mod directory;
mod group;
mod launches;
mod lead;
mod ledger;
mod overrides;
mod poller;
mod prices;
mod refusal;
#[cfg(test)]
mod simulation;
mod source;
mod tasks;
mod templates;
#[cfg(test)]
mod tests;
mod timing;
mod worker;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::{join, join_all, select_all};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::sync::DropGuard;

use self::{directory::Directory, lead::Lead, poller::Poller, tasks::Tasks};
pub use self::{
    group::{Group, Tally},
    ledger::{Doomed, Listed, NodeKind, Phase, Standing},
    overrides::Override,
    prices::Prices,
    refusal::Refusal,
    source::{Entry, Source},
};
use crate::cloud::InstanceId;

#[derive(Debug, Clone)]
pub struct Policy {
    pub refresh_interval: Duration,
    pub capacity_hold: Duration,
    pub overrides: Vec<Override>,
    /// Whether groups' own options reach the autoscaler.
    pub send_options: bool,
}

/// What all parts of one fleet have in common.
struct Shared {
    policy: Policy,
    /// Tells this process's placeholder and request ids from those of any other.
    nonce: u64,
    lead: Lead,
    /// The groups that have been asked since the last `Refresh` for a launch that answers at once.
    launched: Mutex<BTreeSet<String>>,
}

/// All groups of all clouds. Dropping it stops its work at once, wherever that is.
pub struct Fleet {
    shared: Arc<Shared>,
    directory: Arc<Directory>,
    sources: Vec<Arc<Source>>,
    ready: watch::Receiver<bool>,
    _stop: DropGuard,
}

impl Fleet {
    /// Starts reading the clouds. `nonce` must be new for every start, and `startup_wait` is how long reads may take
    /// to show what the server before this one wrote.
    pub fn start(policy: Policy, entries: Vec<Entry>, startup_wait: Duration, nonce: u64) -> Self {
        let shared = Arc::new(Shared { policy, nonce, lead: Lead::new(startup_wait), launched: Mutex::default() });
        let directory = Arc::new(Directory::default());
        let sources: Vec<_> = entries.into_iter().map(|entry| Arc::new(Source::new(entry))).collect();
        let tasks = Tasks::default();
        for source in &sources {
            Poller::start(source.clone(), shared.clone(), directory.clone(), &tasks);
        }
        let (announce, ready) = watch::channel(false);
        let first_reads = first_reads(sources.clone(), directory.clone());
        tasks.spawn(async move {
            first_reads.await;
            announce.send_replace(true);
        });
        Self { shared, directory, sources, ready, _stop: tasks.stop_on_drop() }
    }

    pub fn is_ready(&self) -> bool {
        *self.ready.borrow()
    }

    pub fn why_not_ready(&self) -> String {
        let describe = |source: &Arc<Source>| match source.health().errors.first() {
            Some((_, error)) => format!("{}: {error}", source.name()),
            None => format!("{}: still being read", source.name()),
        };
        format!("not ready; {}", self.sources.iter().map(describe).collect::<Vec<_>>().join("; "))
    }

    pub async fn ready(&self) {
        self.ready.clone().wait_for(|ready| *ready).await.ok();
    }

    /// Waits until every cloud has been tried once and so have every template and launch, however long that takes.
    pub async fn surveyed(&self) {
        join_all(self.sources.iter().map(|source| source.tried())).await;
        templates_tried(&self.directory).await;
        join_all(self.directory.all().iter().map(|group| group.until(|ledger| !ledger.wants_launches()))).await;
    }

    /// Begins one of the autoscaler's loops. Waits a little, and no longer than `patience`, for news that would
    /// otherwise miss this loop.
    pub async fn refresh(&self, patience: Option<Duration>) {
        let launched = std::mem::take(&mut *self.shared.launched.lock());
        let launched: Vec<_> = launched.iter().filter_map(|id| self.group(id)).collect();
        let outdated = if self.shared.lead.loop_began() { self.take_over() } else { Vec::new() };
        if launched.is_empty() && outdated.is_empty() {
            return;
        }
        let answered = join_all(launched.iter().map(|group| group.until(|ledger| !ledger.is_growing())));
        let read = join_all(outdated.iter().map(|group| group.until(|ledger| !ledger.is_outdated())));
        timeout(timing::within_patience(patience), join(answered, read)).await.ok();
    }

    /// Has every cloud read again, and gives the groups that wait for that.
    fn take_over(&self) -> Vec<Arc<Group>> {
        let (groups, startup_wait) = (self.all_groups(), self.shared.lead.startup_wait());
        groups.iter().for_each(Group::take_over);
        self.sources.iter().for_each(|source| source.read_now.notify_one());
        tracing::info!(?startup_wait, "the autoscaler has taken the lead; reading the clouds again");
        groups
    }

    pub fn sources(&self) -> &[Arc<Source>] {
        &self.sources
    }

    /// The groups that the autoscaler may use, ordered by id.
    pub fn groups(&self) -> Vec<Arc<Group>> {
        self.directory.all().iter().filter(|group| group.is_listed()).cloned().collect()
    }

    /// Also those that are contested, not yet listed, or lately gone.
    pub fn all_groups(&self) -> Vec<Arc<Group>> {
        self.directory.all().to_vec()
    }

    pub fn group(&self, id: &str) -> Option<Arc<Group>> {
        self.directory.group(id)
    }

    /// The group that a node belongs to. Asking about a real node also records that it has joined.
    pub fn group_for(&self, id: &InstanceId, kind: NodeKind) -> Option<Arc<Group>> {
        let group = match ledger::placeholder_group(id.as_str()) {
            Some(group) => self.group(group),
            None if kind == NodeKind::Real => self.directory.owner(id).inspect(|group| group.sighted(id)),
            // A made-up node comes from a list that the autoscaler has cached, and having no group aborts its loop.
            None => self.directory.owner(id).or_else(|| self.directory.former_owner(id)),
        };
        group.filter(|group| group.is_listed())
    }

    /// Waits until every accepted write has been sent, or the time is up. Gives the groups that still owe one.
    pub async fn drain(&self, deadline: Instant) -> Vec<Arc<Group>> {
        let mut groups = self.all_groups();
        // Giving capacity back is safe only if we stay to watch what follows.
        let done =
            groups.iter().map(|group| group.until(|ledger| !ledger.has_work() && !ledger.is_watching_give_back()));
        timeout_at(deadline, join_all(done)).await.ok();
        groups.retain(|group| group.inspect(|ledger, _| ledger.has_work()));
        groups
    }
}

/// Ends when one cloud has been read and the others have had their chance.
async fn first_reads(sources: Vec<Arc<Source>>, directory: Arc<Directory>) {
    let deadline = Instant::now() + timing::FIRST_READS;
    timeout_at(deadline, join_all(sources.iter().map(|source| source.tried()))).await.ok();
    if !sources.is_empty() {
        select_all(sources.iter().map(|source| Box::pin(source.has_been_read()))).await;
    }
    timeout_at(deadline.max(Instant::now() + timing::FAST_POLL), templates_tried(&directory)).await.ok();
}

async fn templates_tried(directory: &Directory) {
    join_all(directory.all().iter().map(|group| group.templates.tried())).await;
}
