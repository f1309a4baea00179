//! Who asks the fleet for changes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;

use super::ledger::RequesterId;

/// One connection to the server. It is taken for an autoscaler's once it has called `Refresh`, which grpcurl and our
/// own commands, with their one call to a connection, never do beside anything else.
pub struct Requester {
    id: RequesterId,
    is_autoscaler: AtomicBool,
    has_hung_up: AtomicBool,
    /// What it was told, if it has asked.
    pub(super) gpu_label: Mutex<Option<String>>,
}

impl Default for Requester {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT.fetch_add(1, SeqCst),
            is_autoscaler: false.into(),
            has_hung_up: false.into(),
            gpu_label: Mutex::default(),
        }
    }
}

impl Requester {
    pub(super) fn id(&self) -> RequesterId {
        self.id
    }

    pub(super) fn is_autoscaler(&self) -> bool {
        self.is_autoscaler.load(SeqCst)
    }

    /// Whether it is an autoscaler that has gone, so that nobody remembers what it asked for.
    pub(super) fn has_gone(&self) -> bool {
        self.is_autoscaler() && self.has_hung_up.load(SeqCst)
    }

    /// Notes a `Refresh`, and says whether that makes one more autoscaler that is connected.
    pub(super) fn begins_loop(&self) -> bool {
        !self.has_hung_up.load(SeqCst) && !self.is_autoscaler.swap(true, SeqCst)
    }

    pub(super) fn hang_up(&self) {
        self.has_hung_up.store(true, SeqCst);
    }
}
