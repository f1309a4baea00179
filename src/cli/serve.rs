//! `outrigger serve`: starts the parts, and stops them in order.

use std::{net::SocketAddr, path::PathBuf, pin::pin, sync::Arc, time::Duration};

use anyhow::{bail, ensure};
use prometheus_client::{metrics::info::Info, registry::Registry};
use tokio::{
    runtime::{self, Handle},
    signal::unix::{SignalKind, signal},
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, level_filters::LevelFilter, warn};

use super::{clouds, logging, output, stderr::Queue};
use crate::{
    admin,
    cloud::Meter,
    fleet::Fleet,
    grpc::{Server, Service, Tls, TlsFiles},
    net::ListenAddress,
    node::{Invalid, duration},
};

/// After a signal, calls under way have this long to be answered. None takes more than 3 s.
const CALLS_DEADLINE: Duration = Duration::from_secs(4);

/// Accepted writes have until this long after the signal to be sent. Kubernetes kills at 30 s by default.
const WRITES_DEADLINE: Duration = Duration::from_secs(25);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where to serve gRPC; ":8086" means every address
    #[arg(long, visible_alias = "address", value_name = "ADDR", default_value = "127.0.0.1:8086")]
    listen: ListenAddress,

    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8087")]
    admin_listen: ListenAddress,

    /// The server's certificate chain, for mutual TLS. All three files are read again when they change
    #[arg(long, visible_alias = "cert", value_name = "FILE", requires_all = ["tls_key", "tls_client_ca"])]
    tls_cert: Option<PathBuf>,

    /// The server's private key
    #[arg(long, visible_alias = "key-cert", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// The authority that clients' certificates must come from
    #[arg(long, visible_alias = "ca-cert", value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,

    /// Serve gRPC without TLS beyond loopback. Whoever reaches the port can then delete machines
    #[arg(long, conflicts_with = "tls_cert")]
    allow_plaintext: bool,

    /// After starting or taking over, set no size that the cloud cannot make conditional for this long, since its reads
    /// may not yet show what the previous server wrote. Nothing else waits
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = startup_wait)]
    startup_wait: Duration,

    /// RUST_LOG sets the level
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    log_format: logging::Format,

    #[command(flatten)]
    clouds: clouds::Args,
}

fn startup_wait(text: &str) -> Result<Duration, Invalid> {
    let wait = duration::parse(text)?;
    if wait <= Duration::from_mins(10) { Ok(wait) } else { Err(Invalid::new(text, "a duration from 0s to 10m")) }
}

/// gRPC keeps the calling thread to itself, so that parsing a cloud's reply never delays an answer.
pub async fn run(args: Args, stderr: &Arc<Queue>) -> anyhow::Result<()> {
    logging::start(args.log_format, LevelFilter::INFO, stderr.clone())?;
    logging::log_panics();
    ignore_reload_signals()?;
    let background =
        runtime::Builder::new_multi_thread().worker_threads(2).thread_name("clouds").enable_all().build()?;
    let result = serve(args, background.handle(), stderr).await;
    // Dropping the tasks, rather than leaving them to the exit, lets unfinished writes log their line.
    tokio::task::spawn_blocking(|| background.shutdown_timeout(Duration::from_secs(1))).await?;
    result
}

async fn serve(args: Args, background: &Handle, stderr: &Queue) -> anyhow::Result<()> {
    let mut registry = Registry::with_prefix("outrigger");
    registry.register("build", "The version that is running", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    registry.register("log_lines_dropped", "Log lines that standard error did not take", stderr.dropped.clone());
    let config = args.clouds.load()?;
    let tls = load_tls(&args, &mut registry)?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (listener, admin_listener) = (args.listen.bind().await?, args.admin_listen.bind().await?);
    let (address, admin_address) = (listener.local_addr()?, admin_listener.local_addr()?);

    let fleet = {
        let _in_background = background.enter();
        let entries = config.connect(&Meter::register(&mut registry))?;
        Arc::new(Fleet::start(config.policy.clone(), entries, args.startup_wait, fastrand::u64(..)))
    };
    let (gpu_label, gpu_types) = (config.gpu_label().to_owned(), config.gpu_types());
    let service = Service { fleet: fleet.clone(), prices: config.prices, gpu_label, gpu_types };
    let server = Server::new(service, tls.clone(), &mut registry);
    background.spawn(admin::serve(admin_listener, fleet.clone(), registry));
    info!(grpc = %address, admin = %admin_address, tls = tls.is_some(), version = env!("CARGO_PKG_VERSION"), "listening");
    tls.map(|tls| background.spawn(tls.keep_fresh()));
    background.spawn(announce(fleet.clone(), args.clouds.demo.then_some(address)));

    let stop = CancellationToken::new();
    let mut serving = pin!(server.serve(listener, stop.cancelled()));
    tokio::select! {
        result = &mut serving => return result,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    info!("stopping once accepted writes have been sent");
    let deadline = Instant::now() + WRITES_DEADLINE;
    stop.cancel();
    timeout(CALLS_DEADLINE, serving).await.ok();
    let unsent = tokio::select! {
        unsent = fleet.drain(deadline) => unsent,
        _ = interrupt.recv() => fleet.drain(Instant::now()).await,
    };
    if !unsent.is_empty() {
        bail!("stopped with writes unsent to {:?}", unsent.iter().map(|group| group.id()).collect::<Vec<_>>());
    }
    info!("stopped");
    Ok(())
}

/// Config reloaders, log rotators and closed terminals send these. Left alone, each kills with accepted writes unsent.
fn ignore_reload_signals() -> anyhow::Result<()> {
    for (name, kind) in [
        ("SIGHUP", SignalKind::hangup()),
        ("SIGUSR1", SignalKind::user_defined1()),
        ("SIGUSR2", SignalKind::user_defined2()),
    ] {
        let mut signals = signal(kind)?;
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                warn!(signal = name, "ignored a signal; the configuration is read only at start");
            }
        });
    }
    Ok(())
}

fn load_tls(args: &Args, registry: &mut Registry) -> anyhow::Result<Option<Arc<Tls>>> {
    if let (Some(cert), Some(key), Some(client_ca)) =
        (args.tls_cert.clone(), args.tls_key.clone(), args.tls_client_ca.clone())
    {
        return Ok(Some(Arc::new(Tls::load(TlsFiles { cert, key, client_ca }, registry)?)));
    }
    ensure!(
        args.listen.is_loopback() || args.allow_plaintext,
        "--listen {} is not loopback, and whoever reaches it could delete machines. \
         Give --tls-cert, --tls-key and --tls-client-ca, or else --allow-plaintext",
        args.listen
    );
    Ok(None)
}

async fn announce(fleet: Arc<Fleet>, demo_address: Option<SocketAddr>) {
    fleet.ready().await;
    info!(groups = fleet.groups().len(), "ready");
    if let Some(address) = demo_address {
        let call = format!("{address} clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider");
        let hints = format!(
            "\nA simulated cloud is listening on {address}. Its group \"gpu\" has stock for one machine. Try:\n\n  \
             grpcurl -plaintext {call}/NodeGroups\n  \
             grpcurl -plaintext -d '{{\"id\": \"gpu\", \"delta\": 3}}' {call}/NodeGroupIncreaseSize\n  \
             grpcurl -plaintext -d '{{\"id\": \"gpu\"}}' {call}/NodeGroupNodes\n\n"
        );
        // Nobody may be reading, and this thread has clouds to poll.
        tokio::task::spawn_blocking(move || output::print(&hints));
    }
}
