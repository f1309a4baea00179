//! The admin listener: `/healthz`, `/readyz` and `/metrics`, in plain HTTP. Nothing here changes anything.

mod fleet_metrics;
mod price_metrics;

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use prometheus_client::{encoding::prometheus_text, registry::Registry};
use tokio::net::TcpListener;

use self::{fleet_metrics::FleetMetrics, price_metrics::PriceMetrics};
use crate::{
    fleet::Fleet,
    net::{self, MAX_SILENCE, Newest},
};

/// Beyond this the oldest is closed, so that idle connections cannot fail a probe.
const MAX_CONNECTIONS: usize = 64;

pub async fn serve(listener: TcpListener, fleet: Arc<Fleet>, mut registry: Registry) {
    registry.register_collector(Box::new(FleetMetrics(fleet.clone())));
    registry.register_collector(Box::new(PriceMetrics(fleet.clone())));
    let routes = Router::new()
        // Depends on no cloud: a restart would fix none.
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready).with_state(fleet))
        .route("/metrics", get(metrics).with_state(Arc::new(registry)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(MAX_SILENCE);
    let mut connections = Newest::new(MAX_CONNECTIONS);
    loop {
        let (stream, _) = net::accept(&listener).await;
        let serving = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        connections.spawn(async { drop(serving.await) });
    }
}

async fn ready(State(fleet): State<Arc<Fleet>>) -> (StatusCode, String) {
    if fleet.is_ready() {
        (StatusCode::OK, "ok\n".into())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, fleet.why_not_ready() + "\n")
    }
}

async fn metrics(State(registry): State<Arc<Registry>>) -> Result<impl IntoResponse, StatusCode> {
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
