//! Answers that many groups share, or that should outlast an outage.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{error::CloudError, http::meter::Meter};

/// Templates are rebuilt every few minutes, so an answer that goes unasked for this long belongs to no group.
const FORGET_AFTER: Duration = Duration::from_hours(1);

pub struct Cache<K, V> {
    /// What it holds, for the log and the metrics.
    data: &'static str,
    meter: Meter,
    entries: Mutex<HashMap<K, Entry<V>>>,
}

struct Entry<V> {
    asked_at: Instant,
    /// Locked during a fetch, so that those who ask at the same time share it.
    answer: Arc<tokio::sync::Mutex<Option<Answer<V>>>>,
}

struct Answer<V> {
    fetched_at: Instant,
    value: Arc<V>,
}

impl<K: Hash + Eq, V> Cache<K, V> {
    pub fn new(data: &'static str, meter: &Meter) -> Self {
        Self { data, meter: meter.clone(), entries: Mutex::default() }
    }

    /// An answer younger than `lifetime`, or else a new one, or else the last good one.
    pub async fn get(
        &self,
        key: K,
        lifetime: Duration,
        fetch: impl Future<Output = Result<V, CloudError>>,
    ) -> Result<Arc<V>, CloudError> {
        let answer = {
            let (mut entries, now) = (self.entries.lock(), Instant::now());
            let entry = entries.entry(key).or_insert_with(|| Entry { asked_at: now, answer: Arc::default() });
            entry.asked_at = now;
            let answer = entry.answer.clone();
            entries.retain(|_, entry| now - entry.asked_at < FORGET_AFTER);
            answer
        };
        let mut answer = answer.lock().await;
        if let Some(fresh) = answer.as_ref().filter(|answer| answer.fetched_at.elapsed() < lifetime) {
            return Ok(fresh.value.clone());
        }
        match fetch.await {
            Ok(value) => Ok(answer.insert(Answer { fetched_at: Instant::now(), value: value.into() }).value.clone()),
            Err(error) => {
                let Some(stale) = answer.as_ref().map(|stale| stale.value.clone()) else { return Err(error) };
                drop(answer);
                self.meter.stale(self.data, &error);
                Ok(stale)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::{encoding::text::encode, registry::Registry};
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_answer_is_renewed_when_old_kept_through_failures_and_forgotten_when_unused() {
        let mut registry = Registry::default();
        let (cache, lifetime) = (Cache::new("numbers", &Meter::register(&mut registry)), Duration::from_mins(1));
        let down = || Err(CloudError::refused("Down", ""));
        let get = async |key, answer| cache.get(key, lifetime, async { answer }).await.ok().map(|value| *value);
        assert_eq!([get("a", down()).await, get("a", Ok(1)).await, get("a", Ok(2)).await], [None, Some(1), Some(1)]);
        sleep(lifetime).await;
        assert_eq!([get("a", down()).await, get("a", Ok(2)).await], [Some(1), Some(2)]);
        sleep(FORGET_AFTER).await;
        assert_eq!([get("b", Ok(3)).await, get("a", down()).await], [Some(3), None]);

        let mut metrics = String::new();
        encode(&mut metrics, &registry).unwrap();
        assert!(metrics.contains("cloud_stale_answers_total{cloud=\"\",data=\"numbers\"} 1\n"), "{metrics}");
    }
}
