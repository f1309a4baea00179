//! Requests that are still unsent when their connection closes.

use serde_json::json;

use super::{POOL, pool, serve, terminates, truth};
use crate::{
    fakes::{
        Backend,
        aws::{FakeAws, Fault},
    },
    support::{Client, Server, real, until},
};

const WRITES: [&str; 2] = ["SetDesiredCapacity", "TerminateInstanceInAutoScalingGroup"];

/// A group of three, and a client whose delete and increase were answered OK while AWS throttles every write.
async fn throttled(calls_refresh: bool) -> (FakeAws, Server, Client) {
    let throttle = |call| (call, Fault::Throttle);
    let (aws, server) = serve(&[pool().size(3)], |account| {
        WRITES.into_iter().cycle().take(200).map(throttle).for_each(|(call, fault)| account.next(call, fault));
    })
    .await;
    let (machines, client) = (server.running(POOL, 3).await, Client::plaintext(&server.address));
    if calls_refresh {
        client.refresh().await;
    }
    client.delete(POOL, [real(&machines[0])]).await.unwrap();
    client.increase(POOL, 2).await.unwrap();
    (aws, server, client)
}

#[tokio::test]
async fn those_of_an_autoscaler_are_dropped_with_an_event() {
    let (aws, server, autoscaler) = throttled(true).await;
    drop(autoscaler);
    server.event(POOL, "unsent-dropped", "these are not deleted").await;
    server.event(POOL, "unsent-dropped", "increase by 2").await;
    aws.edit(|account| account.faults.clear());
    server.written(POOL).await;
    assert_eq!((server.target(POOL).await, server.running(POOL, 3).await.len(), truth(&aws).writes), (3, 3, 0));
}

#[tokio::test]
async fn those_of_a_one_off_call_are_carried_out_even_if_an_autoscaler_goes_meanwhile() {
    let (aws, server, person) = throttled(false).await;
    drop(person);
    Client::plaintext(&server.address).refresh().await;
    server.refreshed().await;
    aws.edit(|account| account.faults.clear());
    until("both are made", async || (truth(&aws).size, terminates(&aws)) == (4, 1)).await;
}

#[tokio::test]
async fn our_own_shutdown_carries_out_those_of_the_autoscaler() {
    let (aws, mut server, _autoscaler) = throttled(true).await;
    server.terminate();
    server.until_logged("stopping once").await;
    aws.edit(|account| account.faults.clear());
    assert!(server.exited().await.success());
    assert_eq!((truth(&aws).size, terminates(&aws)), (4, 1));
}

#[tokio::test]
async fn a_shutdown_outwaits_the_start_up_wait_for_a_delete_that_was_answered_ok() {
    let aws = FakeAws::start(&[pool().size(3)]).await;
    let config = json!({"clouds": [aws.entry()]}).to_string();
    let mut server = Server::spawn(Some(&config), &["--startup-wait=32s"], &aws.env()).await.ready().await;
    server.delete(POOL, [real(&server.running(POOL, 3).await[0])]).await.unwrap();
    server.terminate();
    assert!(server.exited().await.success());
    assert_eq!(truth(&aws).size, 2);
}
