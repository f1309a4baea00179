//! What applies to every call: metrics, surviving a panic, and readiness.

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{
    FutureExt, TryFutureExt,
    future::{BoxFuture, Either, Ready, ready},
};
use http::{Request, Response};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};
use tokio::time::Instant;
use tonic::{Code, Status};
use tower::Service;

use super::proto::cloud_provider_server::SERVICE_NAME;
use crate::fleet::Fleet;

/// Only these become label values, since a client can send any path.
const METHODS: [&str; 15] = [
    "NodeGroupGetOptions",
    "NodeGroupForNode",
    "NodeGroupTargetSize",
    "NodeGroupTemplateNodeInfo",
    "NodeGroupNodes",
    "NodeGroups",
    "Refresh",
    "NodeGroupIncreaseSize",
    "NodeGroupDeleteNodes",
    "NodeGroupDecreaseTargetSize",
    "PricingNodePrice",
    "PricingPodPrice",
    "GPULabel",
    "GetAvailableGPUTypes",
    "Cleanup",
];

/// By their numbers.
const CODES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

const DURATION_BUCKETS: [f64; 8] = [0.0001, 0.000_25, 0.001, 0.005, 0.025, 0.25, 1.0, 3.5];

/// Which of the autoscaler's calls this is. Health checks and reflection are none of them.
pub fn method_of<B>(request: &Request<B>) -> Option<&'static str> {
    let name = request.uri().path().strip_prefix('/')?.strip_prefix(SERVICE_NAME)?.strip_prefix('/')?;
    METHODS.into_iter().find(|method| *method == name)
}

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct RpcMetrics {
    calls: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram, fn() -> Histogram>,
}

impl RpcMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let durations = Family::new_with_constructor((|| Histogram::new(DURATION_BUCKETS)) as fn() -> Histogram);
        let metrics = Self { calls: Family::default(), durations };
        registry.register("rpcs", "Calls served, by their gRPC code", metrics.calls.clone());
        registry.register("rpc_duration_seconds", "Time taken to answer a call", metrics.durations.clone());
        metrics
    }
}

/// Counts a call when dropped, so that one whose caller hangs up is counted too.
struct Timer {
    metrics: Arc<RpcMetrics>,
    method: &'static str,
    began: Instant,
    code: Code,
}

impl Drop for Timer {
    fn drop(&mut self) {
        let (method, code) = (("method", self.method), CODES.get(self.code as usize).copied().unwrap_or("UNKNOWN"));
        self.metrics.calls.get_or_create(&[method, ("code", code)]).inc();
        self.metrics.durations.get_or_create(&[method]).observe(self.began.elapsed().as_secs_f64());
    }
}

#[derive(Clone)]
pub struct Measure<S> {
    pub inner: S,
    pub metrics: Arc<RpcMetrics>,
}

impl<S, In, Out> Service<Request<In>> for Measure<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let start =
            |method| Timer { metrics: self.metrics.clone(), method, began: Instant::now(), code: Code::Cancelled };
        let timer = method_of(&request).map(start);
        let stop = move |response: &S::Response| {
            if let Some(mut timer) = timer {
                // A unary call that fails has its status in the headers, and one that succeeds in the trailers.
                let status = response.headers().get(Status::GRPC_STATUS);
                timer.code = status.map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes()));
            }
        };
        self.inner.call(request).inspect_ok(stop).boxed()
    }
}

#[derive(Clone)]
pub struct CatchPanic<S>(pub S);

impl<S, In, Out> Service<Request<In>> for CatchPanic<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
    Out: Default,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let failed = || Ok(Status::internal("a fault in Outrigger cut the call short; see its log").into_http());
        AssertUnwindSafe(self.0.call(request)).catch_unwind().map(move |call| call.unwrap_or_else(|_| failed())).boxed()
    }
}

#[derive(Clone)]
pub struct WhenReady<S> {
    pub inner: S,
    pub fleet: Arc<Fleet>,
}

impl<S, In, Out> Service<Request<In>> for WhenReady<S>
where
    S: Service<Request<In>, Response = Response<Out>>,
    Out: Default,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Either<S::Future, Ready<Result<S::Response, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        if self.fleet.is_ready() || method_of(&request).is_none() {
            Either::Left(self.inner.call(request))
        } else {
            Either::Right(ready(Ok(Status::unavailable(self.fleet.why_not_ready()).into_http())))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use tower::service_fn;

    use super::*;

    #[tokio::test]
    async fn a_handler_that_panics_fails_only_its_own_call() {
        let mut service = CatchPanic(service_fn(async |request: Request<bool>| {
            assert!(!request.body(), "told to panic");
            Ok::<_, Infallible>(Response::new(()))
        }));
        let mut code = async |panics| {
            let response = service.call(Request::new(panics)).await.unwrap();
            Status::from_header_map(response.headers()).map(|status| status.code())
        };
        assert_eq!(code(true).await, Some(Code::Internal));
        assert_eq!(code(false).await, None);
    }
}
