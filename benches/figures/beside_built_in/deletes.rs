//! How long a real autoscaler's scale-down takes to have 50 empty machines of one group terminated.

use std::time::Duration;

use reqwest::Method;
use tokio::time::{Instant, sleep, timeout};

use super::{
    nodes::{self, UNTHROTTLED},
    providers::Provider,
};
use crate::{
    cluster::Cluster,
    fakes::{
        Backend, Fake, GroupSpec,
        aws::{BUILT_IN_POLICY, LaunchingAws},
    },
    support::ControlPlane,
};

const MACHINES: usize = 50;
const CLOUD_CALL: Duration = Duration::from_millis(100);
const GIVE_UP: Duration = Duration::from_mins(3);

const TERMINATE: &str = "TerminateInstanceInAutoScalingGroup";

/// Outrigger makes this call before a terminate, and the built-in provider does not.
const LOOK_UP: &str = "DescribeAutoScalingInstances";

/// Leaves the pace to the provider.
const ALL_AT_ONCE: [&str; 4] =
    ["--max-scale-down-parallelism=50", "--scan-interval=1s", UNTHROTTLED[0], UNTHROTTLED[1]];

/// Puts back those of the autoscaler's defaults that bear on a scale-down under way. It then removes 10 at a time.
const DEFAULTS: [&str; 3] =
    ["--scan-interval=10s", "--frequent-loops-enabled=true", "--node-delete-delay-after-taint=5s"];

struct Outcome {
    seconds: f64,
    cloud_calls: usize,
}

pub async fn run() {
    println!("\nFrom a scale-down's first call to the cloud until the last of {MACHINES} terminates is answered:\n");
    println!("| Provider | All at once | Cloud calls | At the autoscaler's default pace |\n|---|---|---|---|");
    let cluster = Cluster::without_autoscaler().await;
    for provider in Provider::ALL {
        let mut runs = Vec::new();
        for _ in 0..3 {
            runs.push(measure(&cluster, provider, &ALL_AT_ONCE).await);
        }
        runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let Outcome { seconds, cloud_calls } = runs[1];
        let by_default = measure(&cluster, provider, &DEFAULTS).await.seconds;
        println!("| {} | {seconds:.1} s | {cloud_calls} | {by_default:.1} s |", provider.name());
    }
}

async fn measure(cluster: &Cluster, provider: Provider, flags: &[&str]) -> Outcome {
    let aws = LaunchingAws::start(&[GroupSpec { max: 100, ..GroupSpec::new("pool").size(MACHINES as u32) }]).await.0;
    let calls = BUILT_IN_POLICY.map(|action| action.split_once(':').unwrap().1);
    aws.edit(|account| account.latency.extend(calls.map(|call| (call, CLOUD_CALL))));
    nodes::join(cluster, &aws.truth("pool").machines).await;
    let (setup, _server) = provider.on(&aws).await;
    let autoscaler = cluster.run_autoscaler("autoscaler", &setup.with(flags));

    let cloud_calls = || aws.calls(LOOK_UP) + aws.calls(TERMINATE);
    let began = when(|| cloud_calls() > 0).await;
    // The fake carries a call out as it arrives, and answers later.
    let ended = when(|| aws.truth("pool").machines.is_empty()).await + CLOUD_CALL;
    let truth = aws.truth("pool");
    assert_eq!((truth.size, truth.writes, truth.victims.len()), (0, MACHINES, 0), "each is to be terminated once");

    drop(autoscaler);
    ControlPlane::send(cluster.api.request(Method::DELETE, "/api/v1/nodes")).await.unwrap();
    Outcome { seconds: (ended - began).as_secs_f64(), cloud_calls: cloud_calls() }
}

async fn when(holds: impl Fn() -> bool) -> Instant {
    let wait = async {
        while !holds() {
            sleep(Duration::from_millis(2)).await;
        }
    };
    timeout(GIVE_UP, wait).await.expect("the scale-down stalled");
    Instant::now()
}
