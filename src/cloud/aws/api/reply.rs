//! What a raw reply says and the SDK's model of it does not.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use aws_sdk_autoscaling::{
    config::{
        ConfigBag, Intercept, RuntimeComponents, http::HttpResponse,
        interceptors::AfterDeserializationInterceptorContextRef,
    },
    error::{BoxError, SdkError},
};
use aws_smithy_types::body::SdkBody;

/// An interceptor that keeps the reply to one request.
#[derive(Debug, Clone, Default)]
pub struct Raw(Arc<OnceLock<(Option<SdkBody>, Option<SystemTime>)>>);

impl Raw {
    pub fn xml(&self) -> &str {
        self.0.get().and_then(|(body, _)| str::from_utf8(body.as_ref()?.bytes()?).ok()).unwrap_or_default()
    }

    /// When it arrived, by AWS's clock if it tells.
    pub fn time(&self) -> SystemTime {
        self.0.get().and_then(|(_, time)| *time).unwrap_or_else(SystemTime::now)
    }
}

impl Intercept for Raw {
    fn name(&self) -> &'static str {
        "Raw"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        self.0.get_or_init(|| (context.response().body().try_clone(), cloud_time(context.response())));
        Ok(())
    }
}

/// The `Date` header gives the second, and our own clock the place within it.
fn cloud_time(reply: &HttpResponse) -> Option<SystemTime> {
    let second = httpdate::parse_http_date(reply.headers().get("date")?).ok()?;
    Some(SystemTime::now().clamp(second, second.checked_add(Duration::from_secs(1))?))
}

/// How many groups state all their sizes. The SDK makes up a zero for a missing size, and a write computed from that
/// could empty a group.
pub fn groups_with_sizes(xml: &str) -> usize {
    let counts = ["</DesiredCapacity>", "</MinSize>", "</MaxSize>"].map(|element| xml.matches(element).count());
    counts.into_iter().min().unwrap_or(0)
}

/// Makes `None` of a successful reply that the SDK could not parse.
#[expect(clippy::result_large_err, reason = "the error is the SDK's, and is only passed on")]
pub fn if_parsed<T, E>(result: Result<T, SdkError<E>>) -> Result<Option<T>, SdkError<E>> {
    match result {
        Err(SdkError::ServiceError(error)) if error.raw().status().is_success() => Ok(None),
        result => result.map(Some),
    }
}
