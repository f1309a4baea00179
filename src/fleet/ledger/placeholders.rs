//! Capacity that is wanted but has no machine.

use tokio::time::Instant;

use super::{Allowance, Event, Ledger, WriteId, count, machines::Machine};
use crate::{
    cloud::{Failure, InstanceId},
    fleet::timing::{GIVE_BACK, REFUSED_LAUNCH},
};

const SCHEME: &str = "outrigger://";

/// Hands out ids that are never used twice, so that one the autoscaler has cached cannot name later capacity.
pub struct PlaceholderIds {
    prefix: String,
    next: u64,
}

impl PlaceholderIds {
    pub fn new(group: &str, process_nonce: u64, first: u64) -> Self {
        Self { prefix: format!("{SCHEME}{group}/{process_nonce:x}-"), next: first }
    }

    fn take(&mut self) -> InstanceId {
        self.next += 1;
        format!("{}{}", self.prefix, self.next - 1).into()
    }

    /// Whether the id is a placeholder's of this group, from any process.
    pub(super) fn could_have_made(&self, id: &InstanceId) -> bool {
        placeholder_group(id.as_str()).is_some_and(|group| split_group(&self.prefix).is_some_and(|own| own.0 == group))
    }
}

fn split_group(id: &str) -> Option<(&str, &str)> {
    id.strip_prefix(SCHEME)?.rsplit_once('/')
}

/// The group that a well-formed placeholder id names.
pub fn placeholder_group(id: &str) -> Option<&str> {
    let (group, tail) = split_group(id)?;
    let (nonce, serial) = tail.rsplit_once('-')?;
    let made_of = |text: &str, class: fn(&u8) -> bool| !text.is_empty() && text.as_bytes().iter().all(class);
    (made_of(nonce, u8::is_ascii_alphanumeric) && made_of(serial, u8::is_ascii_digit)).then_some(group)
}

