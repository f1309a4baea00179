//! Launches that meet a shortage: provisioning models, queued VMs, bulk mode and quotas.

use serde_json::json;

use crate::{
    fakes::{
        Backend, Fake, GroupSpec, Shortage,
        gce::{FakeGce, Mig, kube_env, template},
    },
    support::{Instance, OUT_OF_RESOURCES, Server, made_up, real, until},
};

/// A server with one empty group, `pool`, for which Google has only `stock` VMs.
async fn short_pool(stock: u32, is_regional: bool, set_up: impl FnOnce(&mut Mig)) -> (FakeGce, Server, String) {
    let gce = FakeGce::start(&[GroupSpec { limit: Some((stock, Shortage::Stockout)), ..GroupSpec::new("pool") }]).await;
    if is_regional {
        gce.mig("pool").make_regional("NONE");
    }
    set_up(&mut gce.mig("pool"));
    let (server, id) = (Server::on(&gce).await, gce.group_id("pool"));
    (gce, server, id)
}

fn assert_short(failed: &[Instance], shortage: Shortage) {
    let (code, words) = FakeGce::words_for(shortage);
    for error in failed.iter().map(|instance| instance.error.as_ref().unwrap()) {
        assert_eq!((error.error_code.as_str(), error.instance_error_class), (code, OUT_OF_RESOURCES));
        assert!(error.error_message.contains(words), "{error:?}");
    }
}

async fn until_emptied(gce: &FakeGce, server: &Server, id: &str) {
    until("Google wants no VMs", async || gce.truth("pool").size == 0).await;
    server.running(id, 0).await;
    assert_eq!(server.target(id).await, 0);
}

#[tokio::test]
async fn a_stockout_holds_only_groups_of_the_same_provisioning_model() {
    let models = ["STANDARD", "SPOT", "FLEX_START", "NEW_NEXT_YEAR", "RESERVATION_BOUND"];
    let name = |model: &str| model.to_lowercase().replace('_', "-");
    for sold_out in models {
        let mut specs = models.map(|model| GroupSpec::new(&name(model))).to_vec();
        specs.push(GroupSpec { limit: Some((0, Shortage::Stockout)), ..GroupSpec::new("pool") });
        let gce = FakeGce::start(&specs).await;
        for (spec, model) in specs.iter().zip(models.into_iter().chain([sold_out])) {
            let mut properties = template("e2-standard-2", 100, &kube_env(""));
            properties["scheduling"] = json!({"provisioningModel": model});
            gce.set_template(&spec.name, properties);
        }
        let server = Server::on(&gce).await;
        server.increase(&gce.group_id("pool"), 1).await.unwrap();
        server.failed(&gce.group_id("pool"), 1).await;
        server.refreshed().await;
        for model in models {
            let is_held = server.group(&gce.group_id(&name(model))).await.max_size == 0;
            assert_eq!(is_held, model == sold_out && model != "RESERVATION_BOUND", "{model} after {sold_out}");
        }
    }
}

#[tokio::test]
async fn a_queued_vm_shows_its_error_and_can_be_taken_off_googles_target() {
    for (is_regional, only_by_url) in [(false, false), (true, false), (false, true), (true, true)] {
        let set_up = |mig: &mut Mig| (mig.queues, mig.deletes_only_by_url) = (true, only_by_url);
        let (gce, server, id) = short_pool(0, is_regional, set_up).await;
        server.increase(&id, 2).await.unwrap();
        let failed = server.failed(&id, 2).await;
        assert_short(&failed, Shortage::Stockout);

        server.clean_up(&id, &failed).await.unwrap();
        until_emptied(&gce, &server, &id).await;
        assert_eq!(gce.calls("resize"), 0);
    }
}

#[tokio::test]
async fn queued_and_running_vms_can_be_deleted_together() {
    let (gce, server, id) = short_pool(1, false, |mig| mig.queues = true).await;
    server.increase(&id, 2).await.unwrap();
    let queued = server.failed(&id, 1).await.remove(0).id;
    let running = gce.truth("pool").machines.remove(0);
    server.delete(&id, [made_up(&queued, "unregistered"), real(&running)]).await.unwrap();
    until_emptied(&gce, &server, &id).await;
}

