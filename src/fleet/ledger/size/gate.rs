//! When a size may be set. It replaces whatever is there, so it is safe only if its read lacks no write of ours.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    cloud::Action,
    fleet::{
        ledger::writes::{Attempt, State, Writes},
        timing::{FRESH_READ, RUNNING_DELETE},
    },
};

/// A read that has ended this very moment. Nothing else is good enough to compute a size from.
#[derive(Debug, Clone, Copy, Default)]
pub struct Basis {
    /// It listed the machines, and brought no bad news for the first time.
    pub is_usable: bool,
    /// When it began, if it is current.
    pub current_as_of: Option<Instant>,
    /// It told of every launch that is under way, and of any surge.
    pub has_activity: bool,
}

/// Why the group may not grow now, in the words that users are told.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum WhyNot {
    #[error("reads may not yet show what the previous server wrote (see --startup-wait)")]
    Starting { until: Instant },
    #[error("an earlier write could still land, or be missing from a read")]
    MayLand { until: Instant },
    #[error("the cloud's reads do not show our previous write yet")]
    NoCurrentRead,
    #[error("a read of the group took {} s, which makes it too old to set a size from", .0.as_secs())]
    OldRead(Duration),
}

/// Gives the time by which a size must have left. `read` is when a current read began that has just ended, and
/// reads show what the previous server wrote from `started`. The cloud itself refuses a size that `is_conditional` if
/// any other was set after its read.
pub fn pass<'a>(
    others: impl Iterator<Item = &'a Attempt>,
    is_conditional: bool,
    started: Option<Instant>,
    read: Option<Instant>,
    now: Instant,
) -> Result<Option<Instant>, WhyNot> {
    let others = others.filter(|write| !(is_conditional && is_resize(write) && write.state == State::Ended));
    let landed = others.filter_map(may_change_size_until).max();
    match (started, landed, read.filter(|_| read >= landed.max(started))) {
        (Some(until), ..) if now < until => Err(WhyNot::Starting { until }),
        (_, Some(until), _) if now < until => Err(WhyNot::MayLand { until }),
        (.., None) => Err(WhyNot::NoCurrentRead),
        _ if is_conditional => Ok(None),
        (.., Some(began)) if now <= began + FRESH_READ => Ok(Some(began + FRESH_READ)),
        (.., Some(began)) => Err(WhyNot::OldRead(now - began)),
    }
}

/// A delete's operation can change the size as it ends, and not even a condition on a size notices that.
fn may_change_size_until(write: &Attempt) -> Option<Instant> {
    match write.state {
        State::Running(since) if write.is_delete() => write.lands_by().max(Some(since + RUNNING_DELETE)),
        _ => write.lands_by(),
    }
}

/// Whether a delete of ours may still change the size, or be missing from a read.
pub fn has_unsettled_delete(writes: &Writes, now: Instant) -> bool {
    writes
        .iter()
        .any(|write| write.is_delete() && (!write.must_show_at(now) || may_change_size_until(write) > Some(now)))
}

/// Until when a size of ours could land. It would undo any launch or delete that went before it.
pub fn size_may_land(writes: &Writes, now: Instant) -> Option<Instant> {
    writes.iter().filter(|write| is_resize(write)).filter_map(Attempt::lands_by).max().filter(|until| now < *until)
}

fn is_resize(write: &Attempt) -> bool {
    matches!(write.action, Action::Resize { .. })
}
