//! Writes that are throttled, lost, repeated or overtaken.

use std::time::Duration;

use serde_json::json;
use tonic::Code;

use super::{POOL, pool, resizes, serve, serve_seldom_refreshed, terminates, truth};
use crate::{
    fakes::{
        Backend, Fake, GroupSpec,
        aws::{FakeAws, Fault},
    },
    support::{Deleting, OTHER, Server, proto::RefreshRequest, real, until},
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
async fn a_terminate_that_waited_long_for_its_turn_rests_on_a_new_look_up() {
    let (aws, server) = serve_seldom_refreshed(pool().size(5)).await;
    let machines = server.running(POOL, 5).await;
    aws.edit(|account| account.latency.insert(TERMINATE, Duration::from_secs(6)));
    server.delete(POOL, machines.iter().map(|id| real(id))).await.unwrap();
    until("the first four are terminated", async || truth(&aws).size == 1).await;
    aws.edit(|account| {
        let group = account.group(POOL);
        (group.machines.last_mut().unwrap().state, group.desired) = ("Standby", 0);
        // So that only the look-up can tell.
        (0..100).for_each(|_| account.next("DescribeAutoScalingGroups", Fault::Reply(500, String::new())));
    });
    server.until_logged("was left alone").await;
    assert_eq!(terminates(&aws), 4);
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

#[tokio::test]
async fn a_resize_that_lands_after_its_repeat_undoes_no_later_increase() {
    let (aws, server) = serve(&[pool().size(2)], |account| account.next(RESIZE, Fault::LandLate)).await;
    server.increase(POOL, 1).await.unwrap();
    server.running(POOL, 3).await;
    server.increase(POOL, 5).await.unwrap();
    server.refreshed().await;
    aws.edit(|account| account.land_late_requests());
    server.running(POOL, 8).await;
    assert_eq!((resizes(&aws), truth(&aws).victims), (vec![3, 3, 8], vec![]));
}

#[tokio::test]
async fn a_new_server_waits_until_reads_show_what_the_last_one_wrote() {
    let (aws, old) = serve(&[pool().size(5)], |account| account.lag = Duration::from_secs(8)).await;
    let machines = old.running(POOL, 5).await;
    old.increase(POOL, 4).await.unwrap();
    until("the cloud has the increase", async || truth(&aws).size == 9).await;
    old.kill().await;

    let config = json!({"clouds": [aws.entry()]}).to_string();
    let new = Server::spawn(Some(&config), &["--startup-wait=9s"], &aws.env()).await.ready().await;
    new.increase(POOL, 1).await.unwrap();
    new.delete(POOL, [real(&machines[0])]).await.unwrap();
    assert_eq!(terminates(&aws), 0);
    until("the increase is sent", async || resizes(&aws).len() == 2 && terminates(&aws) == 1).await;
    assert_eq!((truth(&aws).size, truth(&aws).victims), (9, vec![]));
}

#[tokio::test]
async fn a_standby_that_takes_over_plans_on_what_the_leader_wrote() {
    let (aws, standby) = serve_seldom_refreshed(pool().size(2)).await;
    let leader = Server::on(&aws).await;
    leader.increase(POOL, 5).await.unwrap();
    let machines = leader.running(POOL, 7).await;
    leader.kill().await;
    assert_eq!(standby.target(POOL).await, 2);
    standby.rpc().refresh(RefreshRequest {}).await.unwrap();
    assert_eq!((standby.target(POOL).await, standby.group_for(real(&machines[6])).await), (7, Some(POOL.into())));
}

#[tokio::test]
async fn a_busy_machine_holds_up_no_other_delete_and_no_growth() {
    let (aws, server) = serve(&[pool().size(3)], |account| account.group(POOL).machines[0].is_busy = true).await;
    let machines = server.running(POOL, 3).await;
    server.delete(POOL, [real(&machines[0]), real(&machines[1])]).await.unwrap();
    server.increase(POOL, 2).await.unwrap();
    until("the others have gone and come", async || truth(&aws).machines.len() == 4).await;
    assert_eq!(
        (resizes(&aws), truth(&aws).machines[..2].to_vec()),
        (vec![4], vec![machines[0].clone(), machines[2].clone()])
    );
}

#[tokio::test]
async fn an_increase_takes_its_turn_among_many_deletes_whose_machines_are_looked_up_together() {
    let (aws, server) = serve(&[GroupSpec { max: 200, ..pool() }.size(150)], |_| {}).await;
    let machines = server.running(POOL, 150).await;
    aws.listener().set_hung(true);
    server.delete(POOL, machines[..120].iter().map(|id| real(id))).await.unwrap();
    server.increase(POOL, 2).await.unwrap();
    aws.listener().set_hung(false);
    server.running(POOL, 32).await;
    assert_eq!((resizes(&aws), aws.calls("DescribeAutoScalingInstances")), (vec![102], 3));
}

#[tokio::test]
async fn a_retry_after_that_requests_cannot_outwait_refuses_them_in_every_group() {
    let groups = [pool(), GroupSpec::new("other").size(1)];
    let (_aws, server) = serve(&groups, |account| account.next(RESIZE, Fault::ThrottleFor(3600))).await;
    server.increase(POOL, 1).await.unwrap();
    assert_eq!(server.failed(POOL, 1).await[0].error.as_ref().unwrap().error_code, "Throttling");
    let machine = real(&server.running("other", 1).await[0]);
    for answer in [server.increase("other", 1).await, server.delete("other", [machine]).await] {
        assert_eq!(answer.unwrap_err().code(), Code::Unavailable);
    }
}

#[tokio::test]
async fn one_reply_without_the_group_drops_no_delete_and_a_group_that_is_gone_tells_of_its_own() {
    let empty = "<DescribeAutoScalingGroupsResponse><DescribeAutoScalingGroupsResult><AutoScalingGroups/>\
        </DescribeAutoScalingGroupsResult></DescribeAutoScalingGroupsResponse>";
    let (aws, server) = serve_seldom_refreshed(pool().size(3)).await;
    let machines = server.running(POOL, 3).await;
    aws.edit(|account| account.group(POOL).machines.iter_mut().for_each(|machine| machine.is_busy = true));
    server.delete(POOL, [real(&machines[0]), real(&machines[1])]).await.unwrap();
    aws.edit(|account| account.next("DescribeAutoScalingGroups", Fault::Reply(200, empty.into())));
    until("the empty reply is given", async || {
        aws.edit(|account| account.faults["DescribeAutoScalingGroups"].is_empty())
    })
    .await;
    aws.edit(|account| account.group(POOL).machines[0].is_busy = false);
    until("the first has gone", async || truth(&aws).size == 2).await;
    assert_eq!(server.group_for(real(&machines[2])).await.as_deref(), Some(POOL));

    aws.edit(|account| account.group(POOL).fields["Status"] = json!("Delete in progress"));
    server.until_logged("gave up deleting").await;
    assert_eq!(server.metric("outrigger_group_deletes_abandoned_total", &[]).await, Some(1.0));
}

#[tokio::test]
async fn a_new_server_does_not_repeat_a_terminate_that_reads_do_not_show_yet() {
    let (aws, old) = serve(&[pool().size(3)], |account| {
        (account.lag, account.group(POOL).stall_at) = (Duration::from_secs(6), Some("Terminating"));
    })
    .await;
    let machines = old.running(POOL, 3).await;
    old.delete(POOL, [real(&machines[0])]).await.unwrap();
    old.kill().await;

    let config = json!({"clouds": [aws.entry()]}).to_string();
    let new = Server::spawn(Some(&config), &["--startup-wait=7s"], &aws.env()).await.ready().await;
    new.delete(POOL, [real(&machines[0])]).await.unwrap();
    new.written(POOL).await;
    assert_eq!((terminates(&aws), truth(&aws).size), (1, 2));
}

#[tokio::test]
async fn a_size_that_overwrites_someone_elses_raise_is_raised_again_before_aws_scales_in() {
    let (aws, server) = serve(&[pool().size(3)], |it| it.group(POOL).scale_in_delay = Duration::from_secs(20)).await;
    // As the reads would show it, had an upgrade raised the size to 7 just before ours set it to 4.
    let upgrade = Fault::After(Box::new(|account| (0..4).for_each(|_| account.group(POOL).launch())));
    aws.edit(|account| account.next("SetDesiredCapacity", upgrade));
    server.increase(POOL, 1).await.unwrap();
    until("the size is raised", async || resizes(&aws) == [4, 7]).await;
    assert_eq!((server.running(POOL, 7).await.len(), truth(&aws).victims), (7, vec![]));
}

#[tokio::test]
async fn an_increase_adds_to_the_machines_above_the_size_unless_aws_says_that_they_replace_others() {
    for (is_refresh, size) in [(true, 3), (false, 4)] {
        let (aws, server) = serve(&[pool().size(2)], |account| match account.group(POOL) {
            group if is_refresh => group.refresh_one(),
            group => group.protect().add_machine("InService").is_protected = true,
        })
        .await;
        server.running(POOL, 3).await;
        server.increase(POOL, 1).await.unwrap();
        server.written(POOL).await;
        assert_eq!(resizes(&aws), [size]);
    }
}
