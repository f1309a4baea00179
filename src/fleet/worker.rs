//! Carries out one group's writes, one at a time, and follows their operations.

use std::{fmt, sync::Arc};

use tokio::time::{Instant, sleep, timeout_at};
use uuid::Uuid;

use super::{
    Group,
    events::{Event, Read},
    group::ReadStart,
    ledger::{Action, Ledger, Step, Write},
    tasks::{Tasks, guarded, panicked},
    timing::{CLOSE_WATCH, FAST_POLL, LONG_WATCH, SLOW_POLL},
};
use crate::cloud::{
    Accepted, Cloud, CloudError, ErrorKind, GroupHandle, Operation, Order, Progress, Reading, departure,
};

/// `requests` is random, and the group's own. Each write's request id is derived from it.
pub async fn run(group: Arc<Group>, requests: u128, tasks: Tasks) {
    // A worker that panicked may have been in the middle of a write.
    group.update(|inner, now| {
        if inner.ledger.is_writing() {
            inner.ledger.write_ended(Err(&panicked()), now);
        }
    });
    let mut reading: Option<(Reading, ReadStart)> = None;
    loop {
        let (changed, has_read) = (group.changed(), reading.is_some());
        // One lock covers both the read and the choice of a write, so nothing comes between them.
        let (step, handle) = group.update_quietly(|inner, now| {
            let basis = reading.take().map(|(reading, asked)| {
                inner.note_read(Read::Group, reading.as_ref().err());
                group.take_reading(inner, reading, &asked, now)
            });
            inner.ledger.set_deserted(group.shared.lead.is_deserted());
            (inner.ledger.next_step(basis, now), inner.handle.clone())
        });
        if has_read {
            group.update(|_, _| {});
        }
        match step {
            Step::Wait(None) => changed.await,
            Step::Wait(Some(until)) => drop(timeout_at(until, changed).await),
            Step::Read { with_launches } => {
                let cloud = group.cloud();
                let (answer, began) = departure::timed(read(&group, &*cloud, with_launches)).await;
                reading = Some((answer, ReadStart { cloud, began }));
            }
            Step::Write(write) => {
                let request = uuid::Builder::from_random_bytes((requests ^ u128::from(write.id)).to_be_bytes());
                let calls = departure::by(write.send_by, send(&*handle, &write.action, request.into_uuid()));
                let result = guarded(departure::unless(group.until(Ledger::is_write_void), calls)).await;
                let error = result.as_ref().err().map(|error| error.kind);
                let mut record = Record { group: group.clone(), write, error, outcome: None };
                group.update(|inner, now| inner.ledger.write_ended(result.as_ref(), now));
                match result {
                    Ok(Accepted { operation: Some(operation), .. }) => tasks.spawn(follow(record, handle, operation)),
                    Ok(accepted) => record.outcome = Some(describe_items(&accepted)),
                    Err(error) => record.outcome = Some(Err(describe(&error))),
                }
            }
        }
    }
}

async fn read(group: &Arc<Group>, cloud: &dyn Cloud, with_launches: bool) -> Reading {
    let mut found = guarded(cloud.read(&group.name)).await?;
    if let Some(found) = found.as_mut().filter(|found| with_launches && found.state.launches.is_none()) {
        let launches = guarded(found.handle.launches()).await;
        found.state.launches = group.update_quietly(|inner, _| inner.checked_launches(launches));
    }
    Ok(found)
}

async fn send(handle: &dyn GroupHandle, action: &Action, request: Uuid) -> Result<Accepted, CloudError> {
    match action {
        Action::Resize { to, .. } => handle.resize(*to, request).await,
        // The cloud already wants every one of these machines.
        Action::Create(Order { count: 0, .. }) => Ok(Accepted::default()),
        Action::Create(order) => handle.create(order, request).await,
        Action::Delete(ids) => handle.delete(ids, request).await,
    }
}

async fn follow(mut record: Record, handle: Arc<dyn GroupHandle>, operation: Operation) {
    let (began, mut retry_after) = (Instant::now(), operation.retry_after);
    let mut progress = Progress::Running { retry_after };
    while began.elapsed() < LONG_WATCH && matches!(progress, Progress::Running { .. }) {
        let interval = if began.elapsed() < CLOSE_WATCH { FAST_POLL } else { SLOW_POLL };
        sleep(retry_after.take().unwrap_or_default().clamp(interval, LONG_WATCH)).await;
        let answer = guarded(handle.progress(&operation.handle)).await;
        record.group.update_quietly(|inner, _| inner.note_read(Read::Operation, answer.as_ref().err()));
        match answer {
            Ok(Progress::Running { retry_after: wait }) => retry_after = wait,
            Ok(ended) => progress = ended,
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::Denied | ErrorKind::Refused(_)) => {
                record.outcome = Some(Err(format!("accepted, but its operation cannot be followed: {error}")));
                break;
            }
            Err(error) => retry_after = error.retry_after(),
        }
    }
    record.group.update(|inner, now| inner.ledger.operation_ended(record.write.id, &progress, now));
    match progress {
        Progress::Succeeded => record.outcome = Some(Ok("done".into())),
        Progress::Preempted => record.outcome = Some(Ok("accepted, then cut short by a newer operation".into())),
        Progress::Failed(failure) => record.outcome = Some(Err(format!("accepted, then failed: {failure}"))),
        Progress::Running { .. } => {}
    }
}

fn describe_items(accepted: &Accepted) -> Result<String, String> {
    let errors: Vec<_> =
        accepted.not_created.iter().chain(accepted.not_deleted.iter().map(|(_, error)| error)).collect();
    let Some(first) = errors.first() else { return Ok("accepted".into()) };
    Err(format!("accepted for all but {} of its machines, the first of them {}", errors.len(), describe(first)))
}

fn describe(error: &CloudError) -> String {
    let outcome = match error.kind {
        ErrorKind::Throttled { .. } => "throttled",
        ErrorKind::NotApplied => "not carried out",
        ErrorKind::Unknown => "unknown outcome",
        ErrorKind::NotFound => "not found",
        ErrorKind::Denied | ErrorKind::Refused(_) => "refused",
    };
    format!("{outcome}: {error}")
}

/// A write's one event, recorded when this is dropped so that even a shutdown does not lose it.
struct Record {
    group: Arc<Group>,
    write: Write,
    error: Option<ErrorKind>,
    outcome: Option<Result<String, String>>,
}

impl Drop for Record {
    fn drop(&mut self) {
        let outcome = self.outcome.take().unwrap_or_else(|| Ok("accepted, and still running when last seen".into()));
        let mut asked = self.write.action.clone();
        // The names of all the group's machines would only take room in the history.
        if let Action::Create(order) = &mut asked {
            order.taken = Vec::new();
        }
        self.group.record(Event::Write { asked, error: self.error, outcome });
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resize { from, to } => write!(f, "resize from {from} to {to}"),
            Self::Create(Order { count, zone: Some(zone), .. }) => write!(f, "create {count} in {zone}"),
            Self::Create(Order { count, .. }) => write!(f, "create {count}"),
            Self::Delete(ids) => write!(f, "delete {ids:?}"),
        }
    }
}
