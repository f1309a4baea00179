//! Resizes, and launches that fail.

use serde_json::json;
use tonic::Code;

use super::pool_of;
use crate::{
    fakes::{
        Backend, GroupSpec,
        azure::{Call, Ending, FakeAzure, Fault, Provisioning, Write},
    },
    support::{Creating, OTHER, OUT_OF_RESOURCES, Server, real, until},
};

#[tokio::test]
async fn five_sets_of_different_sizes_grow_while_no_operation_ends() {
    let sizes = ["Standard_D2s_v5", "Standard_D4s_v5", "Standard_D2ps_v5", "Standard_DS1_v2", "Standard_E8-2s_v5"];
    let names = ["a", "b", "c", "d", "e"];
    let azure = FakeAzure::start(&names.map(GroupSpec::new)).await;
    for (name, size) in names.into_iter().zip(sizes) {
        let mut set = azure.set(name);
        (set.vm_size, set.stalled) = (size.into(), true);
    }
    let server = Server::on(&azure).await;

    for name in names {
        server.increase(name, 2).await.unwrap();
    }
    until("five operations are open", async || names.iter().all(|name| azure.set(name).open_operations() == 1)).await;

    for name in names {
        assert_eq!(azure.set(name).patches(), [2]);
        assert_eq!(server.target(name).await, 2);
        azure.set(name).stalled = false;
        server.running(name, 2).await;
    }
}

#[tokio::test]
async fn a_resize_sends_only_the_capacity_on_condition_of_the_etag() {
    let azure = pool_of(1).await;
    let server = Server::on(&azure).await;
    let etag = format!("\"{}\"", azure.set("pool").model.revision);
    server.increase("pool", 2).await.unwrap();
    server.running("pool", 3).await;
    assert_eq!(
        azure.set("pool").writes,
        [Write::Patch { body: json!({"sku": {"capacity": 3}}), if_match: Some(etag) }]
    );
}

#[tokio::test]
async fn a_resize_that_loses_a_race_is_computed_again_and_removes_nothing() {
    let azure = pool_of(2).await;
    let server = Server::on(&azure).await;
    azure.spoil(Call::UpdateScaleSet, 1, Fault::Race(5));
    server.increase("pool", 1).await.unwrap();
    server.running("pool", 8).await;
    assert_eq!(azure.set("pool").patches(), [3, 8]);
    assert_eq!(azure.set("pool").truth().victims, [""; 0]);
}

#[tokio::test]
async fn a_resize_whose_reply_is_lost_counts_once() {
    let azure = pool_of(2).await;
    let server = Server::on(&azure).await;
    azure.spoil(Call::UpdateScaleSet, 1, Fault::LoseReply);
    server.increase("pool", 3).await.unwrap();
    server.running("pool", 5).await;
    server.refreshed().await;
    assert!(azure.set("pool").patches().iter().all(|capacity| *capacity == 5));
    assert_eq!(server.target("pool").await, 5);
}

#[tokio::test]
async fn a_throttled_resize_is_sent_again_and_is_no_quota_failure() {
    let azure = pool_of(0).await;
    let server = Server::on(&azure).await;
    azure.spoil(Call::UpdateScaleSet, 1, Fault::Throttle(1));
    server.increase("pool", 2).await.unwrap();
    server.running("pool", 2).await;
    assert_eq!(azure.set("pool").patches(), [2, 2]);
    assert_eq!(server.group("pool").await.max_size, 300);
}

#[tokio::test]
async fn a_long_retry_after_silences_one_set_and_not_its_neighbour() {
    let azure = FakeAzure::start(&["a", "b"].map(GroupSpec::new)).await;
    let server = Server::on(&azure).await;
    azure.spoil(Call::UpdateScaleSet, 1, Fault::Throttle(1200));
    server.increase("a", 1).await.unwrap();
    server.until_logged("throttled").await;
    assert_eq!(server.increase("a", 1).await.unwrap_err().code(), Code::Unavailable);
    server.increase("b", 1).await.unwrap();
    server.running("b", 1).await;
    assert_eq!(azure.set("a").patches(), [1]);
}

