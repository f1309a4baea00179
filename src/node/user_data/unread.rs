//! The settings that user data has, or may have, and that could not be taken from it.

use std::collections::{BTreeMap, BTreeSet};

use crate::node::resource::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS};

#[derive(Debug, Default, PartialEq)]
pub struct Unread(pub BTreeMap<Cause, BTreeSet<Topic>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// A variable, a command or a condition decides it at boot.
    Computed,
    Malformed,
    TooLarge,
    OtherFormat,
}

/// What a setting bears on. A key is kept only if it is valid for a node, which would publish it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Resource(&'static str),
    Label(Option<String>),
    Taint(Option<String>),
}

impl Cause {
    /// Why this text is not a value.
    pub(super) fn of(text: &str) -> Self {
        if text.contains(['$', '`']) { Self::Computed } else { Self::Malformed }
    }
}

impl Unread {
    pub(super) fn add(&mut self, cause: Cause, topics: impl IntoIterator<Item = Topic>) {
        for topic in topics {
            self.0.entry(cause).or_default().insert(topic);
        }
    }

    pub(super) fn add_all(&mut self, cause: Cause) {
        self.add(cause, [PODS, CPU, MEMORY, EPHEMERAL_STORAGE].map(Topic::Resource));
        self.add(cause, [Topic::Label(None), Topic::Taint(None)]);
    }
}
