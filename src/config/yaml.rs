//! How the YAML reader is set up, and its errors in a user's words.

use anyhow::anyhow;
use serde_saphyr::{Error, Options, UserMessageFormatter, budget::BudgetBreach};

use crate::{
    cloud::plain_text,
    node::odd_space::{OddSpace, as_it_looks},
};

/// With every alias written out. Room for 10,000 groups that share 40 labels.
const MAX_VALUES: usize = 1_000_000;
const MAX_TEXT_BYTES: usize = 64 << 20;

/// An alias bomb is stopped by what it expands to. How often an anchor is used says nothing about that.
pub fn options() -> Options {
    options_with_room(0)
}

/// For a text of any length, which may hold that many bytes more than its aliases add.
pub fn options_with_room(bytes: usize) -> Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: MAX_VALUES + bytes,
            max_total_scalar_bytes: MAX_TEXT_BYTES + bytes,
            // A list or a map is two events.
            max_events: 2 * (MAX_VALUES + bytes),
            max_documents: MAX_VALUES,
            max_aliases: MAX_VALUES,
            max_merge_keys: MAX_VALUES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 2 * MAX_VALUES },
        // Otherwise the reader keeps comments, and refuses a long run of them.
        emit_comments: false,
    }
}

/// Leaves out the reader's excerpt of the file, which could show a kube-env.
pub fn describe(error: &Error, origin: &str) -> anyhow::Error {
    let text = if is_too_large(error) {
        let mib = MAX_TEXT_BYTES >> 20;
        format!("with its aliases written out, the file is beyond the limit of {MAX_VALUES} values or {mib} MiB")
    } else {
        plain_text(&error.without_snippet().render_with_formatter(&UserMessageFormatter))
            .replace("expected sequence start", "expected a list")
            .replace("expected mapping start", "expected keys and values")
            .replace("null is not allowed here", "the value is missing; give one, or remove the key")
            .replace("while scanning a plain scalar, found a tab", "indent with spaces, not tabs")
            .replace("tabs disallowed within this context", "indent with spaces, not tabs")
    };
    match error.location() {
        Some(at) => {
            let cause = text.replace(&format!(" at line {}, column {}", at.line(), at.column()), "");
            anyhow!("{origin}, line {}: {cause}", at.line())
        }
        None => anyhow!("{origin}: {text}"),
    }
}

pub fn is_too_large(error: &Error) -> bool {
    match error.without_snippet() {
        Error::AliasError { error, .. } => is_too_large(error),
        Error::Budget { breach, .. } => {
            use BudgetBreach::{Events, Nodes, RecordedAnchorBytes, RecordedAnchorEvents, ScalarBytes};
            matches!(
                breach,
                Events { .. }
                    | Nodes { .. }
                    | ScalarBytes { .. }
                    | RecordedAnchorEvents { .. }
                    | RecordedAnchorBytes { .. }
            )
        }
        Error::AliasReplayLimitExceeded { .. } => true,
        _ => false,
    }
}

/// Finds the odd space that made `text` fail, if one did, and describes it.
///
/// To YAML such a space is a letter, so the error may be about another line, while one in a comment does no harm. The
/// one at fault is the first whose removal changes the outcome.
pub fn blame_odd_space(text: &str, origin: &str, fails_alike: impl Fn(&str) -> bool) -> Option<anyhow::Error> {
    let suspects: Vec<_> = text.char_indices().filter_map(|(at, c)| Some((at, c, OddSpace::new(c)?))).collect();
    let harmless = suspects.partition_point(|(at, c, _)| {
        let (fixed, rest) = text.split_at(at + c.len_utf8());
        fails_alike(&(as_it_looks(fixed) + rest))
    });
    let (at, _, space) = suspects.get(harmless)?;
    let (line, before) = (1..).zip(text[..*at].split('\n')).last()?;
    let column = before.chars().count() + 1;
    Some(anyhow!("{origin}, line {line}: column {column} has {space}; delete it, or type a plain space in its place"))
}
