//! How groups enter the directory, and what happens when two entries of `clouds` claim the same one.

use std::{collections::HashMap, sync::Arc};

use super::{group::Group, inner::Rival};
use crate::{
    cloud::InstanceId,
    fleet::{directory::Directory, source::Source},
};

impl Directory<Group> {
    /// Replaces one source's groups.
    pub fn publish(&self, source: &Arc<Source>, groups: impl IntoIterator<Item = Arc<Group>>) {
        self.replace(Group::id, |all| {
            let mut ordered: Vec<_> = all.iter().filter(|it| !Arc::ptr_eq(it.source(), source)).cloned().collect();
            ordered.extend(groups);
            // Of two groups with one id, a live one comes last and so answers to it.
            ordered.sort_by_cached_key(|group| (group.id().to_owned(), !group.is_gone()));
            mark_contested(&ordered);
            ordered
        });
    }

    /// The group that a machine has just left. This walks the groups, but is rarely needed.
    pub fn former_owner(&self, id: &InstanceId) -> Option<Arc<Group>> {
        self.all().iter().find(|group| group.inspect(|ledger, _| ledger.record.machines.left_at(id).is_some())).cloned()
    }
}

/// Two ledgers for one group would each undo the other's writes, and two groups with one id cannot be told apart.
fn mark_contested(groups: &[Arc<Group>]) {
    let resources: Vec<_> =
        groups.iter().map(|it| it.inspect(|ledger, _| ledger.record.seen.state.resource.clone())).collect();
    let (mut by_resource, mut by_id) = (HashMap::<&str, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
    for (group, resource) in groups.iter().zip(&resources).filter(|(group, _)| !group.is_gone()) {
        by_resource.entry(resource).or_default().push(group);
        by_id.entry(group.id()).or_default().push(group);
    }
    for (group, resource) in groups.iter().zip(&resources) {
        let claimants = by_resource.get(resource.as_str()).into_iter().chain(by_id.get(group.id())).flatten();
        let rivals = claimants.filter(|other| !Arc::ptr_eq(other, group) && !group.is_gone() && !group.is_dropped());
        let rivals = rivals.map(|it| Rival {
            cloud: it.source().name().to_owned(),
            is_leaving: it.may_be_leaving() || group.may_be_leaving(),
        });
        group.set_rival(rivals.min_by_key(|rival| rival.is_leaving));
    }
}