#[tokio::test]
async fn a_regional_vm_that_has_left_the_queue_is_not_deleted_under_its_old_id() {
    let (gce, server, id) = short_pool(0, true, |mig| mig.queues = true).await;
    server.increase(&id, 1).await.unwrap();
    let queued = server.failed(&id, 1).await.remove(0).id;
    gce.mig("pool").limit = None;
    let running = gce.truth("pool").machines;
    until("the node has its group", async || server.group_for(real(&running[0])).await.is_some()).await;

    server.delete(&id, [made_up(&queued, "unregistered")]).await.unwrap();
    assert_eq!(server.running(&id, 1).await, running);
    assert_eq!((server.target(&id).await, gce.calls("deleteInstances")), (1, 0));
}

#[tokio::test]
async fn a_running_vm_with_the_error_from_its_wait_is_no_failed_launch() {
    let (gce, server, id) = short_pool(0, false, |mig| mig.keeps_old_errors = true).await;
    server.increase(&id, 1).await.unwrap();
    let waiting = server.failed(&id, 1).await.remove(0);
    gce.mig("pool").limit = None;
    server.failed(&id, 0).await;
    assert_eq!(server.instances(&id).await, [Instance { error: None, ..waiting }]);
}

#[tokio::test]
async fn a_bulk_groups_shortage_fails_all_its_vms_and_clearing_them_cancels_the_wait() {
    for (is_regional, queues) in [(false, false), (true, true)] {
        let set_up = |mig: &mut Mig| {
            mig.make_bulk();
            mig.queues = queues;
        };
        let (gce, server, id) = short_pool(2, is_regional, set_up).await;
        server.increase(&id, 3).await.unwrap();
        let failed = server.failed(&id, 3).await;
        assert_short(&failed, Shortage::Stockout);

        server.clean_up(&id, &failed).await.unwrap();
        until_emptied(&gce, &server, &id).await;
    }
}

#[tokio::test]
async fn deleting_part_of_a_waiting_bulk_does_not_cancel_the_rest() {
    let (gce, server, id) = short_pool(0, false, Mig::make_bulk).await;
    server.increase(&id, 2).await.unwrap();
    let failed = server.failed(&id, 2).await;
    server.clean_up(&id, &failed[..1]).await.unwrap();
    server.written(&id).await;
    assert_eq!((gce.truth("pool").size, gce.calls("resize")), (2, 1), "the only resize is the one that grew it");
    server.clean_up(&id, &failed[1..]).await.unwrap();
    until_emptied(&gce, &server, &id).await;
}

#[tokio::test]
async fn a_bulk_group_grows_only_from_zero() {
    for is_regional in [false, true] {
        let (gce, server, id) = short_pool(10, is_regional, Mig::make_bulk).await;
        server.increase(&id, 2).await.unwrap();
        let machines = server.running(&id, 2).await;
        assert_eq!((gce.calls("resize"), gce.calls("createInstances")), (1, 0));
        assert_eq!(server.group(&id).await.max_size, 2);
        let refusal = server.increase(&id, 1).await.unwrap_err();
        assert!(refusal.message().contains("only from zero"), "{refusal:?}");

        server.delete(&id, machines.iter().map(|id| real(id))).await.unwrap();
        until_emptied(&gce, &server, &id).await;
        assert_eq!(server.group(&id).await.max_size, 10);
    }
}

#[tokio::test]
async fn an_increase_refused_whole_for_quota_gets_at_least_half_of_what_fits() {
    for update_type in ["OPPORTUNISTIC", "PROACTIVE"] {
        let gce = FakeGce::start(&[GroupSpec { max: 50, ..GroupSpec::new("pool").size(2) }]).await;
        gce.mig("pool").fields["updatePolicy"] = json!({"type": update_type});
        gce.mig("pool").quota = Some(2 + 14);
        let (server, id) = (Server::on(&gce).await, gce.group_id("pool"));
        server.increase(&id, 40).await.unwrap();
        until("the rest has failed", async || server.instances(&id).await.iter().any(|vm| vm.error.is_some())).await;
        server.written(&id).await;

        let added = gce.truth("pool").size as usize - 2;
        assert!((7..=14).contains(&added), "{update_type}: {added}");
        let failed = server.failed(&id, 40 - added).await;
        assert_short(&failed, Shortage::Quota);
        server.clean_up(&id, &failed).await.unwrap();
        server.running(&id, 2 + added).await;
        assert_eq!(gce.truth("pool").victims, [""; 0]);
    }
}
