//! The autoscaler's gRPC expander. Its client shows no certificate, so its listener serves nothing else.
//!
//! It is served by hand, since generated code would hold a whole request before decoding any of it.

mod metrics;
mod request;
mod stream;

use std::{convert::Infallible, future::ready, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use prometheus_client::registry::Registry;
use prost::Message;
use tokio::{net::TcpListener, sync::Semaphore, time::timeout};
use tokio_util::sync::CancellationToken;
use tonic::{Status, body::Body, metadata::GRPC_CONTENT_TYPE, transport::Server as Transport};
use tower::service_fn;

use self::metrics::Metrics;
use super::{caller::Writers, connections::Connections, generated::grpcplugin, layers::CatchPanic, tls::Tls};
use crate::{
    fleet::{Choice, Fleet},
    net::{Listener, MAX_SILENCE},
};

const PATH: &str = "/grpcplugin.Expander/BestOptions";

/// The autoscaler waits for 5 s.
const DEADLINE: Duration = Duration::from_secs(4);

/// An autoscaler makes one at a time.
const MAX_CALLS: usize = 8;

pub struct Expander {
    connections: Connections,
    metrics: Metrics,
}

struct Handler {
    fleet: Arc<Fleet>,
    metrics: Metrics,
    slots: Semaphore,
}

impl Expander {
    pub fn new(tls: Arc<Tls>, registry: &mut Registry) -> Self {
        let connections = Connections::new(Some(tls), Writers::default(), registry);
        Self { connections, metrics: Metrics::register(registry) }
    }

    /// Serves until `stop`, and then until the calls under way have been answered.
    pub async fn serve(self, fleet: Arc<Fleet>, listener: TcpListener, stop: CancellationToken) -> anyhow::Result<()> {
        let handler = Arc::new(Handler { fleet, metrics: self.metrics, slots: Semaphore::new(MAX_CALLS) });
        let service = service_fn(move |request| {
            let handler = handler.clone();
            async move { Ok::<_, Infallible>(handler.answer(request).await.unwrap_or_else(Status::into_http)) }
        });
        let connections = self.connections.accept_from(vec![Listener::Tcp(listener)]);
        Transport::builder()
            .max_concurrent_streams(2 * MAX_CALLS as u32)
            .http2_keepalive_interval(Some(MAX_SILENCE))
            .http2_keepalive_timeout(Some(MAX_SILENCE))
            .serve_with_incoming_shutdown(CatchPanic(service), connections, stop.cancelled())
            .await?;
        Ok(())
    }
}

impl Handler {
    async fn answer(&self, request: Request<Body>) -> Result<Response<Body>, Status> {
        if request.uri().path() != PATH {
            return Err(Status::unimplemented(format!("this address serves only {PATH}")));
        }
        let call = self.metrics.begin();
        let choice = self.choose(request.into_body()).await;
        call.end(&choice);
        choice.map(reply)
    }

    async fn choose(&self, body: Body) -> Result<Choice, Status> {
        let busy = |_| Status::resource_exhausted(format!("the limit of {MAX_CALLS} calls at once is reached"));
        let late = |_| Status::deadline_exceeded(format!("the request took over the limit of {DEADLINE:?} to read"));
        let _slot = self.slots.try_acquire().map_err(busy)?;
        let candidates = timeout(DEADLINE, request::read(body)).await.map_err(late)??;
        Ok(self.fleet.choose(&candidates))
    }
}

fn reply(choice: Choice) -> Response<Body> {
    let option = |node_group_id| grpcplugin::Option { node_group_id, ..Default::default() };
    let options = choice.groups.into_iter().map(option).collect();
    let message = grpcplugin::BestOptionsResponse { options }.encode_to_vec();
    let framed = [&[0], &(message.len() as u32).to_be_bytes()[..], &message].concat();
    let ok = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let mut response = Response::new(Body::new(Full::new(Bytes::from(framed)).with_trailers(ready(Some(Ok(ok))))));
    response.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    response
}
