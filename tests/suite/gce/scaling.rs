//! Growing and shrinking.

use std::{collections::HashSet, time::Duration};

use serde_json::json;

use super::pool;
use crate::{
    fakes::{
        Backend, Fake, GroupSpec, Shortage,
        gce::{FakeGce, Fault, PROJECT, Standby, Trouble, ZONES, kube_env, template},
    },
    support::{OTHER, OUT_OF_RESOURCES, Running, Server, made_up, real, until},
};

#[tokio::test]
async fn a_new_vm_is_named_after_the_base_name_and_has_its_group_before_it_is_listed() {
    let gce = FakeGce::start(&[GroupSpec::new("pool-grp")]).await;
    gce.mig("pool-grp").base_name = "pool".into();
    let (server, id) = (Server::on(&gce).await, gce.group_id("pool-grp"));
    gce.inject(Fault::lasting("listManagedInstances", Trouble::Outage));
    server.increase(&id, 1).await.unwrap();
    until("the VM exists", async || !gce.mig("pool-grp").creations.is_empty()).await;

    let name = gce.mig("pool-grp").creations[0][0].clone();
    assert_eq!(name.strip_prefix("pool-").map(str::len), Some(4), "{name}");
    let node = real(&format!("gce://{PROJECT}/{}/{name}", ZONES[0]));
    until("the node has its group", async || server.group_for(node.clone()).await.as_ref() == Some(&id)).await;
    assert_eq!(gce.calls("resize"), 0);
}

#[tokio::test]
async fn a_large_increase_goes_in_batches_whose_names_never_repeat() {
    let gce = FakeGce::start(&[GroupSpec { max: 2000, ..GroupSpec::new("pool") }]).await;
    gce.mig("pool").fields["listManagedInstancesResults"] = json!("PAGINATED");
    gce.mig("pool").add_running("pool-b2c4");
    let (server, id) = (Server::on(&gce).await, gce.group_id("pool"));
    server.increase(&id, 1500).await.unwrap();
    server.running(&id, 1501).await;

    let batches = gce.mig("pool").creations.clone();
    assert_eq!(batches.iter().map(Vec::len).collect::<Vec<_>>(), [1000, 500]);
    let names: HashSet<_> = batches.concat().into_iter().chain(["pool-b2c4".into()]).collect();
    assert_eq!(names.len(), 1501);
}

#[tokio::test]
async fn a_group_that_takes_no_names_grows_by_resize() {
    let names = ["proactive", "numbered", "autoscaled"];
    let gce = FakeGce::start(&names.map(|name| GroupSpec::new(name).size(1))).await;
    gce.mig("proactive").fields["updatePolicy"] = json!({"type": "PROACTIVE"});
    gce.mig("numbered").base_name = "vm-###".into();
    gce.mig("autoscaled").fields["status"] =
        json!({"autoscaler": "https://www.googleapis.com/compute/v1/autoscalers/a"});
    let server = Server::on(&gce).await;
    for name in names {
        server.increase(&gce.group_id(name), 2).await.unwrap();
    }
    for name in names {
        server.running(&gce.group_id(name), 3).await;
        assert_eq!(gce.truth(name).victims, [""; 0]);
    }
    assert_eq!((gce.calls("resize"), gce.calls("createInstances")), (3, 0));
    server.until_logged("Google's autoscaler is attached").await;
}

#[tokio::test]
async fn an_increase_during_a_surge_adds_what_was_asked_and_stays_within_the_max() {
    let (gce, id) = pool(7).await;
    gce.mig("pool").begin_update(3);
    let server = Server::on(&gce).await;
    assert_eq!((server.running(&id, 10).await.len(), server.target(&id).await), (10, 7));
    for (delta, size) in [(1, 8), (2, 10)] {
        server.increase(&id, delta).await.unwrap();
        server.running(&id, size as usize + 3).await;
        server.written(&id).await;
        assert_eq!((gce.truth("pool").size, server.target(&id).await), (size, size as i32));
    }
    server.increase(&id, 1).await.unwrap_err();
    server.refreshed().await;
    let truth = gce.truth("pool");
    assert_eq!((truth.size, truth.writes, truth.victims), (10, 2, vec![]));
}

