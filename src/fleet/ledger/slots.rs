//! Capacity that has no machine, one unit at a time. docs/architecture.md draws the stages.

use std::{collections::HashSet, time::Duration};

use tokio::time::Instant;

use super::{
    PlaceholderIds, RequesterId, WriteId,
    counting::{count, take_one},
};
use crate::{
    cloud::{FailedLaunch, Failure, InstanceId},
    fleet::timing::{CLOCK_SKEW, FAILURE_LOOK_BACK, LAUNCH_DEADLINE, READ_LAG, REFUSED_LAUNCH},
};

pub struct Slots {
    /// Oldest first.
    all: Vec<Slot>,
    ids: PlaceholderIds,
    /// The latest failed launch that the cloud has shown, and how many different ones it has.
    failed_launches: (String, u64),
    failed_growth: Option<FailedGrowth>,
}

pub struct Slot {
    pub id: InstanceId,
    pub failure: Option<Failure>,
    stage: Stage,
    /// When it was asked for or noticed.
    opened: Instant,
    /// As `opened` until the cloud accepts it, and from then on when it was first sent.
    since: Instant,
    /// It came of an increase, not of a gap that opened by itself.
    asked_for: bool,
    requester: Option<RequesterId>,
    /// Its autoscaler went before the cloud had accepted it. It is dropped, unless the write that it is in lands.
    is_void: bool,
    /// How many failed launches had been seen before the cloud wanted it. Those say nothing about it.
    failures_before: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Unsent,
    /// In the write that is being sent, or whose outcome is unknown.
    Sent,
    /// The cloud wants it. With `launch_by`, it fails unless the cloud shows a launch by then.
    Awaited {
        write: Option<WriteId>,
        launch_by: Option<Instant>,
    },
    /// Failed, and known only to us.
    Refused {
        until: Instant,
    },
    /// The cloud wants it, but nobody waits for it any more.
    WrittenOff {
        may_give_back: bool,
    },
}

/// A growth whose operation has just failed. The cloud may yet take away the machines that it had listed for it.
struct FailedGrowth {
    failure: Failure,
    /// How many of its machines no slot carries the failure for.
    unreported: u32,
    until: Instant,
}

/// What has changed the gap between the size and the machines, other than machines coming and going as usual.
#[derive(Default, Clone, Copy)]
pub struct Change {
    /// How far someone else has lowered the size.
    pub withdrawn: u32,
    /// How many machines that we were asked for have left before they ran.
    pub lost_launches: u32,
}

impl Stage {
    fn refused(now: Instant) -> Self {
        Self::Refused { until: now + REFUSED_LAUNCH }
    }
}

impl Slot {
    pub fn since(&self) -> Instant {
        self.since
    }

    pub fn is_unsent(&self) -> bool {
        self.stage == Stage::Unsent
    }

    pub fn is_sent(&self) -> bool {
        self.stage == Stage::Sent
    }

    pub fn is_void(&self) -> bool {
        self.is_void
    }

    pub fn is_awaited(&self) -> bool {
        matches!(self.stage, Stage::Awaited { .. })
    }

    /// The write that made the cloud want it, if it is awaited and one did.
    pub fn awaited_from(&self) -> Option<WriteId> {
        if let Stage::Awaited { write, .. } = self.stage { write } else { None }
    }

    pub fn has_missed_launch(&self, now: Instant) -> bool {
        matches!(self.stage, Stage::Awaited { launch_by: Some(by), .. } if by <= now)
    }

    /// Whether a growth that has just failed may be why it has no machine.
    pub fn is_unexplained(&self) -> bool {
        matches!(self.stage, Stage::Refused { .. } | Stage::Awaited { write: None, .. })
    }

    fn is_written_off(&self) -> bool {
        matches!(self.stage, Stage::WrittenOff { .. })
    }

    fn is_to_give_back(&self) -> bool {
        matches!(self.stage, Stage::WrittenOff { may_give_back: true })
    }

    fn is_placeholder(&self) -> bool {
        !self.is_written_off()
    }
}

impl Slots {
    pub fn new(ids: PlaceholderIds) -> Self {
        Self { all: Vec::new(), ids, failed_launches: Default::default(), failed_growth: None }
    }

    pub fn ids(&self) -> &PlaceholderIds {
        &self.ids
    }

    /// The slots that the autoscaler is shown.
    pub fn placeholders(&self) -> impl Iterator<Item = &Slot> {
        self.all.iter().filter(|slot| slot.is_placeholder())
    }

    pub fn count(&self, chosen: impl Fn(&Slot) -> bool) -> u32 {
        count(self.all.iter().filter(|slot| chosen(slot)))
    }

    pub fn any_unfailed(&self, chosen: impl Fn(&Slot) -> bool) -> bool {
        self.all.iter().any(|slot| slot.failure.is_none() && chosen(slot))
    }

