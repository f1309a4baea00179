//! Writes that are throttled, lost, repeated or overtaken.

use std::time::Duration;

use serde_json::json;

use super::{POOL, pool, resizes, serve, serve_seldom_refreshed, terminates, truth};
use crate::{
    fakes::{
        Backend,
        aws::{FakeAws, Fault},
    },
    support::{Deleting, OTHER, Server, real, until},
};

const RESIZE: &str = "SetDesiredCapacity";
const TERMINATE: &str = "TerminateInstanceInAutoScalingGroup";

#[tokio::test]
async fn a_node_that_waits_on_a_lifecycle_hook_is_terminated_once() {
    let (aws, server) =
        serve(&[pool().size(5)], |account| account.group(POOL).stall_at = Some("Terminating:Wait")).await;
    let node = server.running(POOL, 5).await.remove(0);
    for _ in 0..3 {
        server.delete(POOL, [real(&node)]).await.unwrap();
        server.refreshed().await;
    }
    assert_eq!((terminates(&aws), truth(&aws).size, server.target(POOL).await), (1, 4, 4));
    assert_eq!(server.instances(POOL).await.iter().find(|instance| instance.id == node).unwrap().state, Deleting);
}

#[tokio::test]
async fn a_terminate_whose_reply_is_lost_is_not_sent_again() {
    let aws = FakeAws::start(&[pool().size(3)]).await;
    aws.edit(|account| {
        (account.lag, account.group(POOL).stall_at) = (Duration::from_secs(1), Some("Terminating:Wait"));
        account.next(TERMINATE, Fault::LoseReply);
    });
    let env = [aws.env(), vec![("AWS_MAX_ATTEMPTS".into(), "5".into())]].concat();
    let server = Server::start(&json!({"refreshInterval": "300ms", "clouds": [aws.entry()]}), &env).await;
    let machines = server.running(POOL, 3).await;
    server.delete(POOL, [real(&machines[2])]).await.unwrap();

    aws.edit(|account| account.group(POOL).stall_at = None);
    assert_eq!(server.running(POOL, 2).await, machines[..2]);
    assert_eq!((aws.calls(TERMINATE), truth(&aws).size, server.target(POOL).await), (1, 2, 2));
}

#[tokio::test]
async fn an_increase_whose_reply_is_lost_counts_once() {
    let (aws, server) = serve(&[pool().size(1)], |account| account.next(RESIZE, Fault::LoseReply)).await;
    server.increase(POOL, 2).await.unwrap();
    server.running(POOL, 3).await;
    server.refreshed().await;
    assert_eq!((resizes(&aws), server.target(POOL).await), (vec![3], 3));
}

#[tokio::test]
async fn increases_add_up_although_reads_lag() {
    let (aws, server) = serve(&[pool().size(1)], |account| account.lag = Duration::from_secs(1)).await;
    server.increase(POOL, 2).await.unwrap();
    until("the first is sent", async || resizes(&aws) == [3]).await;
    server.increase(POOL, 1).await.unwrap();
    server.running(POOL, 4).await;
    assert_eq!((resizes(&aws), truth(&aws).victims), (vec![3, 4], vec![]));
}

#[tokio::test]
async fn throttled_and_contended_writes_are_sent_again() {
    let (aws, server) = serve(&[pool().size(1)], |account| {
        for call in [RESIZE, TERMINATE] {
            account.next(call, Fault::Throttle);
            account.next(call, Fault::Contention);
        }
        account.next("DescribeAutoScalingInstances", Fault::Reply(503, String::new()));
    })
    .await;
    server.increase(POOL, 1).await.unwrap();
    let machines = server.running(POOL, 2).await;
    server.delete(POOL, [real(&machines[0])]).await.unwrap();
    assert_eq!(server.running(POOL, 1).await, machines[1..]);
    assert_eq!((aws.calls(RESIZE), aws.calls(TERMINATE), truth(&aws).size), (3, 3, 1));
}

#[tokio::test]
async fn a_machine_that_stopped_counting_since_the_last_read_is_not_terminated() {
    for state in ["Standby", "Terminating:Retained"] {
        let (aws, server) = serve_seldom_refreshed(pool().size(2)).await;
        let machines = server.running(POOL, 2).await;
        aws.edit(|account| {
            let group = account.group(POOL);
            (group.machines[0].state, group.desired) = (state, 1);
        });
        server.delete(POOL, [real(&machines[0])]).await.unwrap();
        server.until_logged("was left alone").await;
        assert_eq!((terminates(&aws), truth(&aws).machines), (0, machines[1..].to_vec()), "{state}");
    }
}

#[tokio::test]
async fn a_machine_that_is_already_gone_is_deleted_without_complaint() {
    let (aws, server) = serve_seldom_refreshed(pool().size(2)).await;
    let machines = server.running(POOL, 2).await;
    aws.edit(|account| {
        let group = account.group(POOL);
        group.machines.remove(0);
        group.desired = 1;
    });
    server.delete(POOL, [real(&machines[0])]).await.unwrap();
    assert_eq!(server.running(POOL, 1).await, machines[1..]);
    assert_eq!((aws.calls(TERMINATE), truth(&aws).size), (1, 1));
}

#[tokio::test]
async fn a_minimum_raised_since_the_last_read_refuses_the_delete_in_awss_words() {
    let (aws, server) = serve_seldom_refreshed(pool().size(2)).await;
    let machines = server.running(POOL, 2).await;
    aws.edit(|account| account.group(POOL).min = 2);
    let refusal = server.delete(POOL, [real(&machines[0])]).await.unwrap_err();
    assert!(refusal.message().contains("min size constraint"), "{refusal}");
    assert_eq!(server.running(POOL, 2).await, machines);
}

#[tokio::test]
async fn an_increase_that_the_policy_forbids_fails_and_names_the_permission() {
    let (_aws, server) = serve(&[pool()], |account| account.policy.retain(|action| !action.ends_with(RESIZE))).await;
    server.increase(POOL, 1).await.unwrap();
    let error = server.failed(POOL, 1).await.remove(0).error.unwrap();
    assert_eq!((error.error_code.as_str(), error.instance_error_class), ("AccessDenied", OTHER));
    assert!(error.error_message.contains("allow autoscaling:SetDesiredCapacity"), "{error:?}");
}
