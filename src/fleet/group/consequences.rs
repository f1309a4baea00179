//! What follows from a change to a group's books: log lines, counts, the index of machines, and holds on other groups.

use std::{collections::BTreeMap, sync::Arc};

use tokio::time::Instant;
use tracing::{error, info, warn};

use super::{Books, Group};
use crate::{
    cloud::{Failure, FailureKind, plain_text},
    fleet::{directory::Directory, ledger::Event},
};

const OPTIONS_WARNING: &str = "the group has options of its own. From cluster-autoscaler 1.35, any options zero the \
    group's node start-up time, which over-provisions. To send none, set sendGroupOptions: false";

/// What has happened to a group since the server started.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub launch_failures: BTreeMap<String, u64>,
    pub holds: u64,
    pub abandoned_deletes: u64,
}

impl Group {
    /// Logs each warning when it first appears.
    pub(in crate::fleet) fn tell_warnings(&self, books: &mut Books) {
        let (template, restrictions) = (self.templates.get(), books.ledger.restrictions());
        let warnings = (books.ledger.cloud().warnings.iter().chain(&restrictions).map(String::as_str))
            .chain(template.iter().flat_map(|template| &template.warnings).map(String::as_str))
            .chain(self.options_to_send(&books.ledger).map(|_| OPTIONS_WARNING));
        let warnings: Vec<_> = warnings.map(plain_text).collect();
        for warning in warnings.iter().filter(|warning| !books.told.contains(warning)) {
            warn!(group = self.id, "{warning}");
        }
        books.told = warnings;
    }

    /// Gives the cause if the group has just run into a stock-out.
    pub(super) fn act_on(
        self: &Arc<Self>,
        events: Vec<Event>,
        tally: &mut Tally,
        directory: &Directory,
    ) -> Option<Failure> {
        let group = &self.id;
        let mut sold_out = None;
        let mut failures = BTreeMap::<String, (u32, Failure)>::new();
        for event in events {
            match event {
                Event::Claimed(id) => directory.claim(id, self),
                Event::Released(id) => directory.release(&id, self),
                Event::LaunchesFailed { count, failure } => {
                    failures.entry(failure.code().to_owned()).or_insert((0, failure)).0 += count;
                }
                Event::Held { cause, is_new } => {
                    if is_new {
                        tally.holds += 1;
                        warn!(group, %cause, "holding the group");
                    }
                    sold_out = sold_out.or((cause.kind() == FailureKind::Stockout).then_some(cause));
                }
                Event::DeleteAbandoned { id, cause } => {
                    tally.abandoned_deletes += 1;
                    error!(group, instance = ?id, cause, "gave up deleting a machine; it counts as running again");
                }
                Event::Spared(id) => info!(group, instance = ?id, "did not clean up a machine that is alive"),
            }
        }
        for (code, (count, failure)) in failures {
            warn!(group, count, code, cause = failure.message(), "launches failed");
            *tally.launch_failures.entry(code).or_default() += u64::from(count);
        }
        sold_out
    }

    /// Holds the cloud's other groups that can only launch what this one could not.
    pub(super) fn hold_likes(self: &Arc<Self>, cause: &Failure, directory: &Directory) {
        let offering = |group: &Self| group.template().ok().and_then(|template| template.offering.clone());
        let Some(sold_out) = offering(self) else { return };
        for other in directory.all().iter() {
            let is_neighbour = Arc::ptr_eq(&other.source, &self.source) && !Arc::ptr_eq(other, self);
            if is_neighbour && offering(other).as_ref() == Some(&sold_out) {
                let mut books = other.books.lock();
                if books.ledger.hold(cause, Instant::now()) {
                    books.tally.holds += 1;
                    warn!(group = other.id, like = self.id, %cause, "holding the group");
                }
            }
        }
    }
}