#[tokio::test]
async fn a_resize_that_a_newer_one_preempts_is_no_failure() {
    let azure = pool_of(0).await;
    azure.set("pool").stalled = true;
    let server = Server::on(&azure).await;
    for patches in 1..=2 {
        server.increase("pool", 1).await.unwrap();
        until("the resize arrives", async || azure.set("pool").patches().len() == patches).await;
    }
    server.until_logged("cut short").await;
    assert!(server.instances("pool").await.iter().all(|instance| instance.error.is_none()));
    azure.set("pool").stalled = false;
    server.running("pool", 2).await;
    assert_eq!(azure.set("pool").patches(), [1, 2]);
}

#[tokio::test]
async fn a_size_that_cannot_be_read_after_a_restart_is_never_written() {
    let azure = pool_of(200).await;
    azure.spoil(Call::ListScaleSets, usize::MAX, Fault::Throttle(1200));
    azure.spoil(Call::GetScaleSet, usize::MAX, Fault::Throttle(1200));
    let server = Server::spawn(Some(&json!({"clouds": [azure.entry()]}).to_string()), &[], &azure.env()).await;
    server.until_logged("Too many requests").await;
    assert_eq!(server.increase("pool", 4).await.unwrap_err().code(), Code::Unavailable);
    assert_eq!((azure.count(Call::ListScaleSets), azure.set("pool").writes.len()), (1, 0));
}

#[tokio::test]
async fn no_resize_is_sent_without_a_fresh_read() {
    let azure = pool_of(200).await;
    let server = Server::on(&azure).await;
    azure.spoil(Call::GetScaleSet, usize::MAX, Fault::Throttle(1200));
    server.increase("pool", 4).await.unwrap();
    server.until_logged("Too many requests").await;
    server.refreshed().await;
    assert_eq!((azure.count(Call::GetScaleSet), azure.set("pool").writes.len()), (1, 0));
}

#[tokio::test]
async fn an_operation_that_fails_and_leaves_no_vm_is_reported_and_written_off() {
    let azure = pool_of(1).await;
    let cause = ("OverconstrainedAllocationRequest", "Allocation failed. The condition is too restrictive.");
    azure.set("pool").endings.push_back(Ending::Failed(cause));
    let server = Server::on(&azure).await;
    server.increase("pool", 2).await.unwrap();

    let failed = server.failed("pool", 2).await;
    for instance in &failed {
        let error = instance.error.as_ref().unwrap();
        assert_eq!((instance.state, error.instance_error_class), (Creating, OUT_OF_RESOURCES));
        assert_eq!((error.error_code.as_str(), error.error_message.as_str()), cause);
    }
    server.clean_up("pool", &failed).await.unwrap();
    server.refreshed().await;
    assert_eq!(server.target("pool").await, 1);
    assert_eq!(azure.set("pool").writes.len(), 1, "no placeholder is deleted, and the capacity is not lowered");
}

#[tokio::test]
async fn an_increase_that_a_quota_refuses_whole_gets_half_of_what_fits_and_the_rest_fails() {
    let azure = FakeAzure::start(&[GroupSpec::new("pool").size(2)]).await;
    azure.set("pool").quota = Some(6);
    let server = Server::on(&azure).await;
    server.increase("pool", 8).await.unwrap();

    let failed = server.failed("pool", 6).await;
    let error = failed[0].error.as_ref().unwrap();
    assert_eq!((error.error_code.as_str(), error.instance_error_class), ("OperationNotAllowed", OUT_OF_RESOURCES));
    assert_eq!(server.target("pool").await, 10);
    server.clean_up("pool", &failed).await.unwrap();
    assert_eq!(server.target("pool").await, 4);
    assert_eq!(server.increase("pool", 1).await.unwrap_err().code(), Code::ResourceExhausted);
    server.running("pool", 4).await;
    assert_eq!(azure.set("pool").patches(), [10, 4, 7]);
}

