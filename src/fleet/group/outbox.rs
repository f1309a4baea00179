//! What a change to a group has to report, which is done once its lock is free.

use std::collections::BTreeMap;

use super::inner::Inner;
use crate::{
    cloud::{Failure, FailureKind, InstanceId},
    fleet::{events::Event, ledger},
};

/// So that no one event takes much of the history.
const MACHINES_PER_EVENT: usize = 100;

#[derive(Default)]
pub struct Outbox {
    pub events: Vec<Event>,
    /// Holds the groups that launch the same thing.
    pub sold_out: Option<Failure>,
}

impl Outbox {
    /// The ledger reports machines one by one, and people want them together. `index` is told of each that the
    /// group now lists, or no longer does.
    pub fn of_ledger(inner: &mut Inner, index: impl Fn(InstanceId, bool)) -> Self {
        let news = inner.ledger.take_events();
        if news.is_empty() {
            return Outbox::default();
        }
        let mut sold_out = None;
        let mut failures = BTreeMap::<String, (u32, Failure)>::new();
        let (mut launched, mut came, mut lost, mut others) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for news in news {
            match news {
                ledger::Event::Claimed(id) => index(id, true),
                ledger::Event::Released(id) => index(id, false),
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
}
