//! The ledger alone, with time as a number and the cloud as a few lines of text.

use std::time::Duration;

use tokio::time::Instant;

use super::*;
use crate::cloud::{
    Accepted, Bounds, CloudError, ErrorKind, FailedLaunch, FailureKind, GroupState, Growth, Instance, InstanceId,
    InstanceState, Launches, Lowering, Operation, Progress, Style,
};

mod bad_news;
mod deleting;
mod excess;
mod failures;
mod gate;
mod launching;
mod orphans;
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
    let (instances, launches) = (Some(machines.split_whitespace().map(instance).collect()), Some(Launches::default()));
    GroupState {
        size,
        instances,
        launches,
        bounds: Bounds { min: 0, max: 50 },
        lowering: Lowering::DownTo(0),
        ..GroupState::default()
    }
}

/// As [`group`], with every machine protected from scale-in.
fn protected(size: u32, machines: &str) -> GroupState {
    let staying = machines.split_whitespace().filter(|word| !word.ends_with('-'));
    GroupState { protected: staying.count() as u32, ..group(size, machines) }
}

fn surging(state: GroupState, surge: u32) -> GroupState {
    GroupState { launches: Some(Launches { surge, ..Launches::default() }), ..state }
}

fn batching(state: GroupState) -> GroupState {
    let style = Style { growth: Growth::Conditional, delete_batch: 10, delete_is_repeatable: true };
    GroupState { style, lowering: Lowering::Never, ..state }
}

/// Grows by a size with no condition, in an operation.
fn resizing(state: GroupState) -> GroupState {
    let state = batching(state);
    GroupState { style: Style { growth: Growth::Absolute, ..state.style }, ..state }
}

fn naming(state: GroupState) -> GroupState {
    let state = batching(state);
    GroupState { style: Style { growth: Growth::Named { batch: 2 }, ..state.style }, ..state }
}

fn failing(state: GroupState, attempt: &str) -> GroupState {
    let failed = Some(FailedLaunch { id: attempt.into(), age: Duration::ZERO, failure: stockout() });
    GroupState { launches: Some(Launches { failed, ..Launches::default() }), ..state }
}

fn launching(state: GroupState, under_way: u32) -> GroupState {
    GroupState { launches: Some(Launches { under_way, ..Launches::default() }), ..state }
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

fn create(action: Option<Action>) -> Option<u32> {
    if let Action::Create(order) = action? { Some(order.count) } else { None }
}

fn throttled(seconds: u64) -> CloudError {
    error(ErrorKind::Throttled { retry_after: Some(Duration::from_secs(seconds)) })
}

fn delete(ids: &str) -> Option<Action> {
    Some(Action::Delete(ids.split_whitespace().map(InstanceId::from).collect()))
}

/// A ledger, and the clock that a test moves by hand.
struct Scenario {
    ledger: Ledger,
    now: Instant,
    last_write: WriteId,
    last_call: CallId,
    requester: RequesterId,
}

impl Scenario {
    fn new(state: GroupState) -> Self {
        let now = Instant::now();
        let ledger = Ledger::new(
            PlaceholderIds::new("g", 7, 1),
            Rules { capacity_hold: Duration::from_mins(3), ..Rules::default() },
            now,
        );
        let mut case = Self { ledger, now, last_write: 0, last_call: 0, requester: 0 };
        case.read(state);
        case
    }

    fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.ledger.expire(self.now);
    }

    /// Says whether the read was trusted.
    fn read(&mut self, state: GroupState) -> bool {
        self.ledger.observe(state, self.now, self.now).trust == Trust::Trusted
    }

    /// The write that would go out straight after this read.
    fn write_after(&mut self, state: GroupState) -> Option<Action> {
        self.write_after_slow_read(state, 0)
    }

    fn write_after_slow_read(&mut self, state: GroupState, seconds: u64) -> Option<Action> {
        let began = self.now;
        self.wait(seconds);
        let basis = self.ledger.observe(state, began, self.now);
        let Step::Write(write) = self.ledger.next_step(Some(basis), self.now) else { return None };
        self.last_write = write.id;
        Some(write.action)
    }

    /// The next step that needs no read, if the read that follows a write fails.
    fn step(&mut self) -> Step {
        self.ledger.next_step(Some(Basis::unusable(self.now)), self.now)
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
        self.ledger.operation_ended(self.last_write, &outcome, self.now);
    }

    fn increase(&mut self, delta: u32) {
        self.try_increase(delta).unwrap();
    }

    fn try_increase(&mut self, delta: u32) -> Result<(), Refusal> {
        self.ledger.increase(delta, self.requester, false, Duration::ZERO, self.now)
    }

    /// A delete whose caller is still waiting.
    fn call(&mut self, ids: &str, kind: NodeKind) -> Result<CallId, Refusal> {
        let nodes: Vec<_> = ids.split_whitespace().map(|id| Doomed { id: id.into(), kind }).collect();
        self.last_call += 1;
        self.ledger.delete(&nodes, (self.last_call, self.requester), Duration::ZERO, self.now).map(|()| self.last_call)
    }

    /// A delete that is answered at once.
    fn delete(&mut self, ids: &str, kind: NodeKind) -> Result<(), Refusal> {
        self.call(ids, kind).map(|call| self.ledger.answer_ok(call))
    }

    /// The machines whose deletes have been given up since this was last asked.
    fn abandoned(&mut self) -> String {
        let id =
            |event| if let Event::DeleteAbandoned { id, .. } = event { Some(id.as_str().to_owned()) } else { None };
        self.ledger.take_events().into_iter().filter_map(id).collect::<Vec<_>>().join(" ")
    }

    /// Each failed instance's code and message.
    fn causes(&self) -> Vec<String> {
        self.ledger.instances(self.now).filter_map(|listed| Some(listed.failure?.to_string())).collect()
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
