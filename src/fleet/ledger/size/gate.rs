//! When a size may be set. It replaces whatever is there, so it is safe only if its read lacks no write of ours.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    cloud::RequestId,
    fleet::{
        ledger::writes::{Action, Attempt, State, Writes},
        timing::{FRESH_READ, RUNNING_DELETE},
    },
};

/// A read that has ended this very moment. Nothing else is good enough to compute a size from.
#[derive(Debug, Clone, Copy)]
pub struct Basis {
    pub began: Instant,
    /// It listed the machines, and brought no bad news for the first time.
    pub is_usable: bool,
    pub is_current: bool,
    /// It told of every launch that is under way, and of any surge.
    pub has_activity: bool,
}

impl Basis {
    pub fn unusable(began: Instant) -> Self {
        Self { began, is_usable: false, is_current: false, has_activity: false }
    }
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

pub struct Gate<'a> {
    pub writes: &'a Writes,
    /// The cloud itself refuses the write if any size was set after its read.
    pub is_conditional: bool,
    /// From this time, reads show whatever the previous server wrote, if that matters.
    pub started: Option<Instant>,
    pub repeats: Option<RequestId>,
}

impl Gate<'_> {
    /// `read` is when a current read began that has just ended. Gives the time by which the write must have left.
    pub fn pass(&self, read: Option<Instant>, now: Instant) -> Result<Option<Instant>, WhyNot> {
        let others = self.writes.iter().filter(|write| Some(write.id) != self.repeats);
        let others = others.filter(|write| !(self.is_conditional && is_resize(write) && write.state == State::Ended));
        let landed = others.filter_map(may_change_size_until).max();
        if let Some(until) = self.started.filter(|until| now < *until) {
            return Err(WhyNot::Starting { until });
        }
        if let Some(until) = landed.filter(|until| now < *until) {
            return Err(WhyNot::MayLand { until });
        }
        let began = read.filter(|began| Some(*began) >= landed.max(self.started)).ok_or(WhyNot::NoCurrentRead)?;
        match began + FRESH_READ {
            _ if self.is_conditional => Ok(None),
            send_by if now <= send_by => Ok(Some(send_by)),
            _ => Err(WhyNot::OldRead(now - began)),
        }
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
        .any(|write| write.is_delete() && (!write.is_shown_at(now) || may_change_size_until(write) > Some(now)))
}

/// Until when a size of ours could land. It would undo any launch or delete that went before it.
pub fn size_may_land(writes: &Writes, now: Instant) -> Option<Instant> {
    writes.iter().filter(|write| is_resize(write)).filter_map(Attempt::lands_by).max().filter(|until| now < *until)
}

fn is_resize(write: &Attempt) -> bool {
    matches!(write.action, Action::Resize { .. })
}
