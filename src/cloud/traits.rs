//! What the fleet asks of a cloud and of one of its groups, and the answers.

use std::{any::Any, collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use uuid::Uuid;

use super::{CloudError, Failure, GroupState, InstanceId, Launches, PriceList};
use crate::node::{Product, Template};

/// One entry of `clouds`: an account and a region, with the rules that select its groups.
///
/// Groups go by the id that the autoscaler's built-in provider gives them.
#[async_trait]
pub trait Cloud: Any + Send + Sync {
    /// Finds and reads every selected group. The fleet asks for a missing one by name before it takes it for gone.
    async fn list(&self, idle: &Idle) -> Result<Listing, CloudError>;

    /// Reads one group and its machines. A write may be waiting for the answer.
    async fn read(&self, group: &str) -> Reading;

    /// How many groups [`Cloud::poll`] reads for about the price of one.
    fn poll_batch(&self) -> usize {
        1
    }

    /// Reads groups that are changing, every few seconds. Answers in the order asked. A group's machines may be left
    /// out when its rate limit has no room for a list.
    async fn poll(&self, groups: &[String]) -> Vec<Reading> {
        futures::future::join_all(groups.iter().map(|group| self.read(group))).await
    }

    /// Today's prices of these products, which are all spot or all on demand.
    async fn prices(&self, _products: &[Product]) -> Result<PriceList, CloudError> {
        Err(CloudError::unsupported("live prices"))
    }
}

/// Groups in which nothing is happening, with the [`GroupState::version`] that each had when its machines were last
/// listed. Those of a group that still has that version need not be listed again.
pub type Idle = HashMap<String, u64>;

/// `Ok(None)` only if the cloud has said that the group is gone, or it is no longer selected.
pub type Reading = Result<Option<Observation>, CloudError>;

#[derive(Default)]
pub struct Listing {
    pub groups: Vec<(String, Result<Observation, CloudError>)>,
    /// Places that could not be searched, such as one zone of several.
    pub errors: Vec<CloudError>,
    /// Mistakes in the selection, in words that say how to mend them: a named group that does not exist, a
    /// selector that matches nothing.
    pub problems: Vec<String>,
}

/// A group as one read showed it.
pub struct Observation {
    pub state: GroupState,
    pub handle: Arc<dyn GroupHandle>,
}

/// Acts on a group, knowing whatever its read revealed that only the backend needs: an ETag, a weight, tags.
///
/// Each write makes one attempt and returns once the cloud has accepted it. The fleet does all retrying.
#[async_trait]
pub trait GroupHandle: Send + Sync {
    async fn template(&self) -> Result<Template, CloudError>;

    /// What is becoming of the launches that the read did not list, if it had no [`GroupState::launches`].
    async fn launches(&self) -> Result<Launches, CloudError> {
        Err(CloudError::unsupported("asking for launches"))
    }

    /// For how long the cloud has asked not to get the calls that this group's writes take.
    fn quiet(&self) -> Quiet {
        Quiet::default()
    }

    /// Sets the size, in machines. With [`Growth::Conditional`](super::Growth::Conditional), only if no size has been set since the read.
    async fn resize(&self, size: u32, request: Uuid) -> Result<Accepted, CloudError>;

    /// Adds machines to a group that grows by name. The same arguments must make the same request.
    async fn create(&self, _order: &Order, _request: Uuid) -> Result<Accepted, CloudError> {
        Err(CloudError::unsupported("creating named instances"))
    }

    /// Removes these machines, and lowers the size by as many.
    async fn delete(&self, instances: &[InstanceId], request: Uuid) -> Result<Accepted, CloudError>;

    /// Asks once how an operation from [`Accepted`] is doing.
    async fn progress(&self, _operation: &str) -> Result<Progress, CloudError> {
        Err(CloudError::unsupported("following operations"))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Order {
    pub count: u32,
    /// One of [`GroupState::zones`], if there are any.
    pub zone: Option<String>,
    /// Ids that the machines must not get, where it is we who name them.
    pub taken: Vec<InstanceId>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Quiet {
    /// Counts the read before a write too, where there is one.
    pub growth: Duration,
    pub deletes: Duration,
}

/// The answer to a write, machine by machine. An error in its place holds for all of them alike.
#[derive(Debug, Clone, Default)]
pub struct Accepted {
    /// The work that goes on in the background, if it can be followed.
    pub operation: Option<Operation>,
    /// The machines that [`GroupHandle::create`] made, if their ids are known before they are listed.
    pub created: Vec<InstanceId>,
    /// Why it did not make each of the rest. None is of an unknown outcome.
    pub not_created: Vec<CloudError>,
    /// The machines that [`GroupHandle::delete`] did not remove, or may not have.
    pub not_deleted: Vec<(InstanceId, CloudError)>,
}

#[derive(Debug, Clone)]
pub struct Operation {
    /// Opaque to the fleet, and never logged: it may be a signed URL.
    pub handle: String,
    pub retry_after: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Progress {
    Running {
        retry_after: Option<Duration>,
    },
    Succeeded,
    /// A newer operation on the group cut this one short.
    Preempted,
    Failed(Failure),
}
