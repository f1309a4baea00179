//! Growing by name, which is the default.

use std::time::Duration;

use serde_json::json;

use super::{POOL, bounds, pool, resizes, truth};
use crate::{
    fakes::{
        Backend, GroupSpec, Shortage,
        aws::{Account, DISCOVERY, FakeAws, Fault, LAUNCH_POLICY, LaunchingAws},
    },
    support::{OUT_OF_RESOURCES, Server, outrigger, real, until},
};

crate::contract::suite!(LaunchingAws, over_http);

const LAUNCH: &str = "LaunchInstances";
const TERMINATE: &str = "TerminateInstanceInAutoScalingGroup";
const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];

async fn serve(groups: &[GroupSpec], prepare: impl FnOnce(&mut Account)) -> (FakeAws, Server) {
    let aws = LaunchingAws::start(groups).await;
    aws.0.edit(prepare);
    let server = Server::on(&aws).await;
    (aws.0, server)
}

/// Each launch that was carried out, as the last letter of its zone and the capacity asked for.
fn launches(aws: &FakeAws) -> Vec<String> {
    aws.edit(|account| account.group(POOL).launches.iter().map(|it| format!("{}{}", &it.zone[9..], it.units)).collect())
}

fn spread(account: &mut Account) {
    let group = account.group(POOL);
    (group.zones, group.suspended) = (ZONES.map(String::from).into(), vec!["AZRebalance"]);
}

#[tokio::test]
async fn a_partial_launch_shows_its_machines_and_its_failures_before_any_read_does() {
    let groups = [pool().limit(2, Shortage::Stockout)];
    let (aws, server) = serve(&groups, |account| account.lag = Duration::from_mins(5)).await;
    server.increase(POOL, 3).await.unwrap();
    let failed = server.failed(POOL, 1).await;
    let error = failed[0].error.as_ref().unwrap();
    assert_eq!(
        (error.error_code.as_str(), error.instance_error_class),
        ("InsufficientInstanceCapacity", OUT_OF_RESOURCES)
    );
    let listed = server.instances(POOL).await;
    assert_eq!(listed.iter().filter(|instance| instance.id.starts_with("aws:///us-east-1a/i-")).count(), 2);

    server.clean_up(POOL, &failed).await.unwrap();
    server.written(POOL).await;
    assert_eq!((server.target(POOL).await, truth(&aws).size, resizes(&aws)), (2, 2, vec![]));
}

#[tokio::test]
async fn a_launch_whose_reply_is_lost_or_still_being_made_is_asked_for_again_under_its_token() {
    let in_progress = "<ErrorResponse><Error><Code>IdempotentCallInProgress</Code></Error></ErrorResponse>";
    let (aws, server) = serve(&[pool()], |account| {
        account.lag = Duration::from_secs(3);
        account.next(LAUNCH, Fault::LoseReply);
        account.next(LAUNCH, Fault::Reply(500, in_progress.into()));
    })
    .await;
    server.increase(POOL, 2).await.unwrap();
    server.running(POOL, 2).await;
    assert_eq!((aws.calls(LAUNCH), launches(&aws)), (3, vec!["a2".into()]));
}

#[tokio::test]
async fn throttling_inside_a_reply_is_no_failure() {
    let throttled = "<LaunchInstancesResponse><LaunchInstancesResult><Instances/><Errors><member>\
        <ErrorCode>RequestLimitExceeded</ErrorCode></member></Errors></LaunchInstancesResult></LaunchInstancesResponse>";
    let (_aws, server) = serve(&[pool()], |account| account.next(LAUNCH, Fault::Reply(200, throttled.into()))).await;
    server.increase(POOL, 1).await.unwrap();
    server.running(POOL, 1).await;
}

