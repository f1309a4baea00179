//! The error of every parser here.

use super::odd_space::OddSpace;

/// Text that does not follow the grammar expected of it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}{}", OddSpace::note_on(text))]
pub struct Invalid {
    text: String,
    /// What would have been right. Unlike the whole error, it quotes no input.
    pub expected: &'static str,
}

impl Invalid {
    pub fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.chars().take(200).collect(), expected }
    }
}
