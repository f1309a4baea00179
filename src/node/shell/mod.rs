//! Reads shell scripts without running them, for user data and for the autoscaler's command line.
//!
//! It takes any text, in one pass and with no recursion, since a script may be damaged or hostile. `brush-parser`, the
//! well-kept crate for this, recurses as deep as a script nests, and keeps what it has read, secrets too, in a cache.

mod commands;
mod flow;
mod words;

pub use self::{
    commands::{Command, parse},
    flow::Flow,
    words::{COMPUTED, Part, Word, is_name, mask},
};