#[tokio::test]
async fn many_machines_take_several_calls_each_way_and_weights_are_converted() {
    let (aws, server) = serve(&[GroupSpec { max: 500, ..pool() }], |account| {
        account.group(POOL).mix(json!([{"InstanceType": "m5.large", "WeightedCapacity": "2"}])).weight = Some(2);
    })
    .await;
    server.increase(POOL, 230).await.unwrap();
    let machines = server.running(POOL, 230).await;
    assert_eq!(launches(&aws), ["a200", "a200", "a60"]);
    server.delete(POOL, machines[..150].iter().map(|id| real(id))).await.unwrap();
    assert_eq!(server.running(POOL, 80).await, machines[150..]);
    assert_eq!((aws.calls(TERMINATE), aws.calls("DescribeAutoScalingInstances"), truth(&aws).size), (2, 3, 160));
}

#[tokio::test]
async fn machines_even_out_the_zones_and_go_round_one_that_is_sold_out() {
    let (aws, server) = serve(&[pool().size(2)], spread).await;
    server.increase(POOL, 4).await.unwrap();
    server.running(POOL, 6).await;
    aws.edit(|account| account.group(POOL).sold_out_zones.insert(ZONES[0].into(), "Not sufficient capacity.".into()));
    server.increase(POOL, 3).await.unwrap();
    server.running(POOL, 9).await;
    assert_eq!((launches(&aws).join(" "), bounds(&server, POOL).await), ("b2 c2 a1 b2 c1".into(), (0, 10)));
}

#[tokio::test]
async fn like_groups_are_held_only_if_every_zone_is_sold_out() {
    for (last_zone, max_of_twin) in [("Not sufficient capacity.", 0), ("There are not enough free addresses.", 10)] {
        let (_aws, server) = serve(&[pool().limit(0, Shortage::Stockout), GroupSpec::new("twin")], |account| {
            spread(account);
            account.group("twin").zones = ZONES.map(String::from).into();
            account.group(POOL).sold_out_zones.insert(ZONES[2].into(), last_zone.into());
        })
        .await;
        server.increase(POOL, 2).await.unwrap();
        server.failed(POOL, 2).await;
        server.refreshed().await;
        assert_eq!((bounds(&server, POOL).await.1, bounds(&server, "twin").await.1), (0, max_of_twin));
    }
}

#[tokio::test]
async fn a_desired_capacity_that_does_not_follow_is_raised_before_aws_scales_in() {
    let (aws, server) = serve(&[pool().size(1)], |account| {
        let group = account.group(POOL);
        (group.capacity_ignores_launches, group.scale_in_delay) = (true, Duration::from_secs(20));
    })
    .await;
    server.increase(POOL, 2).await.unwrap();
    server.until_logged("the desired capacity did not follow a launch").await;
    until("it has been raised", async || resizes(&aws) == [3]).await;
    server.increase(POOL, 1).await.unwrap();
    server.running(POOL, 4).await;
    assert_eq!((resizes(&aws), launches(&aws).len(), truth(&aws).victims), (vec![3, 4], 1, vec![]));
}

#[tokio::test]
async fn a_group_that_is_denied_either_right_grows_by_resize_with_one_warning() {
    for right in LAUNCH_POLICY {
        let (aws, server) = serve(&[pool()], |account| assert!(account.policy.remove(right))).await;
        for size in [1, 2] {
            server.increase(POOL, 1).await.unwrap();
            server.running(POOL, size).await;
        }
        server.until_logged(&format!("allow {right}")).await;
        assert_eq!((resizes(&aws), aws.calls(LAUNCH)), (vec![1, 2], 1));
        assert_eq!(server.log().matches("it grows by resize, not by launch").count(), 1);
    }
}

