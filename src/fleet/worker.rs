//! Makes the reads and writes that one group's ledger calls for, and follows their operations.

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    events::{Event, Read},
    group::{Group, NotDeleted, ReadStart},
    ledger::{Step, Write},
    tasks::{Tasks, guarded, guarded_for},
    timing::{BACKEND_TIMEOUT, CLOSE_WATCH, FAST_POLL, LONG_WATCH, SLOW_POLL},
};
use crate::cloud::{
    Accepted, Action, Cloud, CloudError, ErrorKind, GroupHandle, InstanceId, Operation, Order, Progress, Reading,
    http::send_time,
};

pub async fn run(group: Arc<Group>, tasks: Tasks) {
    let mut reading: Option<(Reading, ReadStart)> = None;
    // A repeat must be the same request, whatever has been read since.
    let mut launched_through = HashMap::new();
    loop {
        let (changed, has_read) = (group.changed(), reading.is_some());
        // One lock covers both the read and the choice of a write, so nothing comes between them.
        let (step, handle, habits) = group.update_quietly(|inner, now| {
            let basis = reading.take().map(|(reading, asked)| {
                inner.note_read(Read::Group, reading.as_ref().err());
                group.take_reading(inner, reading, &asked, now)
            });
            inner.set_deserted(group.shared.lead.is_deserted());
            let step = match std::mem::take(&mut inner.is_wanted) && inner.ledger.record.seen.is_outdated() {
                true => Step::Read { with_activity: false },
                false => inner.ledger.next_step(basis, now),
            };
            launched_through.retain(|id, _| inner.ledger.record.writes.get(*id).is_some());
            let handle = match &step {
                Step::Write(Write { id, action: Action::Launch(_), .. }) => {
                    launched_through.entry(*id).or_insert_with(|| inner.handle.clone())
                }
                _ => &inner.handle,
            };
            let handle = Arc::clone(handle);
            (step, handle, inner.ledger.record.seen.habits())
        });
        if has_read {
            group.update(|_, _| {});
        }
        match step {
            Step::Wait(None) => changed.await,
            Step::Wait(Some(until)) => drop(timeout_at(until, changed).await),
            Step::Read { with_activity } => {
                let cloud = group.cloud();
                // Boxed, so that a group at rest keeps no room for it.
                let (answer, began) = Box::pin(send_time::timed(read(&group, &*cloud, with_activity))).await;
                reading = Some((answer, ReadStart { cloud, began }));
            }
            Step::Write(write) => {
                // Begun here, so that it does not wait for a turn while its read gets older.
                let patience = BACKEND_TIMEOUT.max(habits.launch_time);
                let mut call = Box::pin(carry_out(group.clone(), handle, write, patience));
                if call.as_mut().now_or_never().is_none() {
                    tasks.spawn(call);
                }
            }
        }
    }
}

async fn read(group: &Arc<Group>, cloud: &dyn Cloud, with_activity: bool) -> Reading {
    let Some(mut found) = guarded(cloud.read(&group.name)).await? else { return Ok(None) };
    let size = found.state.size.as_mut().filter(|size| with_activity && size.activity.is_none());
    if let Some((size, sizer)) = size.zip(found.handle.sizer()) {
        let activity = guarded(sizer.activity()).await;
        size.activity = group.update_quietly(|inner, now| inner.checked_activity(activity, now));
    }
    Ok(Some(found))
}

async fn carry_out(group: Arc<Group>, handle: Arc<dyn GroupHandle>, write: Write, patience: Duration) {
    let (id, calls) = (write.id, send_time::by(write.send_by, send(&*handle, &write)));
    let result = guarded_for(patience, send_time::unless(group.until(|ledger| ledger.is_orphaned(id)), calls)).await;
    group.update(|inner, now| inner.ledger.write_ended(id, result.as_ref(), now));
    if let Action::Delete(ids) = &write.action {
        group.note_deletes(ids, not_deleted(ids, &result));
    }
    let mut record = Record { group, write, error: result.as_ref().err().map(|error| error.kind), outcome: None };
    match result {
        Ok(Accepted { operation: Some(operation), .. }) => follow(record, &*operation).await,
        Ok(accepted) => record.outcome = Some(describe_items(&record.write.action, &accepted)),
        Err(error) => record.outcome = Some(Err(describe(&error))),
    }
}

