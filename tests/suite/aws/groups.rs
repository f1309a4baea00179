//! Lifecycle states, suspended processes and weights.

use serde_json::json;
use tonic::Code;

use super::{POOL, bounds, pool, resizes, serve, terminates, truth};
use crate::{
    fakes::Fake,
    support::{Creating, Deleting, OTHER, Running, real, until},
};

#[tokio::test]
async fn standby_warm_and_detaching_machines_are_neither_listed_nor_deleted() {
    let mut outside = Vec::new();
    let (aws, server) = serve(&[pool().size(1)], |account| {
        let states = ["Standby", "EnteringStandby", "Detaching", "Warmed:Stopped"];
        outside.extend(states.map(|state| account.group(POOL).add_machine(state).provider_id()));
    })
    .await;
    assert_eq!(server.running(POOL, 1).await, truth(&aws).machines);
    for id in outside {
        assert_eq!(server.group_for(real(&id)).await, None);
        assert!(server.delete(POOL, [real(&id)]).await.is_err());
    }
    assert_eq!(truth(&aws).writes, 0);
}

#[tokio::test]
async fn a_terminating_machine_hides_no_gap_and_a_pending_one_fills_it() {
    let (_aws, server) = serve(&[pool()], |account| {
        let group = account.group(POOL);
        (group.desired, group.stall_at, group.suspended) = (2, Some("Pending:Wait"), vec!["Launch"]);
        group.add_machine("Pending:Wait");
        group.add_machine("Terminating:Retained");
    })
    .await;
    let instances = server.instances(POOL).await;
    let shown: Vec<_> = instances.iter().map(|it| (it.id.starts_with("aws:///"), it.state)).collect();
    assert_eq!(shown, [(true, Creating), (true, Deleting), (false, Creating)]);
    assert_eq!(instances[0].error, None);
}

#[tokio::test]
async fn a_machine_that_returns_from_the_warm_pool_can_be_deleted_again() {
    let (aws, server) = serve(&[pool().size(1)], |_| {}).await;
    let id = server.running(POOL, 1).await.remove(0);
    let set = |state, desired| {
        aws.edit(|account| {
            let group = account.group(POOL);
            (group.machines[0].state, group.desired) = (state, desired);
        });
    };
    set("Warmed:Stopped", 0);
    server.running(POOL, 0).await;
    set("Pending", 1);
    assert_eq!(server.running(POOL, 1).await, [id.as_str()]);
    server.delete(POOL, [real(&id)]).await.unwrap();
    server.running(POOL, 0).await;
    assert_eq!(truth(&aws).size, 0);
}

#[tokio::test]
async fn a_group_that_may_not_launch_is_at_its_max() {
    let (aws, server) = serve(&[pool().size(2)], |account| account.group(POOL).suspended = vec!["Launch"]).await;
    assert_eq!(bounds(&server, POOL).await, (0, 2));
    assert!(server.increase(POOL, 1).await.unwrap_err().message().contains("Launch process is suspended"));

    aws.edit(|account| account.group(POOL).desired = 3);
    let error = server.failed(POOL, 1).await.remove(0).error.unwrap();
    assert_eq!((error.error_code.as_str(), error.instance_error_class), ("LaunchSuspended", OTHER));

    aws.edit(|account| account.group(POOL).suspended.clear());
    server.running(POOL, 3).await;
    assert_eq!(bounds(&server, POOL).await, (0, 10));
}

#[tokio::test]
async fn a_group_that_may_not_terminate_is_at_its_min() {
    let (_aws, server) = serve(&[pool().size(2)], |account| account.group(POOL).suspended = vec!["Terminate"]).await;
    assert_eq!(bounds(&server, POOL).await, (2, 10));
}

#[tokio::test]
async fn a_group_of_unequal_weights_is_pinned_at_its_machines() {
    let (aws, server) = serve(&[pool()], |account| {
        let group = account.group(POOL).mix(json!([
            {"InstanceType": "m5.large", "WeightedCapacity": "1"},
            {"InstanceType": "m5.xlarge", "WeightedCapacity": "2"},
        ]));
        group.desired = 4;
        for weight in [2, 1, 1] {
            group.add_machine("InService").weight = Some(weight);
        }
    })
    .await;
    let instances = server.instances(POOL).await;
    assert_eq!(instances.iter().map(|instance| instance.state).collect::<Vec<_>>(), [Running; 3]);
    assert_eq!((server.target(POOL).await, bounds(&server, POOL).await), (3, (3, 3)));
    assert_eq!(server.increase(POOL, 1).await.unwrap_err().code(), Code::FailedPrecondition);
    assert!(server.delete(POOL, [real(&instances[0].id)]).await.is_err());
    assert!(server.group(POOL).await.debug.contains("do not all weigh the same"));
    assert_eq!(truth(&aws).writes, 0);
}

#[tokio::test]
async fn equal_weights_are_turned_into_machines() {
    let (aws, server) = serve(&[pool()], |account| {
        let choice = |name| json!({"InstanceType": name, "WeightedCapacity": "4"});
        let group = account.group(POOL).mix(json!([choice("m5.large"), choice("m5a.large")]));
        (group.min, group.max, group.desired, group.weight) = (1, 18, 3, Some(4));
        group.add_machine("InService");
    })
    .await;
    assert_eq!((server.target(POOL).await, bounds(&server, POOL).await), (1, (1, 4)));
    server.increase(POOL, 2).await.unwrap();
    let machines = server.running(POOL, 3).await;
    assert_eq!(resizes(&aws), [12]);

    server.delete(POOL, [real(&machines[1])]).await.unwrap();
    server.running(POOL, 2).await;
    server.refreshed().await;
    assert_eq!((server.target(POOL).await, terminates(&aws), truth(&aws).victims), (2, 1, vec![]));
}

#[tokio::test]
async fn a_group_sized_in_vcpus_scales_only_while_all_its_types_have_as_many() {
    let requiring =
        |max| json!([{"InstanceRequirements": {"VCpuCount": {"Min": 4, "Max": max}, "MemoryMiB": {"Min": 0}}}]);
    let (aws, server) = serve(&[pool()], |account| {
        let group = account.group(POOL).mix(requiring(4));
        (group.fields["DesiredCapacityType"], group.weight) = (json!("vcpu"), Some(4));
    })
    .await;
    server.increase(POOL, 2).await.unwrap();
    server.running(POOL, 2).await;
    assert_eq!(aws.truth(POOL).size, 8);

    aws.edit(|account| {
        account.group(POOL).fields["MixedInstancesPolicy"]["LaunchTemplate"]["Overrides"] = requiring(8)
    });
    until("the group is frozen", async || bounds(&server, POOL).await == (2, 2)).await;
}

#[tokio::test]
async fn others_that_act_on_the_group_are_warned_of() {
    let (_aws, server) = serve(&[pool()], |account| {
        let group = account.group(POOL);
        group.zones.push("us-east-1b".into());
        group.fields["Operator"] = json!({"Principal": "ecs.amazonaws.com"});
    })
    .await;
    server.until_logged("suspend its AZRebalance process").await;
    server.until_logged("managed by ecs.amazonaws.com").await;
}