#[tokio::test]
async fn check_says_which_way_each_group_grows_and_why() {
    let aws = FakeAws::start(&["pool", "old", "mixed", "warm"].map(GroupSpec::new)).await;
    aws.edit(|account| {
        account.launch_configurations.insert("old".into(), json!({"InstanceType": "m5.large"}));
        account.group("old").fields = json!({"LaunchConfigurationName": "old"});
        account.group("mixed").mix(json!([])).fields["MixedInstancesPolicy"]["InstancesDistribution"] =
            json!({"OnDemandPercentageAboveBaseCapacity": 50});
        account.group("warm").fields["WarmPoolConfiguration"] = json!({"MinSize": 1});
        account.group("warm").fields["NewInstancesProtectedFromScaleIn"] = json!(true);
    });
    let report = async |flags: &[&str]| {
        let mut check = outrigger();
        check.args(["check", "--cloud-provider=aws", "--node-group-auto-discovery", DISCOVERY]).args(flags);
        check
            .envs(aws.env())
            .env("AWS_REGION", "us-east-1")
            .env("AWS_ENDPOINT_URL", aws.entry()["endpoint"].as_str().unwrap());
        String::from_utf8(check.output().await.unwrap().stdout).unwrap()
    };
    let (by_default, launching) = (report(&[]).await, report(&["--grow-by=Launch"]).await);
    for (start, end) in [
        ("growing by launch", "the role does: pool"),
        ("growing by resize", "not a launch configuration: old"),
        ("growing by resize", "on-demand machines: mixed"),
        ("growing by resize", "warm pool: warm"),
        ("exposed to a terminate that", "scale-in protection would close: pool"),
        ("exposed to a terminate or a size", "scale-in protection would close: mixed, old"),
    ] {
        assert!(by_default.lines().any(|it| it.starts_with(start) && it.ends_with(end)), "{end}:\n{by_default}");
    }
    let warnings = |report: &str| report.matches("it grows by resize, not by launch").count();
    assert_eq!((warnings(&by_default), warnings(&launching)), (0, 3));
    assert!(report(&["--grow-by=resize"]).await.contains("because growBy says so: mixed, old, pool, warm"));
}

#[tokio::test]
async fn a_refused_batch_fails_none_of_its_other_machines() {
    let (aws, server) = serve(&[pool().size(8)], |account| account.group(POOL).machines[5].is_busy = true).await;
    let machines = server.running(POOL, 8).await;
    server.delete(POOL, machines[1..].iter().map(|id| real(id))).await.unwrap();
    until("all but the busy one have gone", async || truth(&aws).size == 2).await;
    aws.edit(|account| account.group(POOL).machines.iter_mut().for_each(|machine| machine.is_busy = false));
    assert_eq!((server.running(POOL, 1).await, truth(&aws).victims), (machines[..1].to_vec(), vec![]));
}

#[tokio::test]
async fn a_group_whose_own_settings_a_launch_would_override_grows_by_resize() {
    let strategy = |name| json!({"AvailabilityZoneDistribution": {"CapacityDistributionStrategy": name}});
    let shift = json!({"AvailabilityZoneImpairmentPolicy": {"ZonalShiftEnabled": true}});
    for (fields, rebalances, sizes) in [
        (strategy("balanced-best-effort"), false, vec![]),
        (strategy("balanced-best-effort"), true, vec![3]),
        (strategy("balanced-only"), false, vec![3]),
        (strategy("reservations-then-balanced"), false, vec![3]),
        (shift, false, vec![3]),
    ] {
        let (aws, server) = serve(&[pool()], |account| {
            spread(account);
            account.group(POOL).suspended.retain(|_| !rebalances);
            account.group(POOL).fields.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        })
        .await;
        server.increase(POOL, 3).await.unwrap();
        server.running(POOL, 3).await;
        assert_eq!((launches(&aws).is_empty(), resizes(&aws)), (!sizes.is_empty(), sizes), "{fields} {rebalances}");
    }
}

#[tokio::test]
async fn a_terminate_that_crosses_its_machines_eviction_costs_no_other_machine() {
    let (aws, server) = serve(&[pool().size(3)], |it| it.group(POOL).scale_in_delay = Duration::from_secs(20)).await;
    let machines = server.running(POOL, 3).await;
    aws.edit(|account| account.next(TERMINATE, Fault::After(Box::new(|it| it.group(POOL).evict(2)))));
    server.delete(POOL, [real(&machines[2])]).await.unwrap();
    until("the size is raised for the replacement", async || resizes(&aws) == [3]).await;
    assert_eq!((&server.running(POOL, 3).await[..2], truth(&aws).victims), (&machines[..2], vec![]));
}
