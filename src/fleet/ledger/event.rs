//! What the ledger's owner has to act on or report.

use std::time::Duration;

use crate::{
    cloud::{Failure, InstanceId},
    fleet::refusal::Refusal,
};

/// Tells one `DeleteNodes` call from the others.
pub type CallId = u64;

/// Tells one connection's requests from those of the others.
pub type RequesterId = u64;

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// The group now lists this machine.
    Claimed(InstanceId),
    /// It no longer does.
    Released(InstanceId),
    /// A machine that we were asked for runs, this long after the request.
    Launched {
        id: InstanceId,
        took: Duration,
    },
    /// A machine turned up that no request of ours explains.
    Came(InstanceId),
    /// A machine that had run is leaving or gone, and nobody named it.
    Lost(InstanceId),
    LaunchesFailed {
        count: u32,
        failure: Failure,
    },
    /// `is_new` unless it prolongs a hold.
    Held {
        cause: Failure,
        is_new: bool,
    },
    /// The answer to a `DeleteNodes` call that is still waiting.
    CallRefused {
        call: CallId,
        refusal: Refusal,
    },
    /// A delete that was answered OK will not be made.
    DeleteAbandoned {
        id: InstanceId,
        cause: String,
    },
    /// What an autoscaler had asked for before it went: this many more machines, and these deletes.
    UnsentDropped {
        machines: u32,
        deletes: Vec<InstanceId>,
    },
    /// After a launch by name, the size did not rise by the machines that were launched.
    SizeDidNotFollow {
        expected: u32,
        shown: u32,
    },
    /// A machine that was to be deleted as failed or unregistered turned out to be alive.
    Spared(InstanceId),
}