/// The handle is from the read that the ledger went by, so it has whatever that read said the group can do.
#[expect(clippy::disallowed_methods, reason = "a read-only server starts no worker")]
async fn send(handle: &dyn GroupHandle, Write { id, action, .. }: &Write) -> Result<Accepted, CloudError> {
    let lacking = || CloudError::refused("BrokenBackend", "the backend lacks a way to grow that it had offered");
    match action {
        Action::Launch(order) => handle.launcher().ok_or_else(lacking)?.launch(order, *id).await,
        Action::Resize { to, .. } => handle.sizer().ok_or_else(lacking)?.resize(*to, *id).await,
        Action::Delete(ids) => handle.delete(ids, *id).await,
    }
}

async fn follow(mut record: Record, operation: &dyn Operation) {
    let (began, mut retry_after) = (Instant::now(), operation.retry_after());
    let mut progress = Progress::Running { retry_after };
    while began.elapsed() < LONG_WATCH && matches!(progress, Progress::Running { .. }) {
        let interval = if began.elapsed() < CLOSE_WATCH { FAST_POLL } else { SLOW_POLL };
        sleep(retry_after.take().unwrap_or_default().clamp(interval, LONG_WATCH)).await;
        let answer = guarded(operation.progress()).await;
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
    if let (Action::Delete(ids), Progress::Failed(cause)) = (&record.write.action, &progress) {
        let failed = ids.iter().map(|id| NotDeleted { id: id.clone(), cause: cause.clone(), may_pass: false });
        record.group.note_deletes(ids, failed.collect());
    }
    match progress {
        Progress::Succeeded => record.outcome = Some(Ok("done".into())),
        Progress::Preempted => record.outcome = Some(Ok("accepted, then cut short by a newer operation".into())),
        Progress::Failed(failure) => record.outcome = Some(Err(format!("accepted, then failed: {failure}"))),
        Progress::Running { .. } => {}
    }
}

fn not_deleted(asked: &[InstanceId], result: &Result<Accepted, CloudError>) -> Vec<NotDeleted> {
    let errors: Vec<_> = match result {
        Ok(accepted) => accepted.not_deleted.iter().map(|(id, error)| (id, error)).collect(),
        Err(error) => asked.iter().map(|id| (id, error)).collect(),
    };
    let still_there = errors.into_iter().filter(|(_, error)| error.kind != ErrorKind::NotFound);
    still_there
        .map(|(id, it)| NotDeleted { id: id.clone(), cause: it.to_failure(), may_pass: it.is_transient() })
        .collect()
}

fn describe_items(asked: &Action, accepted: &Accepted) -> Result<String, String> {
    let errors: Vec<_> =
        accepted.not_created.iter().chain(accepted.not_deleted.iter().map(|(_, error)| error)).collect();
    let Some(first) = errors.first() else { return Ok("accepted".into()) };
    let all = match asked {
        Action::Launch(order) => order.count as usize,
        Action::Delete(ids) => ids.len(),
        Action::Resize { .. } => 0,
    };
    Err(match all.saturating_sub(errors.len()) {
        0 => describe(first),
        some => format!("accepted for {some} of its {all} machines, and the first of the rest {}", describe(first)),
    })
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
        if let Action::Launch(order) = &mut asked {
            order.taken = Vec::new();
        }
        self.group.record(Event::Write { asked, error: self.error, outcome });
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resize { from, to } => write!(f, "resize from {from} to {to}"),
            Self::Launch(Order { count, zone: Some(zone), .. }) => write!(f, "create {count} in {zone}"),
            Self::Launch(Order { count, .. }) => write!(f, "create {count}"),
            Self::Delete(ids) => write!(f, "delete {ids:?}"),
        }
    }
}