    pub fn unsent(&self) -> u32 {
        self.count(Slot::is_unsent)
    }

    pub fn sent(&self) -> u32 {
        self.count(Slot::is_sent)
    }

    pub fn written_off(&self) -> u32 {
        self.count(Slot::is_written_off)
    }

    pub fn to_give_back(&self) -> u32 {
        self.count(Slot::is_to_give_back)
    }

    /// The part of the size that has no machine.
    pub fn gap(&self) -> u32 {
        self.count(|slot| slot.is_awaited() || slot.is_written_off())
    }

    /// Placeholders that the size does not count.
    pub fn beyond_size(&self) -> u32 {
        self.count(|slot| slot.is_placeholder() && !slot.is_awaited())
    }

    /// Whether a machine that turns up now may be one that we were asked for.
    pub fn awaits_increase(&self) -> bool {
        self.all.iter().any(|slot| slot.asked_for && (slot.is_awaited() || slot.is_sent()))
    }

    /// When each machine that may turn up now was asked for, oldest first.
    pub fn times_asked(&self) -> Vec<Instant> {
        let expected = |slot: &&Slot| slot.asked_for && (slot.is_awaited() || slot.is_sent() || slot.is_written_off());
        self.all.iter().filter(expected).map(|slot| slot.opened).collect()
    }

    pub fn ask(&mut self, how_many: u32, requester: RequesterId, now: Instant) {
        self.add(how_many, Stage::Unsent, true, now);
        self.all.iter_mut().rev().take(how_many as usize).for_each(|slot| slot.requester = Some(requester));
    }

    pub fn void(&mut self, requester: RequesterId) {
        let own = self.all.iter_mut().filter(|slot| slot.requester == Some(requester) && slot.failure.is_none());
        own.for_each(|slot| slot.is_void = slot.is_unsent() || slot.is_sent());
    }

    /// Gives how many there were.
    pub fn drop_void(&mut self) -> u32 {
        u32::MAX - self.remove(u32::MAX, |slot| slot.is_void && slot.is_unsent())
    }

    pub fn send(&mut self, how_many: u32) {
        let failures = self.failed_launches.1;
        for slot in self.all.iter_mut().filter(|slot| slot.is_unsent()).take(how_many as usize) {
            (slot.stage, slot.failures_before) = (Stage::Sent, failures);
        }
    }

    /// Takes up to `how_many` slots out of a write that was not carried out for them.
    pub fn unsend(&mut self, how_many: u32, now: Instant) {
        for slot in self.all.iter_mut().rev().filter(|slot| slot.is_sent()).take(how_many as usize) {
            slot.stage = if slot.failure.is_some() { Stage::refused(now) } else { Stage::Unsent };
        }
    }

    /// The cloud now wants `count` more machines for the slots that were sent, `reused` of them in place of
    /// written-off ones. If slots were retired meanwhile, their machines are written off.
    pub fn accept(&mut self, write: WriteId, count: u32, mut reused: u32, first_sent: Instant, now: Instant) {
        self.remove(reused, Slot::is_written_off);
        self.add(count.saturating_sub(self.sent()), Stage::WrittenOff { may_give_back: true }, false, now);
        for slot in self.all.iter_mut().filter(|slot| slot.is_sent()) {
            let launch_by = take_one(&mut reused).then_some(now + LAUNCH_DEADLINE);
            (slot.stage, slot.since) = (Stage::Awaited { write: Some(write), launch_by }, first_sent);
            slot.is_void = false;
        }
    }

    /// Gives a write's launches a deadline, for when no operation will tell us that they failed.
    pub fn expect_launches(&mut self, of: WriteId, now: Instant) {
        for slot in &mut self.all {
            if let Stage::Awaited { write, launch_by } = &mut slot.stage
                && *write == Some(of)
            {
                launch_by.get_or_insert(now + LAUNCH_DEADLINE);
            }
        }
    }

    pub fn launches_are_under_way(&mut self) {
        for slot in &mut self.all {
            if let Stage::Awaited { launch_by, .. } = &mut slot.stage {
                *launch_by = None;
            }
        }
    }

    /// Takes placeholders out of the target and the list. What the cloud still wants of them is written off.
    pub fn retire(&mut self, ids: &HashSet<&InstanceId>) {
        self.all.retain_mut(|slot| {
            if slot.is_awaited() && ids.contains(&slot.id) {
                slot.stage = Stage::WrittenOff { may_give_back: true };
            }
            !slot.is_placeholder() || !ids.contains(&slot.id)
        });
    }

    pub fn gave_back(&mut self, how_many: u32) {
        // Machines may have filled some of them while the write was on its way.
        self.remove(how_many, Slot::is_to_give_back);
    }

