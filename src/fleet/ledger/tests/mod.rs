//! The ledger alone, with time as a number and the cloud as a few lines of text.

use std::time::Duration;

use tokio::time::Instant;

use super::*;
use crate::cloud::{
    Accepted, Bounds, ErrorKind, FailedLaunch, FailureKind, Growth, Instance, InstanceState, Operation, Progress, Style,
};

mod failures;
mod reading;
mod writing;

/// Machines are words: `a` is running, `a+` creating, `a-` deleting and `a!` a failed launch.
fn group(size: u32, machines: &str) -> GroupState {
    let instance = |word: &str| Instance {
        id: word.trim_end_matches(['+', '-', '!']).into(),
        state: match word.chars().last() {
            Some('+') => InstanceState::Creating,
            Some('-') => InstanceState::Deleting,
            Some('!') => InstanceState::Failed(stockout()),
            _ => InstanceState::Running,
        },
    };
    let instances = machines.split_whitespace().map(instance).collect();
    GroupState { size, instances, bounds: Bounds { min: 0, max: 50 }, floor: Some(0), ..GroupState::default() }
}

fn batching(state: GroupState) -> GroupState {
    let style = Style { growth: Growth::Absolute, delete_batch: 10, delete_is_repeatable: true };
    GroupState { style, floor: None, ..state }
}

fn failing(state: GroupState, attempt: &str) -> GroupState {
    GroupState {
        failed_launch: Some(FailedLaunch { id: attempt.into(), age: Duration::ZERO, failure: stockout() }),
        ..state
    }
}

fn stockout() -> Failure {
    Failure::new(FailureKind::Stockout, "NoStock", "none left")
}

fn error(kind: ErrorKind) -> CloudError {
    CloudError::new(kind, "Code", "message")
}

fn followed() -> Accepted {
    Accepted { operation: Some(Operation { handle: String::new(), retry_after: None }), ..Accepted::default() }
}

fn resize(from: u32, to: u32) -> Option<Action> {
    Some(Action::Resize { from, to })
}

fn delete(ids: &str) -> Option<Action> {
    Some(Action::Delete(ids.split_whitespace().map(InstanceId::from).collect()))
}

struct Books {
    ledger: Ledger,
    now: Instant,
}

impl Books {
    fn new(state: GroupState) -> Self {
        let now = Instant::now();
        let mut books = Self { ledger: Ledger::new(PlaceholderIds::new("g", 7, 1), Duration::from_mins(3), now), now };
        books.read(state);
        books
    }

    fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.ledger.expire(self.now);
    }

    fn read(&mut self, state: GroupState) -> bool {
        self.ledger.observe(state, self.now, self.now)
    }

    /// The write that would go out straight after this read.
    fn write_after(&mut self, state: GroupState) -> Option<Action> {
        let fresh = self.read(state);
        match self.ledger.next_step(fresh, self.now) {
            Step::Write(write) => Some(write.action),
            Step::Read | Step::Wait(_) => None,
        }
    }

    fn answer(&mut self, answer: Result<Accepted, CloudError>) {
        self.wait(1);
        self.ledger.write_ended(answer.as_ref(), self.now);
        self.wait(1);
    }

    fn accept(&mut self) {
        self.answer(Ok(Accepted::default()));
    }

    fn end_operation(&mut self, outcome: Progress) {
        self.ledger.operation_ended(self.ledger.last_write, &outcome, self.now);
    }

    fn increase(&mut self, delta: u32) {
        self.ledger.increase(delta, self.now).unwrap();
    }

    fn delete(&mut self, ids: &str, kind: NodeKind) -> Result<CallId, Refusal> {
        let nodes: Vec<_> = ids.split_whitespace().map(|id| Doomed { id: id.into(), kind }).collect();
        self.ledger.delete(&nodes, self.now)
    }

    fn failed_ids(&self) -> String {
        let failed = self.ledger.instances(self.now).filter(|listed| listed.failure.is_some());
        failed.map(|listed| listed.id.as_str().to_owned()).collect::<Vec<_>>().join(" ")
    }

    fn clean_up(&mut self) {
        self.delete(&self.failed_ids(), NodeKind::CreateError).unwrap();
    }

    /// The target, and the list in the words of [`group`], with placeholders as their numbers.
    fn shows(&self) -> String {
        let word = |listed: Listed| {
            let mark = match listed.phase {
                Phase::Running => "",
                Phase::Creating if listed.failure.is_some() => "!",
                Phase::Creating => "+",
                Phase::Deleting => "-",
            };
            format!(" {}{mark}", listed.id.as_str().trim_start_matches("outrigger://g/7-"))
        };
        format!("{}:{}", self.ledger.target(), self.ledger.instances(self.now).map(word).collect::<String>())
    }

    fn bounds(&self) -> (u32, u32) {
        let Bounds { min, max } = self.ledger.standing(false, self.now).bounds;
        (min, max)
    }
}
