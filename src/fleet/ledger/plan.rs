//! The next write to make. One goes at a time, and waiting requests of one kind go together.

use tokio::time::Instant;

use super::{
    Ledger, Retry, WriteId, count,
    machines::RemovalStage,
    placeholders::Stage,
    writes::{Purpose, Unfinished},
};
use crate::{
    cloud::{Growth, InstanceId},
    fleet::timing::DELETE_PRIORITY,
};

/// How often a write whose outcome is unknown is sent again before we only wait for reads to tell.
const MOST_REPEATS: u32 = 4;

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Make this write, then call [`Ledger::write_ended`].
    Write(Write),
    /// Read the group, then ask again.
    Read,
    /// Ask again when the ledger changes, or at this time.
    Wait(Option<Instant>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Write {
    /// The same for a repeat, which must carry the same request id.
    pub id: WriteId,
    pub action: Action,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Resize { from: u32, to: u32 },
    Create { count: u32, taken: Vec<InstanceId> },
    Delete(Vec<InstanceId>),
}

impl Ledger {
    /// `fresh` says that a read has ended this very moment and was trusted. Nothing else is good enough to compute
    /// a size from.
    pub fn next_step(&mut self, fresh: bool, now: Instant) -> Step {
        self.expire(now);
        if !self.has_work() {
            self.times.next_read.attempts = 0;
            return Step::Wait(None);
        }
        if now < self.times.next_write.at {
            return Step::Wait(Some(self.times.next_write.at));
        }
        let write = if self.unfinished.is_some() { self.repeat(fresh) } else { self.begin(fresh, now) };
        if let Some(write) = write {
            self.times.next_read = Retry::at(now);
            return Step::Write(write);
        }
        let next_read = self.times.next_read.at.max(self.times.reads_quiet_until);
        if now < next_read {
            return Step::Wait(Some(next_read));
        }
        self.times.next_read.back_off(now, None);
        Step::Read
    }

    /// Whether a write is owed, on the wire or in doubt.
    pub fn has_work(&self) -> bool {
        if self.is_gone() {
            return self.is_writing();
        }
        self.unfinished.is_some()
            || self.placeholders_in(Stage::Unsent).next().is_some()
            || self.unaccepted_removals() > 0
            || self.spare_capacity() > 0
            || self.endangered_machines() > 0
    }

    /// Whether a launch may yet turn out to have slipped in as capacity was given back.
    pub fn is_watching_give_back(&self) -> bool {
        self.given_back.is_some()
    }

    fn repeat(&mut self, fresh: bool) -> Option<Write> {
        let unfinished = self.unfinished.as_ref()?;
        let still_wanted = match unfinished.purpose {
            Purpose::Grow { .. } => {
                let mut sending = self.placeholders_in(Stage::Sending).peekable();
                sending.peek().is_some() && sending.all(|placeholder| placeholder.failure.is_none())
            }
            Purpose::Remove | Purpose::Repair => true,
            Purpose::GiveBack => false,
        };
        let safe = match unfinished.write.action {
            // Machines may have left since the first attempt, or a failed delete may have put some back.
            Action::Resize { from, to } => fresh && (from, to) == (self.size, self.size_for(unfinished.purpose)),
            Action::Create { .. } => true,
            Action::Delete(_) => self.cloud.style.delete_is_repeatable,
        };
        let unfinished = self.unfinished.as_mut().filter(|it| still_wanted && safe && it.repeats < MOST_REPEATS)?;
        unfinished.repeats += 1;
        unfinished.on_the_wire = true;
        Some(unfinished.write.clone())
    }

    fn begin(&mut self, fresh: bool, now: Instant) -> Option<Write> {
        let (purpose, action) = if self.endangered_machines() > 0 {
            fresh.then(|| self.resize_for(Purpose::Repair))?
        } else if let Some(ids) = self.begin_removal() {
            (Purpose::Remove, Action::Delete(ids))
        } else if self.placeholders_in(Stage::Unsent).next().is_some() {
            self.begin_growth(fresh)?
        } else {
            (fresh && self.spare_capacity() > 0).then(|| self.resize_for(Purpose::GiveBack))?
        };
        self.last_write += 1;
        let write = Write { id: self.last_write, action };
        self.unfinished = Some(Unfinished::new(write.clone(), purpose, self.last_failed_launch.1, now));
        Some(write)
    }

    fn begin_removal(&mut self) -> Option<Vec<InstanceId>> {
        let cut_off = self.placeholders_in(Stage::Unsent).next().map(|oldest| oldest.since + DELETE_PRIORITY);
        let mut ready = self.removals.iter_mut().filter(|(_, removal)| {
            removal.stage == RemovalStage::Queued && !removal.needs_read && cut_off.is_none_or(|at| removal.since <= at)
        });
        let first = ready.next()?;
        let room = if first.1.alone { 0 } else { self.cloud.style.delete_batch.saturating_sub(1) };
        let batch = std::iter::once(first).chain(ready.filter(|(_, removal)| !removal.alone).take(room));
        let ids = batch.map(|(id, removal)| {
            removal.stage = RemovalStage::Sending;
            id.clone()
        });
        Some(ids.collect())
    }

    fn begin_growth(&mut self, fresh: bool) -> Option<(Purpose, Action)> {
        let growth = self.cloud.style.growth;
        // Written-off capacity is taken up in place of new, so we have to be sure that the cloud still wants it.
        if !fresh && (growth == Growth::Absolute || self.written_off > 0) {
            return None;
        }
        let batch = if let Growth::Named { batch } = growth { batch.max(1) } else { u32::MAX };
        let unsent = self.placeholders.iter_mut().filter(|placeholder| placeholder.stage == Stage::Unsent);
        let count = count(unsent.take(batch as usize).map(|placeholder| placeholder.stage = Stage::Sending));
        let taken_up = count.min(self.written_off);
        let purpose = Purpose::Grow { count, taken_up };
        if growth == Growth::Absolute {
            return Some(self.resize_for(purpose));
        }
        let announced = self.placeholders.iter().map(|placeholder| &placeholder.id);
        let announced = announced.filter(|id| !self.placeholder_ids.could_have_made(id));
        let taken = self.machines.listed.keys().chain(self.machines.departed.keys()).chain(announced);
        Some((purpose, Action::Create { count: count - taken_up, taken: taken.cloned().collect() }))
    }

    fn resize_for(&self, purpose: Purpose) -> (Purpose, Action) {
        (purpose, Action::Resize { from: self.size, to: self.size_for(purpose) })
    }

    /// Every absolute size that we write comes from here.
    fn size_for(&self, purpose: Purpose) -> u32 {
        match purpose {
            Purpose::Grow { count, taken_up } => (self.size + count - taken_up).max(self.counted_machines()),
            Purpose::Repair => self.size + self.endangered_machines(),
            Purpose::GiveBack => self.size - self.spare_capacity(),
            Purpose::Remove => self.size,
        }
    }

    /// How far the size can be lowered without touching a machine, a launch under way or the cloud's own minimum.
    fn spare_capacity(&self) -> u32 {
        let (Some(owed), Some(floor)) = (self.to_give_back, self.cloud.floor) else { return 0 };
        // So soon after growing, launches may be under way that no read shows yet, unless they are seen to fail.
        let are_failing = self.cloud.failed_launch.is_some() && self.last_failed_launch.1 > self.failures_before_growth;
        if !are_failing && self.earlier_sizes.iter().any(|earlier| earlier.size < self.size) {
            return 0;
        }
        let unclaimed = self.gap().saturating_sub(self.cloud.launching);
        let above_floor = self.size.saturating_sub(floor).saturating_sub(self.unaccepted_removals());
        owed.count.min(self.written_off).min(unclaimed).min(above_floor)
    }

    /// Machines that launched just as we gave capacity back. The cloud will remove as many unless the size goes up.
    fn endangered_machines(&self) -> u32 {
        let Some(given) = self.given_back else { return 0 };
        given.count.min(self.counted_machines().saturating_add(self.cloud.launching).saturating_sub(self.size))
    }
}
