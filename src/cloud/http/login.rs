//! A source of tokens that is opened afresh once the cloud has refused one. The SDKs would keep it until it expires.

use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::Mutex;

use crate::cloud::error::{CloudError, ErrorKind};

/// Shorter than a call's own time limit, so that a call that never had a token is known not to have been sent.
pub const TOKEN_TIMEOUT: Duration = Duration::from_secs(10);

/// Locked while it opens, so that the calls that wait share the result.
pub struct Login<T>(Mutex<Option<Arc<Opened<T>>>>);

pub struct Opened<T> {
    source: T,
    has_worked: AtomicBool,
    is_discarded: AtomicBool,
}

impl<T> Default for Login<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Login<T> {
    pub async fn get<Opening: Future<Output = Result<T, CloudError>>>(
        &self,
        open: impl FnOnce() -> Opening,
    ) -> Result<Arc<Opened<T>>, CloudError> {
        let mut current = self.0.lock().await;
        if let Some(opened) = current.as_ref().filter(|opened| !opened.is_discarded.load(Relaxed)) {
            return Ok(opened.clone());
        }
        let opened = Opened { source: open().await?, has_worked: false.into(), is_discarded: false.into() };
        Ok(current.insert(opened.into()).clone())
    }
}

impl<T> Opened<T> {
    /// Notes that the cloud took its token.
    pub fn worked(&self) {
        self.has_worked.store(true, Relaxed);
    }

    /// Makes the next call start afresh.
    pub fn discard(&self) {
        self.is_discarded.store(true, Relaxed);
    }

    /// Notes that the cloud refused its token. If it used to work, a new one may well do, so the call is worth repeating.
    pub fn refused(&self, mut error: CloudError) -> CloudError {
        self.discard();
        if self.has_worked.load(Relaxed) {
            error.kind = ErrorKind::NotApplied;
        }
        error
    }
}

impl<T> Deref for Opened<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.source
    }
}
