//! The gRPC server and client: the only code that knows protobuf.

mod caller;
mod client;
mod connections;
mod expander;
mod fields;
mod instances;
mod layers;
mod limits;
mod operator;
mod options;
mod ping_answers;
mod pricing;
mod requests;
mod service;
mod status;
mod tls;
mod wire;

use std::sync::Arc;

use prometheus_client::{metrics::counter::Counter, registry::Registry};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tonic::transport::Server as Transport;
use tonic_health::ServingStatus;
use tower::{layer::layer_fn, util::MapRequestLayer};

pub use self::{
    caller::Writers,
    client::{Client, ClientTls, NodeDocument},
    expander::Expander,
    generated::outrigger::operator::v1 as ops,
    tls::{Tls, TlsFiles},
};
use self::{
    connections::Connections,
    layers::{CatchPanic, Measure, RpcMetrics, WhenReady},
    limits::MAX_ID_BYTES,
    operator::Operator,
    ops::operator_server::OperatorServer,
    proto::cloud_provider_server::{CloudProviderServer, SERVICE_NAME},
    service::Service,
};
use crate::{
    fleet::Fleet,
    net::{Listener, MAX_SILENCE},
};

#[allow(clippy::all, clippy::unwrap_used, dead_code)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/proto.rs"));
}
use generated::{clusterautoscaler::cloudprovider::v1::externalgrpc as proto, outrigger::kubernetes as k8s};

const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// Room for one call that deletes 5,000 nodes, each with 6 KiB of labels and annotations.
const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// Calls beyond this many on one connection wait their turn in the client.
const MAX_CALLS_PER_CONNECTION: u32 = 1024;

pub struct Server {
    fleet: Arc<Fleet>,
    connections: Connections,
    metrics: Arc<RpcMetrics>,
    log_lines_dropped: Counter,
}

impl Server {
    pub fn new(
        fleet: Arc<Fleet>,
        tls: Option<Arc<Tls>>,
        writers: Writers,
        log_lines_dropped: Counter,
        registry: &mut Registry,
    ) -> Self {
        let connections = Connections::new(tls, writers, registry);
        Self { fleet, connections, metrics: Arc::new(RpcMetrics::register(registry)), log_lines_dropped }
    }

    /// Serves until `stop`, and then until the calls under way have been answered.
    pub async fn serve(self, listeners: Vec<Listener>, stop: CancellationToken) -> anyhow::Result<()> {
        let Self { fleet, connections, metrics, log_lines_dropped } = self;
        let service = Service { fleet: fleet.clone() };
        let operator = Operator { fleet: fleet.clone(), log_lines_dropped, stop: stop.clone() };
        let (told, stopping) = (fleet.clone(), stop.clone());
        let connections = connections.on_close(move |caller| {
            // In a shutdown it is we who close it, and the autoscaler still counts on what it has asked for.
            if !stopping.is_cancelled() {
                told.hang_up(&caller.requester);
            }
        });

        let (health, health_service) = tonic_health::server::health_reporter();
        let report = async move |status| {
            for name in ["", SERVICE_NAME] {
                health.set_service_status(name, status).await;
            }
        };
        report(ServingStatus::NotServing).await;
        let watched = fleet.clone();
        let _reporter = AbortOnDropHandle::new(tokio::spawn(async move {
            watched.ready().await;
            report(ServingStatus::Serving).await;
        }));

        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        Transport::builder()
            .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
            // Any real client answers pings, however long it goes without a call.
            .http2_keepalive_interval(Some(MAX_SILENCE))
            .http2_keepalive_timeout(Some(MAX_SILENCE))
            .layer(layer_fn(move |inner| Measure { inner, metrics: metrics.clone() }))
            .layer(layer_fn(CatchPanic))
            .layer(layer_fn(move |inner| WhenReady { inner, fleet: fleet.clone() }))
            .layer(MapRequestLayer::new(limits::enforce))
            .add_service(CloudProviderServer::new(service).max_decoding_message_size(MAX_MESSAGE_BYTES))
            // Requests to these hold only a name.
            .add_service(OperatorServer::new(operator).max_decoding_message_size(MAX_ID_BYTES))
            .add_service(health_service.max_decoding_message_size(MAX_ID_BYTES))
            .add_service(reflection().build_v1()?.max_decoding_message_size(MAX_ID_BYTES))
            .add_service(reflection().build_v1alpha()?.max_decoding_message_size(MAX_ID_BYTES))
            .serve_with_incoming_shutdown(connections.accept_from(listeners), stop.cancelled())
            .await?;
        Ok(())
    }
}
