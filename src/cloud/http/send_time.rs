//! When requests are really sent. Pacing can hold one back for seconds, and a size that was computed from a read is
//! safe to send only while that read is fresh.
//!
//! The times are kept in the task, from the fleet down to where requests are paced, so no backend can forget them.

use std::{cell::Cell, pin::pin};

use futures::future::{Either, select};
use tokio::time::Instant;

use crate::cloud::error::{CloudError, ErrorKind};

tokio::task_local! {
    static FIRST: Cell<Option<Instant>>;
    static DEADLINE: Option<Instant>;
}

/// Makes calls, and tells when the first of them left.
pub async fn timed<T>(calls: impl Future<Output = T>) -> (T, Instant) {
    let began = Instant::now();
    FIRST.scope(Cell::new(None), async { (calls.await, FIRST.with(Cell::get).unwrap_or(began)) }).await
}

/// Makes calls, none of which may leave after the deadline.
pub async fn by<T>(deadline: Option<Instant>, calls: impl Future<Output = T>) -> T {
    DEADLINE.scope(deadline, calls).await
}

/// Makes a write's calls, and stops them where they are if it is `called_off`. A look-up that is [`timed`] changes
/// nothing, and so does not count as having left.
pub async fn unless<T>(
    called_off: impl Future<Output = ()>,
    calls: impl Future<Output = Result<T, CloudError>>,
) -> Result<T, CloudError> {
    let race = async {
        if let Either::Right((answer, _)) = select(pin!(called_off), pin!(calls)).await {
            return answer;
        }
        let kind = if FIRST.with(Cell::get).is_some() { ErrorKind::Unknown } else { ErrorKind::NotApplied };
        Err(CloudError::new(kind, "CalledOff", "its autoscaler had gone, or its request had been refused"))
    };
    FIRST.scope(Cell::new(None), race).await
}

/// Notes that a request is about to leave, or refuses it if the deadline has passed.
pub fn clear() -> Result<(), CloudError> {
    let now = Instant::now();
    if DEADLINE.try_with(|deadline| deadline.is_some_and(|deadline| deadline < now)) == Ok(true) {
        let message = "the cloud's rate limit held the write back for too long";
        return Err(CloudError::new(ErrorKind::Throttled { retry_after: None }, "RateLimited", message));
    }
    FIRST.try_with(|first| first.set(first.get().or(Some(now)))).ok();
    Ok(())
}
