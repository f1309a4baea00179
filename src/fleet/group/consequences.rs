//! What follows from a change to a group's books. The index of machines and the counts change under its lock; log
//! lines and holds on other groups come once that is free.

use std::{collections::BTreeMap, sync::Arc};

use tracing::{error, info, warn};

use super::{Books, Group, Read};
use crate::{
    cloud::{CloudError, Failure, FailureKind, plain_text},
    fleet::ledger::Event,
};

const OPTIONS_WARNING: &str = "the group has options of its own. From cluster-autoscaler 1.35, any options zero the \
    group's node start-up time, which over-provisions. To send none, set sendGroupOptions: false";

/// What has happened to a group since the server started.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub launch_failures: BTreeMap<String, u64>,
    pub read_failures: BTreeMap<Read, u64>,
    pub holds: u64,
    pub abandoned_deletes: u64,
}

pub enum Notice {
    Event(Event),
    Warning(String),
    ReadFailed(Read, CloudError),
    HeldLike { other: String, cause: Failure },
    Contested { rival: String },
    Gone,
}

impl Group {
    /// Has each warning logged when it first appears.
    pub(in crate::fleet) fn review_warnings(&self, books: &mut Books) {
        let template = self.templates.get();
        let fallback = books.ledger.fallback().map(|why| format!("it grows by resize, not by launch: {why}"));
        let found =
            books.ledger.restrictions().into_iter().chain(books.denied_launches()).chain(fallback).collect::<Vec<_>>();
        let warnings = (books.ledger.cloud().warnings.iter().chain(&found).map(String::as_str))
            .chain(template.iter().flat_map(|template| &template.warnings).map(String::as_str))
            .chain(self.options_to_send(&books.ledger).map(|_| OPTIONS_WARNING));
        let warnings: Vec<_> = warnings.map(plain_text).collect();
        let new = warnings.iter().filter(|warning| !books.warnings.contains(warning));
        books.notices.extend(new.cloned().map(Notice::Warning));
        books.warnings = warnings;
    }

    /// Acts on the ledger's events, and gives all that is left to tell.
    pub(super) fn book_events(self: &Arc<Self>, books: &mut Books) -> Vec<Notice> {
        let events = books.ledger.take_events();
        let directory = if events.is_empty() { None } else { self.directory.upgrade() };
        let mut failures = BTreeMap::<String, (u32, Failure)>::new();
        for event in events {
            match &event {
                Event::Claimed(id) => directory.iter().for_each(|directory| directory.claim(id.clone(), self)),
                Event::Released(id) => directory.iter().for_each(|directory| directory.release(id, self)),
                Event::CallRefused { call, refusal } => _ = books.calls.insert(*call, Some(refusal.clone())),
                Event::LaunchesFailed { count, failure } => {
                    *books.tally.launch_failures.entry(failure.code().to_owned()).or_default() += u64::from(*count);
                    failures.entry(failure.code().to_owned()).or_insert((0, failure.clone())).0 += count;
                }
                Event::Held { is_new, .. } => books.tally.holds += u64::from(*is_new),
                Event::DeleteAbandoned { .. } => books.tally.abandoned_deletes += 1,
                Event::SizeDidNotFollow { .. } | Event::Spared(_) => {}
            }
            if !matches!(event, Event::Claimed(_) | Event::Released(_) | Event::LaunchesFailed { .. }) {
                books.notices.push(Notice::Event(event));
            }
        }
        let failures = failures.into_values().map(|(count, failure)| Event::LaunchesFailed { count, failure });
        failures.map(Notice::Event).chain(books.notices.drain(..)).collect()
    }

    /// Must be called with no group locked.
    pub(super) fn tell(self: &Arc<Self>, notices: Vec<Notice>) {
        let (group, mut sold_out) = (&self.id, None);
        for notice in notices {
            match notice {
                Notice::Event(Event::LaunchesFailed { count, failure }) => {
                    warn!(group, count, code = failure.code(), cause = failure.message(), "launches failed");
                }
                Notice::Event(Event::Held { cause, is_new }) => {
                    if is_new {
                        warn!(group, %cause, "holding the group");
                    }
                    sold_out = sold_out.or((cause.kind() == FailureKind::Stockout).then_some(cause));
                }
                Notice::Event(Event::DeleteAbandoned { id, cause }) => {
                    error!(group, instance = ?id, cause, "gave up deleting a machine that was answered OK");
                }
                Notice::Event(Event::SizeDidNotFollow { expected, shown }) => {
                    error!(
                        group,
                        expected, shown, "the desired capacity did not follow a launch; set growBy to resize"
                    );
                }
                Notice::Event(Event::Spared(id)) => {
                    info!(group, instance = ?id, "did not clean up a machine that is alive");
                }
                Notice::Event(Event::Claimed(_) | Event::Released(_) | Event::CallRefused { .. }) => {}
                Notice::Warning(warning) => warn!(group, "{warning}"),
                Notice::ReadFailed(read, error) => {
                    warn!(group, read = read.as_str(), %error, "a read failed; the last good data stays");
                }
                Notice::HeldLike { other, cause } => warn!(group, like = other, %cause, "holding the group"),
                Notice::Contested { rival } => {
                    let cloud = self.source.name();
                    error!(group, cloud, rival, "two entries in clouds claim this group, so neither serves it");
                }
                Notice::Gone => warn!(group, "the group is gone, or is no longer selected"),
            }
        }
        sold_out.inspect(|cause| self.hold_likes(cause));
    }

    /// Holds the cloud's other groups that can only launch what this one could not.
    fn hold_likes(self: &Arc<Self>, cause: &Failure) {
        let offering = |group: &Self| group.template().ok().and_then(|template| template.offering.clone());
        let (Some(sold_out), Some(directory)) = (offering(self), self.directory.upgrade()) else { return };
        for other in directory.all().iter() {
            let is_neighbour = Arc::ptr_eq(&other.source, &self.source) && !Arc::ptr_eq(other, self);
            if is_neighbour && offering(other).as_ref() == Some(&sold_out) {
                other.update_quietly(|books, now| {
                    if books.ledger.hold(cause, now) {
                        books.tally.holds += 1;
                        books.notices.push(Notice::HeldLike { other: self.id.clone(), cause: cause.clone() });
                    }
                });
            }
        }
    }
}
