//! The part of the size that has no machine. Each unit of it is an awaited slot, whoever asked for it.
//!
//! One that the autoscaler has retired is *written off*: the cloud still wants it, but nobody waits for it. A later
//! increase reuses it, or it is given back by lowering the size.

use tokio::time::Instant;

use crate::{
    cloud::{Activity, Lowering, Size},
    fleet::{
        ledger::{
            record::Record,
            slots::{Slot, Stage},
        },
        timing::{CLOCK_SKEW, FAILURE_LOOK_BACK},
    },
};

#[derive(Default)]
pub struct Gap {
    activity: Activity,
    /// The latest failed launch that the cloud has shown, and when it first did.
    last_failure: Option<(String, Instant)>,
    /// How many were written off when the cloud last would not take them back.
    kept: u32,
    /// Some were reused, and the cloud may have stopped trying to launch them.
    pub needs_reminder: bool,
}

pub fn written_off(record: &Record) -> u32 {
    record.launches.slots.count(is_written_off)
}

pub fn is_written_off(slot: &Slot) -> bool {
    slot.is_awaited() && slot.is_retired
}

impl Gap {
    /// Opens or closes slots until they make up the gap that a current read shows.
    pub fn take_read(&mut self, record: &mut Record, gap: u32, now: Instant) {
        let (slots, writes) = (&mut record.launches.slots, &record.writes);
        let known = slots.count(Slot::is_awaited);
        (known..gap).for_each(|_| _ = slots.add(Stage::Awaited { write: None, launch_by: None }, None, now));

        let mut left = known.saturating_sub(gap);
        left -= slots.remove(left, is_written_off);
        left -= slots.remove(left, |slot| slot.is_awaited() && slot.asked.is_none());
        // A failure outlives the capacity that it stood for, or the autoscaler would never learn of it.
        for slot in slots.chosen(|slot| slot.is_awaited() && slot.failure.is_some()).take(left as usize) {
            slot.stage = Stage::refused(now);
            left -= 1;
        }
        // So does the wait for an operation, which may be about to tell us why the capacity has gone.
        slots.remove(left, |slot| slot.is_awaited() && writes.running().all(|it| Some(it.id) != slot.write()));

        let stage = Stage::Awaited { write: None, launch_by: Some(record.launch_deadline(now)) };
        let slots = &mut record.launches.slots;
        let reused = slots.remove(slots.count(Slot::is_unsent), is_written_off);
        slots.chosen(Slot::is_unsent).take(reused as usize).for_each(|slot| (slot.stage, slot.tried) = (stage, now));
        self.needs_reminder =
            (self.needs_reminder || reused > 0) && slots.count(|it| it.is_awaited() && it.is_open()) > 0;
        self.kept = self.kept.min(written_off(record));
    }

    /// Puts the cloud's reason for not launching on the placeholders that it concerns.
    pub fn take_activity(&mut self, record: &mut Record, activity: Activity, now: Instant) {
        if activity.under_way > 0 {
            let awaited = record.launches.slots.chosen(Slot::is_awaited);
            awaited.for_each(|slot| slot.stage = Stage::Awaited { write: slot.write(), launch_by: None });
        } else if let Some(launch) = &activity.failed {
            let known = self.last_failure.take().filter(|(id, _)| *id == launch.id);
            let (_, first_seen) = *self.last_failure.insert(known.unwrap_or_else(|| (launch.id.clone(), now)));
            record.launches.fail(&launch.failure, now, |slot| match slot.asked {
                _ if !slot.is_awaited() => false,
                Some(_) => slot.tried < first_seen && launch.age <= now - slot.tried + CLOCK_SKEW,
                None => slot.tried <= first_seen && launch.age <= now - slot.tried + FAILURE_LOOK_BACK,
            });
        }
        self.activity = activity;
    }

    /// Until more is written off.
    pub fn stop_giving_back(&mut self, record: &Record) {
        self.kept = written_off(record);
    }

    /// How far the size can be lowered with no machine that the cloud could pick, should a launch begin just then.
    pub fn spare(&self, record: &Record, size: &Size, believed: u32) -> u32 {
        let written_off = written_off(record);
        if written_off <= self.kept || self.activity.may_be_more || record.machines.staying > size.protected {
            return 0;
        }
        match size.lowering {
            Lowering::DownTo(floor) => {
                let unclaimed = record.launches.slots.count(Slot::is_awaited).saturating_sub(self.activity.under_way);
                written_off.min(unclaimed).min(believed.saturating_sub(floor).saturating_sub(record.deletes.pending()))
            }
            Lowering::OnlyToZero if written_off == believed => believed,
            Lowering::OnlyToZero | Lowering::Never => 0,
        }
    }
}