    pub fn stop_giving_back(&mut self) {
        let to_give_back = self.all.iter_mut().filter(|slot| slot.is_to_give_back());
        to_give_back.for_each(|slot| slot.stage = Stage::WrittenOff { may_give_back: false });
    }

    /// Opens or fills slots until they make up the `gap` between the size and the machines.
    pub fn match_gap(&mut self, gap: u32, change: Change, now: Instant) {
        let known_gap = self.gap();
        let opened = gap.saturating_sub(known_gap);
        let relaunches = opened.min(change.lost_launches);
        self.add(relaunches, Stage::Awaited { write: None, launch_by: Some(now + LAUNCH_DEADLINE) }, true, now);
        self.add(opened - relaunches, Stage::Awaited { write: None, launch_by: None }, false, now);

        let closed = known_gap.saturating_sub(gap);
        self.withdraw(closed.min(change.withdrawn), now);
        let unmatched = self.remove(closed.saturating_sub(change.withdrawn), Slot::is_awaited);
        self.remove(unmatched, Slot::is_written_off);
    }

    /// Failed placeholders outlive the capacity that they stood for, or the autoscaler would never learn of them.
    fn withdraw(&mut self, how_many: u32, now: Instant) {
        let mut left = self.remove(how_many, Slot::is_written_off);
        for slot in &mut self.all {
            if slot.is_awaited() && slot.failure.is_some() && take_one(&mut left) {
                slot.stage = Stage::refused(now);
            }
        }
        self.remove(left, Slot::is_awaited);
    }

    /// Puts a failure on the chosen placeholders that have none; unsent ones will now never be sent. Gives their
    /// number, and whether we were asked for any of them.
    pub fn fail(&mut self, failure: &Failure, now: Instant, mut chosen: impl FnMut(&Slot) -> bool) -> (u32, bool) {
        let (mut failed, mut asked_for) = (0, false);
        let may_fail = |slot: &Slot| slot.is_placeholder() && slot.failure.is_none() && !slot.is_void;
        for slot in self.all.iter_mut().filter(|slot| may_fail(slot) && chosen(slot)) {
            if slot.is_unsent() {
                slot.stage = Stage::refused(now);
            }
            slot.failure = Some(failure.clone());
            failed += 1;
            asked_for |= slot.asked_for;
        }
        (failed, asked_for)
    }

    /// Notes the latest failed launch, and gives a test of whether a slot can owe its lack of a machine to it.
    pub fn launch_failed(&mut self, launch: &FailedLaunch, now: Instant) -> impl Fn(&Slot) -> bool + use<> {
        if launch.id != self.failed_launches.0 {
            self.failed_launches = (launch.id.clone(), self.failed_launches.1 + 1);
        }
        let (failures, age): (_, Duration) = (self.failed_launches.1, launch.age);
        move |slot| {
            let slack = if slot.asked_for { CLOCK_SKEW } else { FAILURE_LOOK_BACK };
            slot.is_awaited() && failures > slot.failures_before && age <= now - slot.since + slack
        }
    }

    /// Remembers a failed operation, for the `unreported` of its machines that the cloud still lists.
    pub fn growth_failed(&mut self, failure: &Failure, unreported: u32, now: Instant) {
        self.failed_growth = Some(FailedGrowth { failure: failure.clone(), unreported, until: now + READ_LAG });
    }

    /// The failure for what is left when such machines vanish. If their capacity was `withdrawn` too, this adds
    /// placeholders to carry it.
    pub fn blame_failed_growth(&mut self, withdrawn: u32, now: Instant) -> Option<Failure> {
        let growth = self.failed_growth.as_mut().filter(|growth| growth.unreported > 0 && now < growth.until)?;
        let (failure, lost) = (growth.failure.clone(), withdrawn.min(growth.unreported));
        growth.unreported -= lost;
        self.add(lost, Stage::refused(now), false, now);
        Some(failure)
    }

    pub fn expire(&mut self, now: Instant) {
        self.all.retain(|slot| !matches!(slot.stage, Stage::Refused { until } if until <= now));
    }

    pub fn clear(&mut self) {
        self.all.clear();
    }

    fn add(&mut self, how_many: u32, stage: Stage, asked_for: bool, since: Instant) {
        let failures_before = self.failed_launches.1;
        for _ in 0..how_many {
            let (id, failure, requester, is_void) = (self.ids.take(), None, None, false);
            self.all.push(Slot {
                id,
                failure,
                stage,
                opened: since,
                since,
                asked_for,
                requester,
                is_void,
                failures_before,
            });
        }
    }

    /// Removes the oldest of those chosen, and gives how many it fell short by.
    fn remove(&mut self, mut how_many: u32, chosen: impl Fn(&Slot) -> bool) -> u32 {
        if how_many > 0 {
            self.all.retain(|slot| !(chosen(slot) && take_one(&mut how_many)));
        }
        how_many
    }
}
