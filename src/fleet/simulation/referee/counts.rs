//! What the runs did, and how much of it was pardoned.

use std::{collections::BTreeMap, ops::AddAssign};

/// In ten thousand runs, as the ceilings for victims.
const MOST_FALLBACKS: u64 = 30;
const MOST_SPARES: u64 = 1300;
const MOST_LONG_DOUBTS: u64 = 1;
const MOST_UNFINISHED_DROPS: u64 = 1;

/// A change that a read could not have shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    OtherWriter,
    /// The cloud took a machine away, alone or in a rolling update.
    Eviction,
    LaunchDuringGiveBack,
    /// A delete that was running changed the size as it ended: it failed, or only then counted.
    EndOfDelete,
    /// A server that had fallen back to sizes ended, and its last one landed after the next server had launched.
    SizeLeftByFallback,
}

impl Cause {
    /// The most victims that ten thousand runs may have: about twice what they do have, and at least one.
    fn ceiling(self) -> u64 {
        match self {
            Self::OtherWriter => 80,
            Self::Eviction => 120,
            Self::LaunchDuringGiveBack => 80,
            Self::EndOfDelete => 40,
            Self::SizeLeftByFallback => 1,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Counts {
    pub calls: u64,
    pub writes: u64,
    pub late_writes: u64,
    pub restarts: u64,
    pub failovers: u64,
    /// Those under which the group stayed selected.
    pub reloads: u64,
    /// Times that it was dropped, and selected again later.
    pub drops: u64,
    /// Drops after which the group could not be read for minutes, and gave up its work.
    pub unfinished_drops: u64,
    pub give_backs: u64,
    /// Runs in which a group stopped growing by name.
    pub fallbacks: u64,
    /// Machines that the cloud removed unnamed, after a write that was right for its read.
    pub victims: BTreeMap<Cause, u64>,
    /// Machines that nobody asked for, because a size was set just after it had fallen.
    pub spares: u64,
    /// Sizes that added spares for a change more than 90 s old.
    pub long_doubts: u64,
}

impl Counts {
    /// Short runs get the ceilings of a thousand seeds, since a few victims more or fewer are chance.
    pub fn above_ceilings(&self, seeds: u64) -> Vec<String> {
        let victims = self.victims.iter().map(|(cause, n)| (format!("victims of {cause:?}"), *n, cause.ceiling()));
        let others = [
            ("fallbacks", self.fallbacks, MOST_FALLBACKS),
            ("spares", self.spares, MOST_SPARES),
            ("long doubts", self.long_doubts, MOST_LONG_DOUBTS),
            ("unfinished drops", self.unfinished_drops, MOST_UNFINISHED_DROPS),
        ];
        let all = victims.chain(others.map(|(what, count, ceiling)| (what.to_owned(), count, ceiling)));
        let scaled = all.map(|(what, count, ceiling)| (what, count, (ceiling * seeds.max(1000)).div_ceil(10_000)));
        let above = scaled.filter(|(_, count, ceiling)| count > ceiling);
        above.map(|(what, count, ceiling)| format!("{count} {what}, above {ceiling}")).collect()
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.writes += other.writes;
        self.late_writes += other.late_writes;
        self.restarts += other.restarts;
        self.failovers += other.failovers;
        self.reloads += other.reloads;
        self.drops += other.drops;
        self.unfinished_drops += other.unfinished_drops;
        self.give_backs += other.give_backs;
        self.fallbacks += other.fallbacks;
        self.spares += other.spares;
        self.long_doubts += other.long_doubts;
        other.victims.into_iter().for_each(|(cause, victims)| *self.victims.entry(cause).or_default() += victims);
    }
}
