//! Machines that are wanted and do not exist, one slot for each. docs/architecture.md draws the stages.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::{machines::Origin, placeholder_ids::PlaceholderIds};
use crate::{
    cloud::{Failure, InstanceId, RequestId},
    fleet::timing::REFUSED_LAUNCH,
};

/// Tells one connection's requests from those of the others.
pub type RequesterId = u64;

#[derive(Default)]
pub struct Slots {
    /// Oldest first.
    all: VecDeque<Slot>,
    pub ids: PlaceholderIds,
}

pub struct Slot {
    pub id: InstanceId,
    pub stage: Stage,
    pub failure: Option<Failure>,
    /// When it was asked for. Not set for a gap that opened by itself.
    pub asked: Option<Instant>,
    /// Since when the cloud may have been trying to launch it.
    pub tried: Instant,
    /// Its time to be sent runs from here. Each launch that succeeds in that time restarts it.
    pub waits_since: Instant,
    pub requester: Option<RequesterId>,
    /// Its autoscaler went before the cloud had accepted it. It is dropped, unless the write that it is in lands.
    pub is_orphaned: bool,
    /// Nobody waits for it any more, but the cloud may still bring its machine.
    pub is_retired: bool,
    /// A read has shown its machine before its write had an answer. It stays in case the answer says otherwise.
    pub is_filled: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Unsent,
    /// In a write that is being sent, or whose outcome is unknown.
    Sent(RequestId),
    /// The cloud wants it. With `launch_by`, it fails unless the cloud shows a launch by then.
    Awaited {
        write: Option<RequestId>,
        launch_by: Option<Instant>,
    },
    /// Failed, and known only to us.
    Refused {
        until: Instant,
    },
}

impl Stage {
    pub fn refused(now: Instant) -> Self {
        Self::Refused { until: now + REFUSED_LAUNCH }
    }
}

impl Slot {
    /// Whether it is in the target, and in the list that the autoscaler is shown.
    pub fn is_placeholder(&self) -> bool {
        !self.is_retired && !self.is_filled
    }

    /// Whether the autoscaler is waiting for it.
    pub fn is_open(&self) -> bool {
        self.is_placeholder() && self.failure.is_none()
    }

    pub fn is_unsent(&self) -> bool {
        self.stage == Stage::Unsent
    }

    /// Whether the cloud has yet to answer for it.
    pub fn is_unanswered(&self) -> bool {
        matches!(self.stage, Stage::Unsent | Stage::Sent(_))
    }

    pub fn is_awaited(&self) -> bool {
        matches!(self.stage, Stage::Awaited { .. })
    }

    /// Whether the cloud may bring its machine, with no further write of ours.
    pub fn may_come(&self) -> bool {
        !self.is_filled && matches!(self.stage, Stage::Sent(_) | Stage::Awaited { .. })
    }

    pub fn write(&self) -> Option<RequestId> {
        match self.stage {
            Stage::Sent(write) => Some(write),
            Stage::Awaited { write, .. } => write,
            Stage::Unsent | Stage::Refused { .. } => None,
        }
    }
}

impl Slots {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Slot> {
        self.all.iter()
    }

    pub fn chosen(&mut self, chosen: impl Fn(&Slot) -> bool) -> impl DoubleEndedIterator<Item = &mut Slot> {
        self.all.iter_mut().filter(move |slot| chosen(slot))
    }

    pub fn count(&self, chosen: impl Fn(&Slot) -> bool) -> u32 {
        self.iter().filter(|slot| chosen(slot)).count() as u32
    }

    pub fn add(&mut self, stage: Stage, asked: Option<Instant>, now: Instant) -> &mut Slot {
        let (id, tried, waits_since) = (self.ids.take(), asked.unwrap_or(now), now);
        let (failure, requester, is_orphaned, is_retired, is_filled) = Default::default();
        let slot =
            Slot { id, stage, failure, asked, tried, waits_since, requester, is_orphaned, is_retired, is_filled };
        self.all.push_back_mut(slot)
    }

    /// Removes up to `most` of those chosen, oldest first, and gives how many that was.
    pub fn remove(&mut self, most: u32, chosen: impl Fn(&Slot) -> bool) -> u32 {
        let (before, mut turns) = (self.all.len(), 0..most);
        self.all.retain(|slot| !(chosen(slot) && turns.next().is_some()));
        (before - self.all.len()) as u32
    }

    /// Gives a new machine one of the chosen slots, if any is left. Those that are waited for come first.
    pub fn fill(&mut self, chosen: impl Fn(&Slot) -> bool) -> Option<Origin> {
        let find = |is_retired| self.iter().position(|it| it.may_come() && it.is_retired == is_retired && chosen(it));
        let index = find(false).or_else(|| find(true))?;
        let slot = &mut self.all[index];
        slot.is_filled = true;
        let origin = slot.asked.map(|asked| Origin { asked, write: slot.write(), is_awaited: !slot.is_retired });
        if slot.is_awaited() {
            self.all.remove(index);
        }
        origin
    }

    /// Takes back that up to `most` of a write's slots were filled. No placeholder's id is used twice.
    pub fn unfill(&mut self, write: RequestId, most: u32) {
        let filled = self.all.iter_mut().filter(|slot| slot.stage == Stage::Sent(write) && slot.is_filled);
        filled.take(most as usize).for_each(|slot| (slot.id, slot.is_filled) = (self.ids.take(), false));
    }
}