#[tokio::test]
async fn a_regional_group_grows_and_shrinks_in_whichever_zones_google_picks() {
    let (gce, _) = pool(0).await;
    gce.mig("pool").make_regional("NONE");
    let server = Server::on(&gce).await;
    let id =
        format!("https://www.googleapis.com/compute/v1/projects/{PROJECT}/regions/us-central1/instanceGroups/pool");
    server.increase(&id, 3).await.unwrap();
    let machines = server.running(&id, 3).await;
    assert!(ZONES.iter().all(|zone| machines.iter().any(|id| id.contains(zone))), "{machines:?}");

    server.delete(&id, machines[1..].iter().map(|id| real(id))).await.unwrap();
    assert_eq!(server.running(&id, 1).await, machines[..1]);
    assert_eq!(gce.truth("pool").machines, machines[..1]);
    assert_eq!(server.template(&id).await.unwrap().labels["topology.kubernetes.io/zone"], ZONES[0]);
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_carried_out_once() {
    let (gce, id) = pool(1).await;
    gce.inject(Fault::once("createInstances", Trouble::LostReply));
    gce.inject(Fault::once("deleteInstances", Trouble::LostReply));
    let server = Server::on(&gce).await;
    // With no read to say what became of the write, the server has to repeat it.
    gce.inject(Fault::lasting("listManagedInstances", Trouble::Outage));
    server.increase(&id, 2).await.unwrap();
    until("the request is repeated", async || gce.calls("createInstances") == 2).await;
    gce.world().faults.pop();
    let machines = server.running(&id, 3).await;
    assert_eq!((gce.mig("pool").creations.len(), server.target(&id).await), (1, 3));

    server.delete(&id, [real(&machines[0])]).await.unwrap();
    assert_eq!(server.running(&id, 2).await, machines[1..]);
    assert_eq!((gce.truth("pool").size, server.target(&id).await), (2, 2));
}

#[tokio::test]
async fn a_rate_limit_that_arrives_as_403_is_waited_out_and_is_no_failed_launch() {
    let (gce, id) = pool(0).await;
    gce.inject(Fault { times: 2, ..Fault::once("createInstances", Trouble::RateLimit) });
    let server = Server::on(&gce).await;
    server.increase(&id, 1).await.unwrap();
    server.running(&id, 1).await;
    assert_eq!(server.metric("outrigger_cloud_calls_total", &[r#"outcome="throttled""#]).await, Some(2.0));
    assert_eq!(server.group(&id).await.max_size, 10);
}

#[tokio::test]
async fn a_write_that_is_slow_to_show_is_neither_undone_nor_counted_twice() {
    let (gce, id) = pool(1).await;
    gce.world().lag = Duration::from_secs(1);
    let server = Server::on(&gce).await;
    server.increase(&id, 2).await.unwrap();
    until("the VMs run", async || {
        let instances = server.instances(&id).await;
        assert_eq!((server.target(&id).await, instances.len()), (3, 3));
        instances.iter().all(|instance| instance.state == Running)
    })
    .await;
}

#[tokio::test]
async fn an_operation_that_fails_shows_as_failed_launches_that_can_be_cleared() {
    let (gce, id) = pool(1).await;
    gce.world().operation_error = Some(("QUOTA_EXCEEDED", "Quota 'INSTANCES' exceeded."));
    let server = Server::on(&gce).await;
    server.increase(&id, 2).await.unwrap();
    let failed = server.failed(&id, 2).await;
    let error = failed[0].error.clone().unwrap();
    assert_eq!((error.error_code.as_str(), error.instance_error_class), ("QUOTA_EXCEEDED", OUT_OF_RESOURCES));
    assert!(error.error_message.contains("Quota 'INSTANCES' exceeded."));

    server.clean_up(&id, &failed).await.unwrap();
    assert_eq!((server.target(&id).await, gce.truth("pool").size), (1, 1));
}

#[tokio::test]
async fn a_refused_write_is_reported_in_googles_words() {
    let (gce, _) = pool(0).await;
    gce.mig("pool").make_regional("NONE");
    gce.mig("pool").fields["status"] = json!({"autoscaler": "https://www.googleapis.com/compute/v1/autoscalers/a"});
    let (server, id) = (Server::on(&gce).await, gce.group_id("pool"));
    server.increase(&id, 1).await.unwrap();
    let error = server.failed(&id, 1).await.remove(0).error.unwrap();
    assert_eq!((error.error_code.as_str(), error.instance_error_class), ("conditionNotMet", OTHER));
    assert!(error.error_message.contains("autoscaled regional"), "{error:?}");
}

#[tokio::test]
async fn a_stockout_of_gpus_holds_no_group_of_plain_or_reserved_machines() {
    let mut specs = ["gpu", "gpu-twin", "gpu-reserved", "plain"].map(GroupSpec::new);
    specs[0].limit = Some((0, Shortage::Stockout));
    let gce = FakeGce::start(&specs).await;
    let mut properties = template("e2-standard-2", 100, &kube_env(""));
    properties["guestAccelerators"] = json!([{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 1}]);
    gce.set_template("gpu", properties.clone());
    gce.set_template("gpu-twin", properties.clone());
    properties["reservationAffinity"] = json!({"consumeReservationType": "SPECIFIC_RESERVATION", "values": ["ours"]});
    gce.set_template("gpu-reserved", properties);
    let server = Server::on(&gce).await;
    server.increase(&gce.group_id("gpu"), 1).await.unwrap();
    until("the twin is held", async || server.group(&gce.group_id("gpu-twin")).await.max_size == 0).await;
    for name in ["gpu-reserved", "plain"] {
        assert_eq!(server.group(&gce.group_id(name)).await.max_size, 10, "{name}");
    }
}

#[tokio::test]
async fn deleting_a_vm_that_is_already_going_does_not_fail_the_others() {
    // With the long interval, the server cannot know what is going, and Google has to skip it.
    for refresh in ["300ms", "2m"] {
        let (gce, id) = pool(3).await;
        gce.mig("pool").stuck_deleting = true;
        let server = Server::start(&json!({"refreshInterval": refresh, "clouds": [gce.entry()]}), &gce.env()).await;
        let machines = server.running(&id, 3).await;
        gce.mig("pool").delete(&machines[0], Duration::ZERO);
        if refresh == "300ms" {
            until("the server has seen it", async || server.target(&id).await == 2).await;
        }
        server.delete(&id, [real(&machines[0]), real(&machines[1])]).await.unwrap();
        let truth = gce.truth("pool");
        assert_eq!((truth.size, &truth.machines[..], server.target(&id).await), (1, &machines[2..], 1));
        gce.mig("pool").stuck_deleting = false;
        assert_eq!(server.running(&id, 1).await, machines[2..]);
        assert_eq!(server.target(&id).await, 1);
    }
}

#[tokio::test]
async fn suspended_vms_count_and_can_be_removed_while_stopped_ones_are_not_listed() {
    let (gce, id) = pool(0).await;
    let suspended = ["pool-s1", "pool-s2"].map(|name| gce.mig("pool").add_standby(name, Standby::Suspended));
    let stopped = gce.mig("pool").add_standby("pool-t1", Standby::Stopped);
    let server = Server::on(&gce).await;
    assert_eq!((server.target(&id).await, server.running(&id, 2).await), (2, suspended.to_vec()));
    assert_eq!(server.group_for(real(&stopped)).await, None);

    server.delete(&id, [made_up(&suspended[0], "unregistered")]).await.unwrap();
    assert_eq!((server.running(&id, 1).await, server.target(&id).await), (suspended[1..].to_vec(), 1));
}

#[tokio::test]
async fn a_resize_leaves_suspended_vms_out_of_the_number() {
    let (gce, id) = pool(1).await;
    gce.mig("pool").fields["updatePolicy"] = json!({"type": "PROACTIVE"});
    gce.mig("pool").add_standby("pool-s1", Standby::Suspended);
    let server = Server::on(&gce).await;
    server.increase(&id, 1).await.unwrap();
    server.running(&id, 3).await;
    assert_eq!(gce.truth("pool").size, 2);
}
