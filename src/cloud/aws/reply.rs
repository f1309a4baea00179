//! What a raw reply says and the SDK's model of it does not.

use std::{
    fmt::Debug,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use aws_sdk_autoscaling::{
    config::{
        ConfigBag, Intercept, RuntimeComponents, http::HttpResponse,
        interceptors::AfterDeserializationInterceptorContextRef,
    },
    error::BoxError,
    primitives::{DateTime, DateTimeFormat},
};

/// An interceptor that keeps one fact about the reply to one request.
#[derive(Debug, Clone)]
pub struct Peek<T> {
    look: fn(&HttpResponse) -> Option<T>,
    seen: Arc<OnceLock<T>>,
}

impl<T: Copy> Peek<T> {
    pub fn new(look: fn(&HttpResponse) -> Option<T>) -> Self {
        Self { look, seen: Arc::default() }
    }

    pub fn seen(&self) -> Option<T> {
        self.seen.get().copied()
    }
}

impl<T: Debug + Send + Sync> Intercept for Peek<T> {
    fn name(&self) -> &'static str {
        "Peek"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if let Some(fact) = (self.look)(context.response()) {
            self.seen.get_or_init(|| fact);
        }
        Ok(())
    }
}

/// The time by AWS's clock. The `Date` header gives the second, and our own clock the place within it.
pub fn cloud_time(reply: &HttpResponse) -> Option<SystemTime> {
    let date = DateTime::from_str(reply.headers().get("date")?, DateTimeFormat::HttpDate).ok()?;
    let second = SystemTime::try_from(date).ok()?;
    Some(SystemTime::now().clamp(second, second.checked_add(Duration::from_secs(1))?))
}

/// How many groups of a page state all their sizes, or `None` if it has no list of groups. The SDK makes up a zero
/// for a missing size and an empty list for a missing one, and a write computed from either could empty a group.
pub fn groups_with_sizes(reply: &HttpResponse) -> Option<usize> {
    let xml = str::from_utf8(reply.body().bytes()?).ok().filter(|xml| xml.contains("<AutoScalingGroups"))?;
    ["</DesiredCapacity>", "</MinSize>", "</MaxSize>"].map(|element| xml.matches(element).count()).into_iter().min()
}