pub(super) struct Placeholder {
    /// Ours, until the cloud says what the machine will be called.
    pub id: InstanceId,
    pub stage: Stage,
    pub failure: Option<Failure>,
    /// When it was asked for or noticed; once sent, when that was.
    pub since: Instant,
    /// It came of an increase, not of a gap that opened by itself.
    pub asked_for: bool,
    /// How many failed launches had been seen by `since`. Those say nothing about it.
    pub failures_before: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Unsent,
    /// Part of the unfinished write.
    Sending,
    /// Part of the gap. With `launch_by`, it fails unless the cloud shows a launch by then.
    Awaited {
        write: Option<WriteId>,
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

impl Placeholder {
    pub fn is_awaited(&self) -> bool {
        matches!(self.stage, Stage::Awaited { .. })
    }

    /// Whether a machine that turns up now may be the one that we were asked for.
    pub fn is_awaited_increase(&self) -> bool {
        self.asked_for && (self.is_awaited() || self.stage == Stage::Sending)
    }
}

impl Ledger {
    /// Where a later ledger of this group has to start numbering.
    pub fn next_placeholder(&self) -> u64 {
        self.placeholder_ids.next
    }

    pub(super) fn add_placeholders(&mut self, how_many: u32, stage: Stage, asked_for: bool, now: Instant) {
        let failures_before = self.last_failed_launch.1;
        for _ in 0..how_many {
            let id = self.placeholder_ids.take();
            self.placeholders.push(Placeholder { id, stage, failure: None, since: now, asked_for, failures_before });
        }
    }

    pub(super) fn placeholders_in(&self, stage: Stage) -> impl Iterator<Item = &Placeholder> {
        self.placeholders.iter().filter(move |placeholder| placeholder.stage == stage)
    }

    /// The gap as it stands in the books.
    pub(super) fn gap(&self) -> u32 {
        count(self.placeholders.iter().filter(|placeholder| placeholder.is_awaited())) + self.written_off
    }

    /// Makes the gap in the books match the size and the machines. `withdrawn` is how far someone else has just
    /// lowered the size; any other shrinking of the gap means that machines have turned up.
    pub(super) fn reconcile(&mut self, withdrawn: u32, now: Instant) {
        if self.is_gone() {
            self.remove_placeholders(now, |_| true);
            return;
        }
        self.placeholders.retain(|placeholder| !self.machines.listed.contains_key(&placeholder.id));
        let (booked, actual) = (self.gap(), self.size.saturating_sub(self.counted_machines()));
        let opened = Stage::Awaited { write: None, launch_by: None };
        self.add_placeholders(actual.saturating_sub(booked), opened, false, now);

        let excess = booked.saturating_sub(actual);
        self.withdraw(excess.min(withdrawn), now);
        let mut filled = excess.saturating_sub(withdrawn);
        self.remove_placeholders(now, |placeholder| placeholder.is_awaited() && take_one(&mut filled));
        self.written_off = self.written_off.saturating_sub(filled);
        self.drop_unsent_above_max(now);
    }

    /// The group may have grown by other means since an increase was accepted, and not every cloud knows our max.
    fn drop_unsent_above_max(&mut self, now: Instant) {
        let wanted = self.size.saturating_sub(self.written_off + self.unaccepted_removals());
        let mut room = self.cloud.bounds.max.saturating_sub(wanted + count(self.placeholders_in(Stage::Sending)));
        self.remove_placeholders(now, |placeholder| placeholder.stage == Stage::Unsent && !take_one(&mut room));
    }

    /// Failed placeholders outlive the capacity that they stood for, or the autoscaler would never learn of them.
    fn withdraw(&mut self, how_many: u32, now: Instant) {
        let mut left = how_many.saturating_sub(self.written_off);
        self.written_off = self.written_off.saturating_sub(how_many);
        for placeholder in &mut self.placeholders {
            if placeholder.is_awaited() && placeholder.failure.is_some() && take_one(&mut left) {
                placeholder.stage = Stage::refused(now);
            }
        }
        self.remove_placeholders(now, |placeholder| placeholder.is_awaited() && take_one(&mut left));
    }

    /// Takes placeholders out of the target and the list. What the cloud still wants of them is written off.
    pub(super) fn retire(&mut self, now: Instant, chosen: impl FnMut(&Placeholder) -> bool) {
        let awaited = self.remove_placeholders(now, chosen);
        self.write_off(awaited, now);
    }

    pub(super) fn write_off(&mut self, how_many: u32, now: Instant) {
        if how_many > 0 {
            self.written_off += how_many;
            let count = self.to_give_back.map_or(0, |owed| owed.count).saturating_add(how_many).min(self.written_off);
            self.to_give_back = Some(Allowance { count, until: now + GIVE_BACK });
            self.times.touched = Some(now);
        }
    }

    /// Gives how many of those removed were part of the gap.
    pub(super) fn remove_placeholders(&mut self, now: Instant, mut chosen: impl FnMut(&Placeholder) -> bool) -> u32 {
        let mut awaited = 0;
        for placeholder in self.placeholders.extract_if(.., |placeholder| chosen(placeholder)) {
            awaited += u32::from(placeholder.is_awaited());
            if !self.placeholder_ids.could_have_made(&placeholder.id) {
                self.events.push(Event::Released(placeholder.id.clone()));
                self.machines.departed.insert(placeholder.id.clone(), (now, Machine::new(placeholder.id)));
            }
        }
        awaited
    }

    /// Puts a failure on the chosen placeholders that have none. Unsent ones will now never be sent.
    pub(super) fn fail_placeholders(&mut self, failure: &Failure, now: Instant, chosen: impl Fn(&Placeholder) -> bool) {
        let (mut failed, mut asked) = (0, false);
        for placeholder in self.placeholders.iter_mut().filter(|placeholder| chosen(placeholder)) {
            if placeholder.stage == Stage::Unsent {
                placeholder.stage = Stage::refused(now);
            }
            if placeholder.failure.is_none() {
                placeholder.failure = Some(failure.clone());
                failed += 1;
                asked |= placeholder.asked_for;
            }
        }
        if failed > 0 {
            self.launches_failed(failed, failure, asked, now);
        }
    }
}

/// Counts `left` down, and says whether there was anything to take.
pub(super) fn take_one(left: &mut u32) -> bool {
    left.checked_sub(1).inspect(|rest| *left = *rest).is_some()
}
