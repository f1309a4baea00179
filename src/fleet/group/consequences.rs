//! What follows from a change to a group. The index of machines and the counts change under its lock; the
//! history and holds on other groups come once that is free.

use std::{collections::BTreeMap, sync::Arc};

use tokio::time::Instant;

use super::{Group, Inner};
use crate::{
    cloud::{Failure, FailureKind, plain_text},
    fleet::{events::Event, ledger},
};

/// So that no one event takes much of the history.
const MACHINES_PER_EVENT: usize = 100;

/// What is left to do once the lock is free.
#[derive(Default)]
pub struct Outbox {
    events: Vec<Event>,
    sold_out: Option<Failure>,
}

impl Group {
    /// Reports each warning when it first appears.
    pub(in crate::fleet) fn review_warnings(&self, inner: &mut Inner) {
        let (template, ledger, state) = (self.templates.get(), &inner.ledger, &inner.ledger.record.seen.state);
        let fallback =
            ledger.size.as_ref().filter(|_| state.launching.is_some()).and_then(|size| size.fallback.reason());
        let fallback = fallback.map(|why| format!("it grows by resize, not by launch: {why}"));
        let found = ledger.report().restrictions().into_iter().chain(inner.denied_launches()).chain(fallback);
        let found: Vec<_> =
            found.chain(ledger.rules.overruled_by(state.bounds)).chain(self.options_warning(inner)).collect();
        let warnings = (state.notes.warnings.iter().chain(&found).map(String::as_str))
            .chain(template.iter().flat_map(|template| &template.warnings).map(String::as_str));
        let warnings: Vec<_> = warnings.map(plain_text).collect();
        let new = warnings.iter().filter(|warning| !inner.warnings.contains(warning));
        inner.events.extend(new.cloned().map(Event::Warning));
        inner.warnings = warnings;
    }

    /// Acts on the ledger's events, and counts every event.
    pub(super) fn settle(self: &Arc<Self>, inner: &mut Inner, now: Instant) -> Outbox {
        let limit = inner.ledger.record.seen.state.restrictions.shared_limit.as_ref();
        if std::mem::replace(&mut inner.shares_limit, limit.is_some()) || limit.is_some() {
            self.source.limits.set(&self.name, limit, inner.ledger.report().most_machines());
        }
        let mut outbox = self.take_from_ledger(inner);
        outbox.events.append(&mut inner.events);
        inner.reported.catch_up(&inner.ledger, now, &mut outbox.events);
        outbox.events.iter().for_each(|event| inner.tally.count(event, now));
        outbox.events.retain(|event| !matches!(event, Event::ReadFailed { is_repeat: true, .. }));
        outbox
    }

    /// The ledger reports machines one by one, and people want them together.
    fn take_from_ledger(self: &Arc<Self>, inner: &mut Inner) -> Outbox {
        let news = inner.ledger.take_events();
        if news.is_empty() {
            return Outbox::default();
        }
        let (directory, mut sold_out) = (self.directory.upgrade(), None);
        let mut failures = BTreeMap::<String, (u32, Failure)>::new();
        let (mut launched, mut came, mut lost, mut others) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for news in news {
            match news {
                ledger::Event::Claimed(id) => directory.iter().for_each(|it| it.claim(id.clone(), self)),
                ledger::Event::Released(id) => directory.iter().for_each(|it| it.release(&id, self)),
                ledger::Event::CallRefused { call, refusal } => _ = inner.calls.insert(call, Some(refusal)),
                ledger::Event::Launched { id, took } => launched.push((id, took)),
                ledger::Event::Came(id) => came.push(id),
                ledger::Event::Lost(id) => lost.push(id),
                ledger::Event::LaunchesFailed { count, failure } => {
                    failures.entry(failure.code().to_owned()).or_insert((0, failure)).0 += count;
                }
                ledger::Event::Held { cause, is_new } => {
                    others.extend(is_new.then(|| Event::Held { cause: cause.clone(), caused_by: None }));
                    sold_out = sold_out.or((cause.kind() == FailureKind::Stockout).then_some(cause));
                }
                ledger::Event::DeleteAbandoned { id, cause } => others.push(Event::DeleteAbandoned { id, cause }),
                ledger::Event::UnsentDropped { machines, deletes } => {
                    others.extend((machines > 0).then_some(Event::IncreaseDropped(machines)));
                    others.extend(deletes.chunks(MACHINES_PER_EVENT).map(|ids| Event::DeletesDropped(ids.to_vec())));
                }
                ledger::Event::SizeDidNotFollow { expected, shown } => {
                    others.push(Event::SizeDidNotFollow { expected, shown });
                }
                ledger::Event::Spared(id) => others.push(Event::Spared(id)),
            }
        }
        let events = (lost.chunks(MACHINES_PER_EVENT).map(|ids| Event::Lost(ids.to_vec())))
            .chain(came.chunks(MACHINES_PER_EVENT).map(|ids| Event::Came(ids.to_vec())))
            .chain(launched.chunks(MACHINES_PER_EVENT).map(|launches| Event::Launched(launches.to_vec())))
            .chain(failures.into_values().map(|(count, failure)| Event::LaunchesFailed { count, failure }))
            .chain(others);
        Outbox { events: events.collect(), sold_out }
    }

    /// Must be called with no group locked.
    pub(super) fn deliver(self: &Arc<Self>, Outbox { events, sold_out }: Outbox) {
        events.into_iter().for_each(|event| self.shared.history.record(Some(&self.id), event));
        sold_out.inspect(|cause| self.hold_similar_groups(cause));
    }

    /// Holds the cloud's other groups that can only launch what this one could not.
    fn hold_similar_groups(self: &Arc<Self>, cause: &Failure) {
        let offering = |group: &Self| group.template().ok().and_then(|template| template.offering.clone());
        let (Some(sold_out), Some(directory)) = (offering(self), self.directory.upgrade()) else { return };
        for other in directory.all().iter() {
            let is_neighbour = Arc::ptr_eq(&other.source, &self.source) && !Arc::ptr_eq(other, self);
            if is_neighbour && offering(other).as_ref() == Some(&sold_out) {
                other.update_quietly(|inner, now| {
                    if inner.ledger.record.launches.holds.begin(cause, Some(self.id.clone()), now) == Some(true) {
                        inner.events.push(Event::Held { cause: cause.clone(), caused_by: Some(self.id.clone()) });
                    }
                });
            }
        }
    }
}