#[tokio::test]
async fn a_delete_that_never_ends_holds_up_no_growth_whenever_it_lowers_the_capacity() {
    let patches_when = async |lowers_capacity_last| {
        let azure = pool_of(4).await;
        let server = Server::on(&azure).await;
        {
            let mut set = azure.set("pool");
            (set.stalled, set.lowers_capacity_last) = (true, lowers_capacity_last);
        }
        server.delete("pool", [real(&server.running("pool", 4).await[0])]).await.unwrap();
        server.increase("pool", 3).await.unwrap();
        until("the increase is sent", async || !azure.set("pool").patches().is_empty()).await;
        server.refreshed().await;
        assert_eq!(server.target("pool").await, 6);
        azure.set("pool").stalled = false;
        server.running("pool", 6).await;
        let set = azure.set("pool");
        (set.patches(), set.truth().size)
    };
    assert_eq!(tokio::join!(patches_when(false), patches_when(true)), ((vec![6], 6), (vec![7], 6)));
}

#[tokio::test]
async fn a_denied_resize_names_the_right_that_it_needs() {
    let azure = pool_of(0).await;
    let server = Server::on(&azure).await;
    azure.spoil(Call::UpdateScaleSet, 1, Fault::Refuse(403, ("AuthorizationFailed", "The client may not.")));
    server.increase("pool", 1).await.unwrap();
    let error = server.failed("pool", 1).await.remove(0).error.unwrap();
    assert_eq!(error.instance_error_class, OTHER);
    assert!(error.error_message.contains("Microsoft.Compute/virtualMachineScaleSets/write"), "{error:?}");
}

#[tokio::test]
async fn evicted_spot_vms_leave_the_target_and_are_not_bought_again() {
    let azure = pool_of(9).await;
    azure.set("pool").overlay =
        json!({"properties": {"virtualMachineProfile": {"priority": "Spot", "evictionPolicy": "Delete"}}});
    let server = Server::on(&azure).await;
    azure.set("pool").evict(2);
    azure.set("pool").evict(5);
    server.running("pool", 7).await;
    assert_eq!(server.target("pool").await, 7);
    server.increase("pool", 1).await.unwrap();
    server.running("pool", 8).await;
    assert_eq!(azure.set("pool").patches(), [8]);
}

#[tokio::test]
async fn a_capacity_that_reads_far_below_the_running_vms_is_not_built_on() {
    for (capacity, state) in [(0, "Succeeded"), (0, "Updating"), (4, "Succeeded"), (4, "Updating")] {
        let azure = pool_of(8).await;
        let properties = json!({"overprovision": true, "provisioningState": state});
        azure.set("pool").overlay = json!({"sku": {"capacity": capacity}, "properties": properties});
        let server = Server::on(&azure).await;
        assert_eq!(server.target("pool").await, 8);
        server.increase("pool", 1).await.unwrap();
        until("it is sent", async || !azure.set("pool").patches().is_empty()).await;
        let set = azure.set("pool");
        assert_eq!((set.patches()[0], set.truth().victims), (9, vec![]), "{capacity} {state}");
    }
}

#[tokio::test]
async fn the_spare_vms_of_overprovisioning_count_for_neither_the_target_nor_an_increase() {
    let azure = pool_of(2).await;
    {
        let mut set = azure.set("pool");
        (set.overlay, set.stalled) = (json!({"properties": {"overprovision": true}}), true);
        set.model.vms.extend([(90, Provisioning::Creating), (91, Provisioning::Creating)]);
    }
    let server = Server::on(&azure).await;
    assert_eq!(server.target("pool").await, 2);
    server.increase("pool", 1).await.unwrap();
    until("it is sent", async || !azure.set("pool").patches().is_empty()).await;
    assert_eq!((server.target("pool").await, azure.set("pool").patches()), (3, vec![3]));
}

#[tokio::test]
async fn an_increase_waits_for_a_delete_that_may_yet_fail() {
    let azure = pool_of(5).await;
    let server = Server::on(&azure).await;
    let ids = server.running("pool", 5).await;
    azure.set("pool").stalled = true;
    azure.set("pool").endings.push_back(Ending::Failed(("InternalExecutionError", "An internal error.")));
    server.delete("pool", ids[..3].iter().map(|id| real(id))).await.unwrap();
    server.increase("pool", 1).await.unwrap();
    server.refreshed().await;
    server.refreshed().await;
    assert_eq!(azure.set("pool").patches(), [0; 0]);
    azure.set("pool").stalled = false;
    assert_eq!((&server.running("pool", 3).await[..2], azure.set("pool").truth().victims), (&ids[3..], vec![]));
}
