//! One group in a model cloud: what is true of it, and how that changes by itself.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::referee::Referee;
use crate::cloud::{CloudError, Failure, FailureKind, InstanceId, InstanceState, Progress};

pub const MAX: u32 = 30;
const TICK: Duration = Duration::from_secs(1);

/// The three ways in which clouds grow.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// By size, with no condition on the write. Launches come later, and a repeated delete counts twice.
    Absolute,
    /// By size, on an ETag, in an operation. The size and the list are separate reads.
    Operation,
    /// By named instances, under a request id.
    Named,
}

impl Kind {
    pub fn of(seed: u64) -> Self {
        [Self::Absolute, Self::Operation, Self::Named][(seed % 3) as usize]
    }
}

/// Numbers are chances.
#[derive(Debug, Clone, Default)]
pub struct Faults {
    /// Each read shows a moment up to this long ago, so a later read can be older than an earlier one.
    pub lag: Duration,
    /// Each way.
    pub latency: Duration,
    pub throttle: f64,
    pub lose_request: f64,
    pub lose_reply: f64,
    pub refuse: f64,
    pub fail_operation: f64,
    /// That a launch is put off by another second.
    pub launch_late: f64,
    pub sold_out: bool,
    /// Fails every call.
    pub outage: Option<CloudError>,
    pub panic_in_next_write: bool,
    pub gone: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Machine {
    pub id: InstanceId,
    pub state: InstanceState,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct State {
    pub size: u32,
    pub etag: u64,
    pub machines: Vec<Machine>,
    pub launching: u32,
    /// When the latest launch failed, if it did.
    pub failed_at: Option<Instant>,
}

impl State {
    pub fn counted(&self) -> u32 {
        self.machines.iter().filter(|machine| machine.state != InstanceState::Deleting).count() as u32
    }

    pub fn set_size(&mut self, size: u32) {
        (self.size, self.etag) = (size, self.etag + 1);
    }
}

pub struct Operation {
    pub ends: Instant,
    pub progress: Progress,
    pub deletes: Vec<InstanceId>,
}

pub struct World {
    pub kind: Kind,
    pub min: u32,
    pub faults: Faults,
    pub random: fastrand::Rng,
    pub state: State,
    pub operations: Vec<Operation>,
    pub referee: Referee,
    /// Every state that a read might still show, with when it began.
    history: VecDeque<(Instant, Arc<State>)>,
    ticked: Instant,
    launched: u32,
    /// For how many ticks there have been more machines than the size.
    too_many_for: u32,
}

pub fn stockout() -> Failure {
    Failure::new(FailureKind::Stockout, "SoldOut", "the model has none left")
}

impl World {
    pub fn new(kind: Kind, min: u32, size: u32, random: fastrand::Rng) -> Self {
        let mut world = Self {
            kind,
            min,
            faults: Faults::default(),
            random,
            state: State { size, ..State::default() },
            operations: Vec::new(),
            referee: Referee::new(),
            history: VecDeque::new(),
            ticked: Instant::now(),
            launched: 0,
            too_many_for: 0,
        };
        (0..size).for_each(|_| _ = world.add_machine(InstanceState::Running));
        world.record(Instant::now());
        world
    }

    pub fn chance(&mut self, of: f64) -> bool {
        self.random.f64() < of
    }

    pub fn add_machine(&mut self, state: InstanceState) -> InstanceId {
        self.launched += 1;
        let id = InstanceId::from(format!("m{}", self.launched));
        self.state.machines.push(Machine { id: id.clone(), state });
        id
    }

    /// Makes the present state one that reads can show.
    pub fn record(&mut self, at: Instant) {
        if self.history.back().is_none_or(|(_, last)| **last != self.state) {
            self.history.push_back((at, Arc::new(self.state.clone())));
        }
        while self.history.get(1).is_some_and(|(began, _)| *began + Duration::from_mins(1) < at) {
            self.history.pop_front();
        }
    }

    /// What one replica shows, and the moment that it is a picture of.
    pub fn replica(&mut self) -> (Instant, Arc<State>) {
        let moment = Instant::now() - self.faults.lag.mul_f64(self.random.f64());
        let shown = self.history.iter().rev().find(|(began, _)| *began <= moment).unwrap_or(&self.history[0]);
        (moment, shown.1.clone())
    }

    pub fn catch_up(&mut self) {
        while self.ticked + TICK <= Instant::now() {
            self.ticked += TICK;
            self.age_machines();
            self.end_operations();
            self.launch();
            self.scale_in();
            self.record(self.ticked);
        }
    }

    fn age_machines(&mut self) {
        let running = self.operations.iter().filter(|it| matches!(it.progress, Progress::Running { .. }));
        let held: Vec<_> = running.flat_map(|operation| &operation.deletes).collect();
        self.state.machines.retain_mut(|machine| {
            if machine.state == InstanceState::Running || held.contains(&&machine.id) || self.random.f64() > 0.15 {
                return true;
            }
            machine.state = match &machine.state {
                InstanceState::Deleting => return false,
                _ if self.faults.sold_out && self.kind != Kind::Absolute => InstanceState::Failed(stockout()),
                InstanceState::Failed(failure) if self.kind == Kind::Operation => {
                    InstanceState::Failed(failure.clone())
                }
                _ => InstanceState::Running,
            };
            true
        });
    }

    fn end_operations(&mut self) {
        for operation in &mut self.operations {
            if operation.ends > self.ticked || !matches!(operation.progress, Progress::Running { .. }) {
                continue;
            }
            operation.progress = Progress::Succeeded;
            if operation.deletes.is_empty() && self.faults.sold_out && self.kind == Kind::Operation {
                operation.progress = Progress::Failed(stockout());
            } else if !operation.deletes.is_empty() && self.random.f64() < self.faults.fail_operation {
                let failure = Failure::new(FailureKind::Other, "InternalError", "the delete failed");
                operation.progress = if self.random.bool() { Progress::Preempted } else { Progress::Failed(failure) };
                let back = self.state.machines.iter_mut().filter(|machine| operation.deletes.contains(&machine.id));
                let restored = back.map(|machine| machine.state = InstanceState::Running).count() as u32;
                self.state.set_size(self.state.size + restored);
                self.referee.note(format_args!("the delete of {:?} fails", operation.deletes));
            }
        }
    }

    fn launch(&mut self) {
        if self.state.launching > 0 && !self.chance(self.faults.launch_late) {
            self.state.failed_at = self.faults.sold_out.then_some(self.ticked);
            for _ in 0..std::mem::take(&mut self.state.launching) {
                if !self.faults.sold_out {
                    self.add_machine(InstanceState::Creating);
                }
            }
            return;
        }
        let gap = self.state.size.saturating_sub(self.state.counted() + self.state.launching);
        let is_backing_off = self.state.failed_at.is_some_and(|at| self.ticked < at + Duration::from_secs(20));
        if gap == 0 || is_backing_off || self.chance(self.faults.launch_late) {
            return;
        }
        if self.kind == Kind::Absolute {
            self.state.launching += gap;
            self.referee.launch_began(self.ticked);
        } else {
            (0..gap).for_each(|_| _ = self.add_machine(InstanceState::Creating));
        }
    }

    /// Picks machines to remove when the size is below them. AWS has been seen to take 20 s over it.
    fn scale_in(&mut self) {
        self.too_many_for = if self.state.counted() > self.state.size { self.too_many_for + 1 } else { 0 };
        let patience = if self.kind == Kind::Absolute { 20 } else { 1 };
        while self.too_many_for >= patience && self.state.counted() > self.state.size {
            let victim =
                self.state.machines.iter_mut().find(|machine| machine.state != InstanceState::Deleting).unwrap();
            victim.state = InstanceState::Deleting;
            self.referee.victim(&victim.id, self.ticked);
        }
    }

    /// Someone else sets the size.
    pub fn resize_externally(&mut self, size: u32) {
        self.state.set_size(size);
        self.referee.resized_externally(&self.state);
        self.record(Instant::now());
    }

    /// Takes a machine away. Only some clouds lower the size when they do.
    pub fn evict(&mut self) {
        let Some(machine) = self.state.machines.iter_mut().find(|machine| machine.state == InstanceState::Running)
        else {
            return;
        };
        machine.state = InstanceState::Deleting;
        self.referee.disturbed(format_args!("{:?} is evicted", machine.id));
        if self.kind == Kind::Operation {
            self.state.set_size(self.state.size.saturating_sub(1));
        }
        self.record(Instant::now());
    }
}
