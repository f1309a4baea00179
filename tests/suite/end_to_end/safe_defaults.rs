//! What once lost or wasted a machine under default settings.

use std::time::Duration;

use serde_json::json;

use super::{cluster::Setup, increases, serve};
use crate::{
    fakes::{
        Backend, Fake, GroupSpec,
        aws::{Fault, LaunchingAws},
    },
    support::{Server, until},
};

#[tokio::test]
#[ignore = "needs CLUSTER_AUTOSCALER"]
async fn a_machine_survives_an_autoscaler_that_restarts_while_its_delete_is_throttled() {
    let aws = LaunchingAws::start(&[GroupSpec::new("pool").size(1)]).await;
    aws.0.edit(|account| (0..100).for_each(|_| account.next("TerminateInstanceInAutoScalingGroup", Fault::Throttle)));
    let server = serve(&aws).await;
    let mut cluster = Setup::new(&server, &[]).start().await;
    server.event("pool", "request", "accepted, and the target is 0").await;
    assert_eq!(cluster.tainted_nodes().await, 1);

    cluster.kill_leader().await;
    cluster.add_autoscaler(&Setup::new(&server, &["--scale-down-unneeded-time=1h"]));
    until("the successor has untainted the node", async || cluster.tainted_nodes().await == 0).await;
    cluster.add_pods(1, json!({})).await;
    cluster.scheduled(1).await;
    aws.0.edit(|account| account.faults.clear());
    cluster.after_loops(3).await;

    server.event("pool", "unsent-dropped", "not deleted").await;
    let truth = aws.truth("pool");
    assert_eq!((truth.machines.len(), truth.writes, server.target("pool").await), (1, 0, 1));
}

#[tokio::test]
#[ignore = "needs CLUSTER_AUTOSCALER"]
async fn one_pod_buys_one_machine_in_a_group_that_has_an_option_and_boots_slowly() {
    let aws = LaunchingAws::start(&[GroupSpec::new("pool")]).await;
    let overrides = json!([{"group": "pool", "options": {"scaleDownUnneededTime": "30m"}}]);
    let server = Server::start(&json!({"clouds": [aws.entry()], "overrides": overrides}), &aws.env()).await;
    let cluster = Setup { slow_boot: Duration::from_secs(25), ..Setup::new(&server, &[]) }.start().await;
    cluster.add_pods(1, json!({})).await;
    until("a machine is launched", async || aws.truth("pool").size > 0).await;
    cluster.after_loops(4).await;
    cluster.scheduled(1).await;
    assert_eq!((increases(&server).await, aws.truth("pool").size), (1.0, 1));
}
