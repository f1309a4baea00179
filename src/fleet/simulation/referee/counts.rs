//! What the runs did, and how much of it was pardoned.

use std::{collections::BTreeMap, ops::AddAssign};

/// A change that a read could not have shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    OtherWriter,
    /// The cloud took a machine away, alone or in a rolling update.
    Eviction,
    LaunchDuringGiveBack,
    /// A delete that was running changed the size as it ended: it failed, or only then counted.
    EndOfDelete,
}

impl Cause {
    /// The most victims that a thousand runs may have: a little above what they do have.
    fn ceiling(self) -> u64 {
        match self {
            Self::OtherWriter => 30,
            Self::Eviction => 30,
            Self::LaunchDuringGiveBack => 30,
            Self::EndOfDelete => 30,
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
    pub give_backs: u64,
    /// Runs in which a group stopped growing by name.
    pub fallbacks: u64,
    /// Machines that the cloud removed unnamed, after a write that was right for its read.
    pub victims: BTreeMap<Cause, u64>,
    /// Machines that nobody asked for, because a size was set just after it had fallen.
    pub spares: u64,
}

impl Counts {
    /// Short runs get the ceilings of a thousand seeds, since a few victims more or fewer are chance.
    pub fn above_ceilings(&self, seeds: u64) -> Vec<String> {
        let ceiling = |cause: &Cause| cause.ceiling() * seeds.max(1000) / 1000;
        let above = self.victims.iter().filter(|(cause, victims)| **victims > ceiling(cause));
        above.map(|(cause, victims)| format!("{victims} victims of {cause:?}, above {}", ceiling(cause))).collect()
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.writes += other.writes;
        self.late_writes += other.late_writes;
        self.restarts += other.restarts;
        self.failovers += other.failovers;
        self.give_backs += other.give_backs;
        self.fallbacks += other.fallbacks;
        self.spares += other.spares;
        other.victims.into_iter().for_each(|(cause, victims)| *self.victims.entry(cause).or_default() += victims);
    }
}
