//! What people want to know of a machine: its age, its node, and how it came and went. No write depends on it.

use std::sync::Arc;

use tokio::time::Instant;

use super::Event;
use crate::cloud::InstanceId;

/// The longest name that a node can have.
const LONGEST_NAME: usize = 253;

#[derive(Debug, Clone, PartialEq)]
pub struct Life {
    /// When we first knew of it. Not every cloud tells when a machine was launched.
    pub since: Instant,
    /// It was there when we first read the group, so it is older than that.
    pub is_inherited: bool,
    pub node: Option<Arc<str>>,
    /// When it was asked for, until it runs.
    asked: Option<Instant>,
    /// It was named in a delete, or its loss has been reported.
    is_expected_to_leave: bool,
}

impl Life {
    pub fn asked_for(asked: Option<Instant>, now: Instant) -> Self {
        Self { since: now, is_inherited: false, node: None, asked, is_expected_to_leave: false }
    }

    pub fn inherited(now: Instant) -> Self {
        Self { is_inherited: true, ..Self::asked_for(None, now) }
    }

    pub fn set_node(&mut self, name: &str) {
        if (1..=LONGEST_NAME).contains(&name.len()) && self.node.as_deref() != Some(name) {
            self.node = Some(name.into());
        }
    }

    pub fn expect_to_leave(&mut self, is_expected: bool) {
        self.is_expected_to_leave = is_expected;
    }

    pub fn runs(&mut self, id: &InstanceId, now: Instant) -> Option<Event> {
        self.asked.take().map(|asked| Event::Launched { id: id.clone(), took: now - asked })
    }

    pub fn leaves(&mut self, id: &InstanceId) -> Option<Event> {
        (!std::mem::replace(&mut self.is_expected_to_leave, true)).then(|| Event::Lost(id.clone()))
    }
}
