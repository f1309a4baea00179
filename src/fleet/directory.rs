//! Finds a group by its id or by one of its machines, in constant time. It knows nothing else about a group.

use std::{collections::HashMap, sync::Arc};

use arc_swap::ArcSwap;
use parking_lot::{Mutex, RwLock};

use super::group_id::GroupId;
use crate::cloud::InstanceId;

pub struct Directory<G> {
    snapshot: ArcSwap<Snapshot<G>>,
    /// Keeps one poller's swap from undoing another's.
    publishing: Mutex<()>,
    /// Changed in place, since copying it for every machine that comes or goes would cost more than all else.
    /// A group's lock may be held while taking this one, never the reverse.
    claims: RwLock<HashMap<InstanceId, Vec<Arc<G>>>>,
}

struct Snapshot<G> {
    ordered: Arc<[Arc<G>]>,
    by_id: HashMap<GroupId, Arc<G>>,
}

impl<G> Default for Directory<G> {
    fn default() -> Self {
        let snapshot = ArcSwap::from_pointee(Snapshot { ordered: Arc::default(), by_id: HashMap::new() });
        Self { snapshot, publishing: Mutex::default(), claims: RwLock::default() }
    }
}

impl<G> Directory<G> {
    pub fn all(&self) -> Arc<[Arc<G>]> {
        self.snapshot.load().ordered.clone()
    }

    pub fn group(&self, id: &str) -> Option<Arc<G>> {
        self.snapshot.load().by_id.get(id).cloned()
    }

    /// `None` also for a machine that two groups claim.
    pub fn owner(&self, id: &InstanceId) -> Option<Arc<G>> {
        match self.claims.read().get(id)?.as_slice() {
            [only] => Some(only.clone()),
            _ => None,
        }
    }

    pub fn is_disputed(&self, id: &InstanceId) -> bool {
        self.claims.read().get(id).is_some_and(|groups| groups.len() > 1)
    }

    pub fn claim(&self, id: InstanceId, group: &Arc<G>) {
        let mut claims = self.claims.write();
        let groups = claims.entry(id).or_insert_with(|| Vec::with_capacity(1));
        if !groups.iter().any(|known| Arc::ptr_eq(known, group)) {
            groups.push(group.clone());
        }
    }

    pub fn release(&self, id: &InstanceId, group: &Arc<G>) {
        let mut claims = self.claims.write();
        if let Some(groups) = claims.get_mut(id) {
            groups.retain(|known| !Arc::ptr_eq(known, group));
            if groups.is_empty() {
                claims.remove(id);
            }
        }
    }

    /// Makes a change of which [`Directory::replace`] sees all or nothing.
    pub fn at_once(&self, change: impl FnOnce()) {
        let _publishing = self.publishing.lock();
        change();
    }

    /// Replaces the list of groups with one made from it. Of two groups with one id, the later answers to it.
    pub fn replace(&self, id_of: impl Fn(&G) -> &GroupId, change: impl FnOnce(&[Arc<G>]) -> Vec<Arc<G>>) {
        let _publishing = self.publishing.lock();
        let ordered = change(&self.all());
        let by_id = ordered.iter().map(|group| (id_of(group).to_owned(), group.clone())).collect();
        self.snapshot.store(Arc::new(Snapshot { ordered: ordered.into(), by_id }));
    }
}
