//! The one door that every request to a cloud goes through, to be paced, timed out and counted.

use std::time::Duration;

use prometheus_client::{
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};
use tokio::time::{Instant, timeout};

use super::{CloudError, ErrorKind, Pacer, departure};

const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const DURATION_BUCKETS: [f64; 9] = [0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

type Labels<const N: usize> = [(&'static str, String); N];

#[derive(Clone)]
pub struct Meter {
    cloud: String,
    calls: Family<Labels<3>, Counter>,
    durations: Family<Labels<2>, Histogram, fn() -> Histogram>,
}

impl Meter {
    pub fn register(registry: &mut Registry) -> Self {
        let durations = Family::new_with_constructor((|| Histogram::new(DURATION_BUCKETS)) as fn() -> Histogram);
        let meter = Self { cloud: String::new(), calls: Family::default(), durations };
        registry.register("cloud_calls", "Requests sent to a cloud, by how they ended", meter.calls.clone());
        registry.register("cloud_call_duration_seconds", "Time that a cloud took to answer", meter.durations.clone());
        meter
    }

    pub fn for_cloud(&self, cloud: &str) -> Self {
        Self { cloud: cloud.to_owned(), ..self.clone() }
    }

    /// Makes one request once all of its buckets allow. If it is throttled, the first bucket falls quiet.
    pub async fn call<T>(
        &self,
        name: &'static str,
        buckets: &[&Pacer],
        request: impl Future<Output = Result<T, CloudError>>,
    ) -> Result<T, CloudError> {
        for bucket in buckets {
            bucket.admit().await?;
        }
        departure::clear()?;
        let began = Instant::now();
        let result = timeout(CALL_TIMEOUT, request).await.unwrap_or_else(|_| {
            let message = format!("{name} had no answer in {} s", CALL_TIMEOUT.as_secs());
            Err(CloudError::new(ErrorKind::Unknown, "Timeout", &message))
        });
        let outcome = match &result {
            Ok(_) => "ok",
            Err(error) if matches!(error.kind, ErrorKind::Throttled { .. }) => {
                buckets.iter().take(1).for_each(|bucket| bucket.throttled(error.retry_after()));
                "throttled"
            }
            Err(_) => "error",
        };
        let (cloud, call) = (("cloud", self.cloud.clone()), ("call", name.to_owned()));
        self.durations.get_or_create(&[cloud.clone(), call.clone()]).observe(began.elapsed().as_secs_f64());
        self.calls.get_or_create(&[cloud, call, ("outcome", outcome.to_owned())]).inc();
        result
    }
}
