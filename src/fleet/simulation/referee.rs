//! Watches what reaches the model cloud, and tells the fleet's faults from races that no client could close.

use std::{collections::HashSet, fmt, ops::AddAssign, time::Duration};

use tokio::time::Instant;

use super::world::State;
use crate::cloud::InstanceId;

#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    pub calls: u64,
    pub writes: u64,
    pub restarts: u64,
    pub give_backs: u64,
    /// A launch began between the read and the write that gave its capacity back.
    pub launch_races: u64,
    pub victims_of_launch_races: u64,
    /// Someone else, or the process before a restart, changed the group in a way that the read could not show.
    pub writer_races: u64,
    pub victims_of_writer_races: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.writes += other.writes;
        self.restarts += other.restarts;
        self.give_backs += other.give_backs;
        self.launch_races += other.launch_races;
        self.victims_of_launch_races += other.victims_of_launch_races;
        self.writer_races += other.writer_races;
        self.victims_of_writer_races += other.victims_of_writer_races;
    }
}

pub struct Verdict {
    pub violations: Vec<String>,
    pub counts: Counts,
    pub history: Vec<String>,
}

/// Why the size is below the machines.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    SomeoneElse,
    LaunchRace,
    WriterRace,
}

pub struct Referee {
    pub counts: Counts,
    started: Instant,
    history: Vec<String>,
    violations: Vec<String>,
    /// The machines that the driver has asked to have deleted.
    named: HashSet<InstanceId>,
    /// Those that this process has had the cloud delete.
    deleted: HashSet<InstanceId>,
    /// How much of what the driver has asked for has yet to reach the cloud.
    unapplied: u32,
    /// One for each machine that the cloud may now remove without that being the fleet's fault.
    excuses: Vec<Cause>,
    last_disturbance: Option<Instant>,
    last_launch: Option<Instant>,
    /// When the last resize was applied, and from and to what.
    last_resize: Option<(Instant, u32, u32)>,
}

impl Referee {
    pub fn new() -> Self {
        Self {
            counts: Counts::default(),
            started: Instant::now(),
            history: Vec::new(),
            violations: Vec::new(),
            named: HashSet::new(),
            deleted: HashSet::new(),
            unapplied: 0,
            excuses: Vec::new(),
            last_disturbance: None,
            last_launch: None,
            last_resize: None,
        }
    }

    pub fn note(&mut self, what: fmt::Arguments<'_>) {
        self.history.push(format!("{:7.2} {what}", self.started.elapsed().as_secs_f64()));
    }

    pub fn violation(&mut self, what: fmt::Arguments<'_>) {
        self.note(format_args!("VIOLATION: {what}"));
        self.violations.push(what.to_string());
    }

    pub fn verdict(&mut self) -> Verdict {
        Verdict { violations: self.violations.clone(), counts: self.counts, history: std::mem::take(&mut self.history) }
    }

    pub fn increase_asked(&mut self, delta: u32) {
        self.unapplied += delta;
    }

    pub fn delete_asked(&mut self, id: &InstanceId) {
        self.named.insert(id.clone());
    }

    pub fn restarted(&mut self) {
        self.counts.restarts += 1;
        self.unapplied = 0;
        self.deleted.clear();
        self.disturbed(format_args!("the server restarts"));
    }

    pub fn disturbed(&mut self, what: fmt::Arguments<'_>) {
        self.note(what);
        self.last_disturbance = Some(Instant::now());
    }

    pub fn resized_externally(&mut self, state: &State) {
        self.disturbed(format_args!("someone else sets the size to {}", state.size));
        self.excuse(state, state.size, Cause::SomeoneElse);
    }

    pub fn launch_began(&mut self, at: Instant) {
        self.last_launch = Some(at);
    }

    fn excuse(&mut self, state: &State, size: u32, cause: Cause) {
        self.excuses.resize((state.counted() + state.launching).saturating_sub(size) as usize, cause);
    }

    /// `shown` is the read that the write rests on, a picture of `moment`, from a cloud that lags by up to `lag`.
    pub fn resized(&mut self, state: &State, size: u32, shown: &State, (moment, lag): (Instant, Duration)) {
        let machines = state.counted() + state.launching;
        self.note(format_args!(
            "resize to {size}: read {}, really {} with {machines} machines",
            shown.size, state.size
        ));
        let is_stale = state.size != shown.size && state.size != size;
        let covers_departed_machines = shown.counted() > shown.size.max(machines);
        // If its reply was lost and someone else undid it exactly, a write looks as if it had never arrived.
        let repeats_undone =
            self.last_resize.replace((Instant::now(), state.size, size)).is_some_and(|(at, from, to)| {
                (from, to) == (state.size, size) && from < to && self.last_disturbance >= Some(at)
            });
        let missed_a_change = is_stale || covers_departed_machines;
        if repeats_undone || (missed_a_change && self.last_disturbance.is_some_and(|at| at + lag >= moment)) {
            self.counts.writer_races += 1;
            return self.excuse(state, size, Cause::WriterRace);
        }
        if is_stale {
            self.violation(format_args!("a size was computed from a read that did not show our own write"));
        }
        self.counts.give_backs += u64::from(size < state.size);
        // What is given back may be asked for again, for a launch that seemed to have slipped in.
        self.unapplied += state.size.saturating_sub(size);
        if size < state.size && size < machines {
            if self.last_launch.is_some_and(|at| at >= moment) {
                self.counts.launch_races += 1;
                return self.excuse(state, size, Cause::LaunchRace);
            }
            self.violation(format_args!("the size was lowered to {size}, below {machines} machines"));
        }
        self.excuses.truncate(machines.saturating_sub(size) as usize);
        // Raising the size to cover machines that are there adds none.
        self.grew(size.saturating_sub(state.size.max(machines)));
    }

    pub fn created(&mut self, count: u32) {
        self.note(format_args!("create {count}"));
        self.grew(count);
    }

    fn grew(&mut self, by: u32) {
        match self.unapplied.checked_sub(by) {
            Some(left) => self.unapplied = left,
            None => self.violation(format_args!("the group grew by {by}, more than was asked for")),
        }
    }

    pub fn deleted(&mut self, id: &InstanceId, was_going: bool) {
        self.note(format_args!("delete {id:?}"));
        if !self.named.contains(id) {
            self.violation(format_args!("{id:?} was deleted without being named"));
        }
        let is_repeat = !self.deleted.insert(id.clone());
        if was_going && is_repeat {
            self.violation(format_args!("the delete of {id:?} lowered the size twice"));
        } else if was_going {
            self.counts.writer_races += 1;
            self.excuses.push(Cause::WriterRace);
            self.last_disturbance = Some(Instant::now());
        }
    }

    pub fn victim(&mut self, id: &InstanceId, at: Instant) {
        self.note(format_args!("the cloud removes {id:?}"));
        self.last_disturbance = self.last_disturbance.max(Some(at));
        match self.excuses.pop() {
            Some(Cause::SomeoneElse) => {}
            Some(Cause::LaunchRace) => self.counts.victims_of_launch_races += 1,
            Some(Cause::WriterRace) => self.counts.victims_of_writer_races += 1,
            None => self.violation(format_args!("the cloud removed {id:?}, which nobody named")),
        }
    }
}
