//! Writes to one managed instance group.

use std::{collections::HashSet, iter::repeat_with, sync::Arc};

use async_trait::async_trait;
use google_cloud_compute_v1::model::{self, operation::Status};
use uuid::Uuid;

use super::{
    client::Client,
    errors,
    link::{self, InstanceLink, Scope},
    machine_types::MachineTypes,
    state::Facts,
};
use crate::{
    cloud::{Accepted, CloudError, GroupHandle, InstanceId, Operation, Order, Progress, Quiet},
    node::Template,
};

/// No vowels, so that no name spells a word.
const SUFFIX_LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const LONGEST_NAME: usize = 63;

/// Ends the search for names in a group that has used up nearly all of them.
const MOST_DRAWS: usize = 100_000;

pub struct Group {
    pub client: Arc<Client>,
    pub machine_types: Arc<MachineTypes>,
    pub facts: Facts,
}

#[async_trait]
impl GroupHandle for Group {
    async fn template(&self) -> Result<Template, CloudError> {
        self.facts.recipe.build(&self.client, &self.machine_types).await
    }

    fn quiet(&self) -> Quiet {
        self.client.quiet(self.facts.base_name.is_none())
    }

    async fn resize(&self, size: u32, request: Uuid) -> Result<Accepted, CloudError> {
        let running = size.checked_sub(self.facts.suspended).and_then(|running| i32::try_from(running).ok());
        let running =
            running.ok_or_else(|| CloudError::refused("InvalidSize", "a resize cannot remove suspended VMs"))?;
        self.client.resize(&self.facts.link, running, request).await.map(accepted)
    }

    async fn create(&self, order: &Order, request: Uuid) -> Result<Accepted, CloudError> {
        let Facts { link, base_name, .. } = &self.facts;
        let refused = |why| CloudError::refused("NoInstanceNames", why);
        let base = base_name.as_deref().ok_or_else(|| refused("the group no longer takes named instances"))?;
        let suffix_length = match link.location.scope {
            Scope::Zone(_) => 4,
            // Ids, and so `taken`, lack what was just created until it is listed. Longer names make a clash unlikely.
            Scope::Region(_) => LONGEST_NAME.saturating_sub(base.len() + 1).clamp(4, 8),
        };
        let names = new_names(base, suffix_length, order.count as usize, &order.taken, request);
        let names = names.ok_or_else(|| refused("the group has no free instance names"))?;

        let mut accepted = accepted(self.client.create(link, &names, request).await?);
        if let Scope::Zone(zone) = &link.location.scope {
            let instance = |name| InstanceLink { project: link.location.project.clone(), zone: zone.clone(), name };
            accepted.created = names.into_iter().map(|name| instance(name).provider_id()).collect();
        }
        Ok(accepted)
    }

    async fn delete(&self, instances: &[InstanceId], request: Uuid) -> Result<Accepted, CloudError> {
        let url = |id: &InstanceId| {
            let malformed = || CloudError::refused("InvalidInstance", &format!("{id:?} is not a Compute Engine VM"));
            InstanceLink::of_provider_id(id).map(|link| link.url()).ok_or_else(malformed)
        };
        let urls = instances.iter().map(url).collect::<Result<_, _>>()?;
        self.client.delete(&self.facts.link, urls, request).await.map(accepted)
    }

    async fn progress(&self, operation: &str) -> Result<Progress, CloudError> {
        let operation = self.client.operation(&self.facts.link.location, operation).await?;
        Ok(match operation.status {
            // Success means only that the work is scheduled. A launch that fails shows on its instance.
            Some(Status::Done) => errors::of_operation(&operation).map_or(Progress::Succeeded, Progress::Failed),
            _ => Progress::Running { retry_after: None },
        })
    }
}

/// Names that are not `taken`, drawn from the request's id so that a repeat of the request has the same.
fn new_names(
    base: &str,
    suffix_length: usize,
    count: usize,
    taken: &[InstanceId],
    request: Uuid,
) -> Option<Vec<String>> {
    let mut used: HashSet<_> = taken.iter().map(|id| link::last_segment(id.as_str()).to_ascii_lowercase()).collect();
    let (high, low) = request.as_u64_pair();
    let mut random = fastrand::Rng::with_seed(high ^ low);
    let draw = || {
        let suffix = repeat_with(|| char::from(SUFFIX_LETTERS[random.usize(..SUFFIX_LETTERS.len())]));
        format!("{base}-{}", suffix.take(suffix_length).collect::<String>())
    };
    let names: Vec<_> =
        repeat_with(draw).take(MOST_DRAWS).filter(|name| used.insert(name.clone())).take(count).collect();
    (names.len() == count).then_some(names)
}

/// An operation is followed even if it has ended already, so that its outcome takes one path.
fn accepted(operation: model::Operation) -> Accepted {
    Accepted { operation: operation.name.map(|handle| Operation { handle, retry_after: None }), ..Accepted::default() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn running_out_of_names_is_no_endless_search() {
        assert_eq!(new_names("pool", 1, SUFFIX_LETTERS.len() + 1, &[], Uuid::from_u128(1)), None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn names_are_new_and_the_same_for_a_repeat(request in any::<u128>().prop_map(Uuid::from_u128), count in 1..12_usize) {
            let first = new_names("pool", 1, count, &[], request).unwrap();
            prop_assert_eq!(new_names("pool", 1, count, &[], request), Some(first.clone()));
            let taken: Vec<_> = first.iter().map(|name| format!("gce://p/us-east1-b/{name}").into()).collect();
            let second = new_names("pool", 1, count, &taken, request).unwrap();
            prop_assert_eq!(first.iter().chain(&second).collect::<HashSet<_>>().len(), 2 * count);
        }
    }
}
