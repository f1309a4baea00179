//! Spares idle scale sets their VM lists. Listing 200 sets' VMs every 30 s would outrun the subscription's bucket.

use std::{ops::Range, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{limits::Urgency, scale_set::ScaleSet};
use crate::cloud::{CloudError, Instance, InstanceState};

/// Drawn at random, so that lists fetched together do not expire together.
const LIFETIME_SECONDS: Range<u64> = 120..180;

/// One set's VMs, for as long as nothing suggests that they have changed.
#[derive(Default)]
pub struct VmCache(Mutex<Slot>);

#[derive(Default)]
struct Slot {
    /// Counts lists and writes, so that a list can tell whether anything began after it did.
    generation: u64,
    entry: Option<Entry>,
}

struct Entry {
    version: Version,
    instances: Vec<Instance>,
    expires: Instant,
}

/// It is not known that deletes and evictions change the ETag, so that alone will not do.
#[derive(PartialEq)]
struct Version {
    etag: Option<String>,
    capacity: Option<i64>,
    provisioning_state: String,
}

impl VmCache {
    /// The VMs of `set`, from `list` unless the read is routine and an earlier answer still stands.
    pub async fn instances(
        &self,
        set: &ScaleSet,
        urgency: Urgency,
        list: impl Future<Output = Result<Vec<Instance>, CloudError>>,
    ) -> Result<Vec<Instance>, CloudError> {
        let version = Version::of(set);
        if urgency == Urgency::Routine
            && let Some(entry) = &self.0.lock().entry
            && entry.version == version
            && Instant::now() < entry.expires
        {
            return Ok(entry.instances.clone());
        }
        let generation = self.forget();
        let instances = list.await?;
        let mut slot = self.0.lock();
        if slot.generation == generation && is_settled(set, &instances) {
            let expires = Instant::now() + Duration::from_secs(fastrand::u64(LIFETIME_SECONDS));
            slot.entry = Some(Entry { version, instances: instances.clone(), expires });
        }
        Ok(instances)
    }

    /// Makes a write, and keeps no list that began before it ended.
    pub async fn across<T>(&self, write: impl Future<Output = T>) -> T {
        self.forget();
        let outcome = write.await;
        self.forget();
        outcome
    }

    fn forget(&self) -> u64 {
        let mut slot = self.0.lock();
        *slot = Slot { generation: slot.generation + 1, entry: None };
        slot.generation
    }
}

impl Version {
    fn of(set: &ScaleSet) -> Self {
        Self { etag: set.etag.clone(), capacity: set.capacity, provisioning_state: set.provisioning_state.clone() }
    }
}

/// A failed VM counts as unsettled: the autoscaler deletes it undrained, so that verdict must never be stale.
fn is_settled(set: &ScaleSet, instances: &[Instance]) -> bool {
    ["Succeeded", "Failed"].iter().any(|ended| set.provisioning_state.eq_ignore_ascii_case(ended))
        && set.capacity == i64::try_from(instances.len()).ok()
        && instances.iter().all(|instance| instance.state == InstanceState::Running)
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    fn set(capacity: i64) -> ScaleSet {
        ScaleSet { capacity: Some(capacity), provisioning_state: "Succeeded".into(), ..ScaleSet::default() }
    }

    /// The one VM that a read gives, when a list takes `seconds` and would show the VM `id` in `state`.
    async fn read(
        cache: &VmCache,
        set: &ScaleSet,
        urgency: Urgency,
        vm: (&str, InstanceState),
        seconds: u64,
    ) -> String {
        let list = async {
            sleep(Duration::from_secs(seconds)).await;
            Ok(vec![Instance { id: vm.0.into(), state: vm.1 }])
        };
        cache.instances(set, urgency, list).await.unwrap()[0].id.as_str().to_owned()
    }

    async fn routine(cache: &VmCache, set: &ScaleSet, id: &str) -> String {
        read(cache, set, Urgency::Routine, (id, InstanceState::Running), 2).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_settled_list_stands_until_it_expires_or_the_set_changes() {
        let cache = VmCache::default();
        routine(&cache, &set(1), "a").await;
        assert_eq!(routine(&cache, &set(1), "b").await, "a");
        sleep(Duration::from_mins(3)).await;
        assert_eq!(routine(&cache, &set(1), "c").await, "c");
        assert_eq!(routine(&cache, &ScaleSet { etag: Some("2".into()), ..set(1) }, "d").await, "d");
    }

    #[tokio::test(start_paused = true)]
    async fn an_unsettled_list_is_not_kept() {
        let updating = ScaleSet { provisioning_state: "Updating".into(), ..set(1) };
        for (set, state) in
            [(set(2), InstanceState::Running), (set(1), InstanceState::Creating), (updating, InstanceState::Running)]
        {
            let cache = VmCache::default();
            read(&cache, &set, Urgency::Routine, ("a", state), 0).await;
            assert_eq!(routine(&cache, &set, "b").await, "b");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_older_than_a_write_or_a_fresh_read_is_reused() {
        let (cache, set) = (VmCache::default(), set(1));
        tokio::join!(biased; routine(&cache, &set, "before the write"), cache.across(async {}));
        let fresh = |id| read(&cache, &set, Urgency::Fresh, (id, InstanceState::Running), 1);
        let (slow, _) = tokio::join!(biased; routine(&cache, &set, "slow"), fresh("later"));
        assert_eq!(slow, "slow");
        assert_eq!(routine(&cache, &set, "unused").await, "later");
        assert_eq!(fresh("latest").await, "latest");
    }
}
