//! Warns of overrides that match no group.

use std::sync::Arc;

use tokio::{sync::watch, time::sleep};

use super::{
    directory::Directory,
    events::Event,
    group::Group,
    shared::Shared,
    source::{Health, Source},
    timing::SLOW_POLL,
};

/// Has nothing to say until every cloud has been read, since the group may be in one that has not.
pub(super) fn unmatched(sources: &[Arc<Source>], shared: &Shared, directory: &Directory<Group>) -> Vec<String> {
    let is_unread = |health: Health| health.rounds == 0 || health.last_read.is_none();
    if sources.iter().any(|source| source.cloud().is_some() && is_unread(source.health())) {
        return Vec::new();
    }
    let (policy, groups) = (shared.policy(), directory.all());
    let unused =
        policy.overrides.iter().filter(|it| !groups.iter().any(|group| it.matches(group.id()) && !group.is_gone()));
    unused
        .map(|it| format!("the override for {:?} matches no group; it needs a whole id, or a * for the rest", it.group))
        .collect()
}

pub(super) async fn run(
    sources: watch::Receiver<Vec<Arc<Source>>>,
    shared: Arc<Shared>,
    directory: Arc<Directory<Group>>,
) {
    let mut reported = Vec::new();
    loop {
        sleep(SLOW_POLL).await;
        let warnings = unmatched(&sources.borrow(), &shared, &directory);
        for warning in warnings.iter().filter(|warning| !reported.contains(*warning)) {
            shared.history.record(None, Event::Warning(warning.clone()));
        }
        reported = warnings;
    }
}
