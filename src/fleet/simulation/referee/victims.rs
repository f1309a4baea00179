//! Judges each machine that the cloud picks and removes because the group has more than its size.

use std::{iter::repeat_n, time::Duration};

use tokio::time::Instant;

use super::{Author, Change, Referee, SETTLED, counts::Race};
use crate::{
    cloud::InstanceState,
    fleet::simulation::{
        Faults,
        state::{Machine, State},
    },
};

/// With no latency, a server has this long to raise the size once every read would show the need: a pause between two
/// polls, one before its own read, and a tick of the model.
const REACTION: Duration = Duration::from_secs(3 + 5 + 1);

/// How many times the latency that takes at most: the rest of a call, a poll, a read with its launches, one without
/// them if that was too slow to be fresh, and the way there.
const LEGS: u32 = 2 + 2 + 4 + 2 + 1;

/// Someone else's change of the size can keep reads in doubt for 30 s after the server's next write.
const MUDDLE: Duration = Duration::from_mins(3);

/// Why the cloud is about to pick a machine.
#[derive(Clone, Copy)]
pub enum Excuse {
    /// Someone else lowered the size, which is their business.
    NotOurs,
    Crossed {
        race: Race,
        server: usize,
    },
}

impl Referee {
    /// Notes that a server cannot go on for this long.
    pub fn hindered(&mut self, server: usize, time: Duration) {
        let server = self.server(server);
        server.hindered_until = server.hindered_until.max(Some(Instant::now() + time));
    }

    pub(super) fn crossed(&mut self, machines: u32, race: Race, server: usize) {
        if machines > 0 {
            self.note(format_args!("it may leave {machines} machines too many"));
            self.counts.crossings += 1;
        }
        // A size replaces whatever was there. A terminate subtracts from a size that the server may not know yet.
        let is_recent = |change: &Change| change.author == Author::Outside && change.at.elapsed() < MUDDLE;
        let has_surged = self.surged_at.is_some_and(|at| at.elapsed() < MUDDLE);
        let is_size_in_doubt = race == Race::Terminate && (has_surged || self.changes.iter().any(is_recent));
        if machines > 0 && (is_size_in_doubt || self.excuses.iter().any(|excuse| matches!(excuse, Excuse::NotOurs))) {
            self.muddle();
        }
        self.excuses.extend(repeat_n(Excuse::Crossed { race, server }, machines as usize));
    }

    /// After a delete, a read may show a size that other recent changes, or a garbled read, could also explain. It cannot
    /// be told from one that lags until those have passed.
    pub(super) fn lowered_by_delete(&mut self, server: usize) {
        let has_changed = self.changes.last().is_some_and(|change| change.at.elapsed() < 2 * SETTLED);
        if has_changed || self.garbled_at.is_some_and(|at| at.elapsed() < MUDDLE) {
            self.hindered(server, SETTLED);
        }
    }

    /// A delete's operation can change the size as it ends, so no size is safe until reads show that.
    pub fn delete_ended(&mut self) {
        self.hindered(self.leader, SETTLED);
    }

    /// For when machines above the size may be someone else's doing, or the cloud has refused a size.
    pub(super) fn muddle(&mut self) {
        self.is_muddled_until = Some(Instant::now() + MUDDLE);
    }

    pub fn resized_externally(&mut self, was: u32, state: &State) {
        self.note(format_args!("someone else sets the size to {}", state.size));
        if state.size < was || !self.excuses.is_empty() {
            self.muddle();
        }
        if state.size < was {
            self.excuses.clear();
        }
        self.excuses.resize(state.excess() as usize, Excuse::NotOurs);
    }

    pub fn garbled(&mut self, server: usize) {
        self.note(format_args!("a read is garbled"));
        self.garbled_at = Some(Instant::now());
        self.hindered(server, Duration::ZERO);
    }

    pub fn sizes_read_as_zero(&mut self) {
        self.note(format_args!("for 15 s, reads give a size of zero"));
    }

    pub fn surged(&mut self, surge: u32) {
        self.note(format_args!("a rolling update keeps {surge} machines above the size"));
        self.excuse_spares(Author::Outside, surge);
        self.surged_at = Some(Instant::now());
        // A read may have the machines from after this, and the surge from before.
        self.hindered(self.leader, Duration::ZERO);
    }

    /// An excuse lasts only as long as the danger that it was given for.
    pub fn excess_is(&mut self, excess: u32) {
        self.excuses.truncate(excess as usize);
    }

    /// The group has had too many machines from `since` until `now`.
    pub fn victim(&mut self, machine: &Machine, since: Instant, now: Instant, faults: &Faults) {
        let id = &machine.id;
        self.note(format_args!("the cloud removes {id:?}"));
        self.taken.insert(id.clone());
        self.excuse_spares(Author::Outside, 1);
        match self.excuses.pop() {
            None => self.violation(format_args!("the cloud removed {id:?}, which nobody named")),
            Some(Excuse::NotOurs) => {}
            Some(Excuse::Crossed { race, server }) => {
                let is_muddled = Some(since) < self.is_muddled_until;
                let server = self.server(server);
                let free_from = server.hindered_until.map_or(since, |until| until.max(since));
                if free_from + faults.lag + REACTION + LEGS * faults.latency < now && !server.is_deserted && !is_muddled
                {
                    self.violation(format_args!("the cloud removed {id:?}, and there had been time to raise the size"));
                }
                *self.counts.victims.entry(race).or_default() += u64::from(machine.state == InstanceState::Running);
            }
        }
    }
}
