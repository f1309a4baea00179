//! Background work that can be stopped as a whole, and that outlives a panic.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::{FutureExt, future::select};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::timing::BACKEND_TIMEOUT;
use crate::cloud::{CloudError, ErrorKind};

/// Keeps a task that panics every time from spinning.
const RESTART_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Tasks(CancellationToken);

impl Tasks {
    /// A set that stops when this one does, and can also be stopped alone.
    pub fn subset(&self) -> Self {
        Self(self.0.child_token())
    }

    pub fn stop_on_drop(self) -> DropGuard {
        self.0.drop_guard()
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        // An `async` block here would keep room for the task twice, in every group.
        tokio::spawn(select(Box::pin(self.0.clone().cancelled_owned()), Box::pin(task)));
    }

    /// Runs an endless task, and starts it afresh if it panics.
    pub fn keep_running<F>(&self, what: &'static str, start: impl Fn() -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send,
    {
        self.spawn(async move {
            while AssertUnwindSafe(start()).catch_unwind().await.is_err() {
                tracing::error!("restarting {what} after a panic");
                sleep(RESTART_PAUSE).await;
            }
        });
    }
}

/// Calls into a backend. If that panics or never returns, there is no knowing what it did.
pub async fn guarded<T>(call: impl Future<Output = Result<T, CloudError>>) -> Result<T, CloudError> {
    guarded_for(BACKEND_TIMEOUT, call).await
}

pub async fn guarded_for<T>(
    time: Duration,
    call: impl Future<Output = Result<T, CloudError>>,
) -> Result<T, CloudError> {
    match timeout(time, AssertUnwindSafe(call).catch_unwind()).await {
        Ok(Ok(result)) => result,
        Ok(Err(_)) => Err(CloudError::new(ErrorKind::Unknown, "Panic", "a fault in Outrigger cut the call short")),
        Err(_) => Err(CloudError::new(ErrorKind::Unknown, "Timeout", "the cloud did not answer in time")),
    }
}
