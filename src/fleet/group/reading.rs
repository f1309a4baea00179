//! How a read gets into a group, and the warnings that follow from it.

use std::sync::Arc;

use tokio::time::Instant;

use super::{group::Group, inner::Inner};
use crate::{
    cloud::{Cloud, Reading, plain_text},
    fleet::{events::Event, ledger::Basis},
};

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
    /// Takes in the answer to a read, unless the group has meanwhile moved to another client, or been dropped and ended.
    pub(in crate::fleet) fn take_reading(
        &self,
        inner: &mut Inner,
        reading: Reading,
        start: &ReadStart,
        now: Instant,
    ) -> Basis {
        if !Arc::ptr_eq(&start.cloud, &inner.cloud) || (inner.is_dropped && inner.ledger.record.seen.is_gone()) {
            return Basis::default();
        }
        let basis = inner.take_reading(reading, start.began, now);
        self.templates.set_key(inner.ledger.record.seen.state.setup.template_key);
        self.review_warnings(inner);
        basis
    }

    /// Reports each warning when it first appears.
    pub(in crate::fleet) fn review_warnings(&self, inner: &mut Inner) {
        let (template, ledger, state) = (self.templates.get(), &inner.ledger, &inner.ledger.record.seen.state);
        let fallback =
            ledger.size.as_ref().filter(|_| state.launching.is_some()).and_then(|size| size.fallback.reason());
        let fallback = fallback.map(|why| format!("it grows by resize, not by launch: {why}"));
        let found = state.restrictions.in_words().into_iter().chain(inner.denied_launches()).chain(fallback);
        let found: Vec<_> =
            found.chain(ledger.rules.overruled_by(state.bounds)).chain(self.options_warning(inner)).collect();
        let warnings = (state.notes.warnings.iter().chain(&found).map(String::as_str))
            .chain(template.iter().flat_map(|template| &template.warnings).map(String::as_str));
        let warnings: Vec<_> = warnings.map(plain_text).collect();
        let new = warnings.iter().filter(|warning| !inner.warnings.contains(warning));
        inner.events.extend(new.cloned().map(Event::Warning));
        inner.warnings = warnings;
    }
}
