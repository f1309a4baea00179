//! What the runs did, and how much of it was pardoned.

use std::{collections::BTreeMap, ops::AddAssign};

/// In ten thousand runs, as the ceilings for victims.
const MOST_SPARES: u64 = 1100;
const MOST_UNFINISHED_DROPS: u64 = 1;

/// How a write that was right for its read left more machines than the size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Race {
    /// An AWS terminate crossed its own machine's departure.
    Terminate,
    /// A size crossed a change that no read could show, in a group that cannot grow by name.
    Size,
    /// Likewise, but the size was to mend a terminate, in a group that grows by name.
    Raise,
}

impl Race {
    /// The most victims that ten thousand runs may have.
    fn ceiling(self) -> u64 {
        match self {
            Self::Terminate => 450,
            Self::Size => 200,
            Self::Raise => 3,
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
    pub autoscaler_restarts: u64,
    /// Those under which the group stayed selected.
    pub reloads: u64,
    /// Times that it was dropped, and selected again later.
    pub drops: u64,
    /// Drops after which the group could not be read for minutes, and gave up its work.
    pub unfinished_drops: u64,
    pub give_backs: u64,
    /// Writes that may have left more machines than the size, and sizes that were raised for such machines.
    pub crossings: u64,
    pub raises: u64,
    /// Runs in which a group stopped growing by name.
    pub fallbacks: u64,
    /// Running machines that the cloud removed unnamed, before the size could be raised.
    pub victims: BTreeMap<Race, u64>,
    /// Machines that nobody asked for, because a size was set just after it had fallen.
    pub spares: u64,
}

impl Counts {
    pub fn above_ceilings(&self, seeds: u64) -> Vec<String> {
        let victims = self.victims.iter().map(|(race, n)| (format!("victims of {race:?}"), *n, race.ceiling()));
        let others =
            [("spares", self.spares, MOST_SPARES), ("unfinished drops", self.unfinished_drops, MOST_UNFINISHED_DROPS)];
        let all = victims.chain(others.map(|(what, count, ceiling)| (what.to_owned(), count, ceiling)));
        let scaled = all.map(|(what, count, ceiling)| (what, count, (ceiling * seeds).div_ceil(10_000)));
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
        self.autoscaler_restarts += other.autoscaler_restarts;
        self.crossings += other.crossings;
        self.raises += other.raises;
        other.victims.into_iter().for_each(|(race, victims)| *self.victims.entry(race).or_default() += victims);
    }
}
