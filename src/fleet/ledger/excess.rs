//! Machines above the size. The cloud picks as many and removes them, unless the size goes up.
//!
//! They outrank the size that denies them, so the target and every size that we send include them. If a write of ours
//! may be why they are there, we also raise the size unasked.

use tokio::time::Instant;

use crate::{cloud::Launches, fleet::timing::CLOSE_WATCH};

#[derive(Default)]
pub struct Excess {
    /// How many machines the last read listed above its size.
    listed: u32,
    /// How many the last trusted one did.
    believed: u32,
    /// The most that it or any read since has. Writes wait until a trusted read says whether that is so.
    suspected: u32,
    /// How many of them the cloud says that it will remove by itself.
    surge: u32,
    watch: Option<Watch>,
}

/// The time after a write that may have crossed a change which its read could not show.
struct Watch {
    until: Instant,
    /// How many machines were above the size already.
    not_ours: u32,
    /// The size that we last set, less our terminates since. If reads first show the raise that it overwrote, it looks
    /// like someone else's change.
    our_size: Option<u32>,
    needs_read: bool,
}

impl Excess {
    pub fn believed(&self) -> u32 {
        self.beyond_surge(self.believed)
    }

    /// Whether the cloud should be asked if it is in a surge.
    pub fn is_any_listed(&self) -> bool {
        self.listed + self.suspected > 0
    }

    /// Whether it is only a surge that lets a size be below the machines.
    pub fn is_surge(&self) -> bool {
        self.believed > self.believed()
    }

    /// Whether a write of ours seems to have left machines above the size.
    pub fn may_be_ours(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| self.beyond_surge(self.suspected) > watch.not_ours)
    }

    /// Whether no read has been tried since such a write.
    pub fn needs_read(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.needs_read)
    }

    pub fn read_was_tried(&mut self) {
        self.watch.iter_mut().for_each(|watch| watch.needs_read = false);
    }

    /// For every read. One whose size is lower than we left it shows someone else's change, or the past.
    pub fn list(&mut self, machines: u32, size: u32, believed_size: u32) {
        let is_size_lower = size < believed_size && !self.may_have_left(size);
        self.listed = machines;
        self.suspected = self.suspected.max(if is_size_lower { 0 } else { machines });
    }

    pub fn believe(&mut self, machines: u32) {
        (self.believed, self.suspected) = (machines, machines);
        self.watch.iter_mut().for_each(|watch| watch.not_ours = watch.not_ours.min(machines));
    }

    /// A group with a size of zero has nothing to replace, so there it is the size that is wrong.
    pub fn set_surge(&mut self, launches: &Launches, size: u32) {
        self.surge = if launches.may_be_more || size == 0 { 0 } else { launches.surge };
    }

    pub fn watch(&mut self, our_size: Option<u32>, now: Instant) {
        let not_ours = self.watch.as_ref().map_or(self.believed(), |watch| watch.not_ours);
        self.watch = Some(Watch { until: now + CLOSE_WATCH, not_ours, our_size, needs_read: true });
    }

    pub fn watch_terminate(&mut self, machines: u32, now: Instant) {
        let before = self.watch.as_ref().and_then(|watch| watch.our_size);
        self.watch(before.and_then(|size| size.checked_sub(machines)), now);
    }

    pub fn may_have_left(&self, size: u32) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.our_size == Some(size))
    }

    /// For when someone else has lowered the size, or the cloud will not have it raised.
    pub fn stop_watching(&mut self) {
        self.watch = None;
    }

    pub fn expire(&mut self, now: Instant) {
        self.watch.take_if(|watch| watch.until <= now);
    }

    /// A surge accounts for all of them or for none. With more than that, the size itself is in doubt.
    fn beyond_surge(&self, machines: u32) -> u32 {
        if machines > self.surge { machines } else { 0 }
    }
}
