//! Finding scale sets and their VMs, within Azure's limits.

use serde_json::json;

use super::{assert_check_fails, check, config_with, pool_of, serve_with};
use crate::{
    fakes::{
        Backend, GroupSpec,
        azure::{Call, FakeAzure, Fault, Provisioning, SUBSCRIPTION, Write},
    },
    support::{Creating, OTHER, Running, Server, real, until},
};

#[tokio::test]
async fn an_id_is_spelled_as_its_node_spells_it() {
    let azure = pool_of(8).await;
    let server = Server::on(&azure).await;
    assert_eq!(
        server.running("pool", 8).await[7],
        format!(
            "azure:///subscriptions/{SUBSCRIPTION}/resourceGroups/mc_shop_eu\
             /providers/Microsoft.Compute/virtualMachineScaleSets/pool/virtualMachines/7"
        )
    );
}

#[tokio::test]
async fn a_node_that_lowers_the_groups_name_inside_the_sets_teaches_its_spelling() {
    let azure = FakeAzure::start(&[GroupSpec::new("MC_Shop_EU-pool").size(1)]).await;
    let server = serve_with(&azure, json!({"nodes": ["0:3:mc_shop_eu-POOL"]})).await;
    let listed = server.running("mc_shop_eu-POOL", 1).await.remove(0);
    let on_node = listed.replace("MC_Shop_EU", "mc_shop_eu");
    assert_ne!(listed, on_node);
    assert_eq!(server.joins(real(&on_node)).await.as_deref(), Some("mc_shop_eu-POOL"));
    assert_eq!(server.running("mc_shop_eu-POOL", 1).await, [on_node.as_str()]);
    server.delete("mc_shop_eu-POOL", [real(&on_node)]).await.unwrap();
    server.running("mc_shop_eu-POOL", 0).await;
}

#[tokio::test]
async fn a_flexible_set_owns_only_its_listed_vms_and_deletes_them_by_name() {
    let azure = pool_of(2).await;
    azure.set("pool").flexible = true;
    azure.arm().page_size = 2;
    let server = Server::on(&azure).await;
    server.increase("pool", 1).await.unwrap();
    let ids = server.running("pool", 3).await;

    let vms = format!(
        "azure:///subscriptions/{SUBSCRIPTION}/resourceGroups/mc_shop_eu/providers/Microsoft.Compute/virtualMachines"
    );
    assert_eq!(ids[2], format!("{vms}/pool_00000002"));
    assert_eq!(server.group_for(real(&format!("{vms}/control-plane"))).await, None);
    server.delete("pool", [real(&ids[2])]).await.unwrap();
    assert_eq!(server.running("pool", 2).await, ids[..2]);
    assert_eq!(azure.set("pool").writes[1], Write::Delete { names: vec!["pool_00000002".into()], force: false });
}

#[tokio::test]
async fn a_vm_whose_last_operation_failed_is_a_failed_launch_only_if_it_is_off() {
    let azure = pool_of(3).await;
    let cause = ("NetworkingInternalOperationError", "An unexpected error occurred.");
    let failed = |power| Provisioning::Failed { cause, power };
    azure.set("pool").model.vms.extend([(0, failed(Some("running"))), (1, failed(Some("deallocated")))]);
    let server = Server::on(&azure).await;
    azure.set("pool").model.vms.insert(2, failed(None));
    server.refreshed().await;

    let instances = server.instances("pool").await;
    let shown = instances.iter().map(|it| (it.state, it.error.as_ref().map(|error| error.instance_error_class)));
    assert_eq!(shown.collect::<Vec<_>>(), [(Running, None), (Creating, Some(OTHER)), (Running, None)]);
}

#[tokio::test]
async fn discovery_follows_the_tags_across_pages() {
    let names = ["a", "b", "c", "d", "e"];
    let azure = FakeAzure::start(&names.map(|name| GroupSpec::new(name).size(3))).await;
    azure.arm().page_size = 2;
    let tag = |set, name: &str, value: &str| drop(azure.set(set).tags.insert(name.into(), value.into()));
    for set in ["a", "c", "e"] {
        tag(set, "cluster", "prod");
    }
    tag("c", "max", "many");
    let server = serve_with(&azure, json!({"nodes": [], "autoDiscovery": ["label:cluster=prod,min=1,max=5"]})).await;
    assert_eq!(server.group_ids().await, ["a", "c", "e"]);
    server.running("e", 3).await;
    let pinned = server.group("c").await;
    assert!((pinned.min_size, pinned.max_size) == (3, 3) && pinned.debug.contains("max=\"many\""), "{pinned:?}");
    assert_eq!(server.group_for(real(&server.running("c", 3).await[0])).await.unwrap(), "c");

    tag("c", "max", "7");
    tag("a", "cluster", "test");
    azure.arm().sets.remove("e");
    until("only c is left", async || server.group_ids().await == ["c"]).await;
    let group = server.group("c").await;
    assert_eq!((group.min_size, group.max_size), (1, 7));
}

#[tokio::test]
async fn a_failed_list_or_a_missing_capacity_is_not_taken_for_an_empty_set() {
    let azure = pool_of(3).await;
    let server = Server::on(&azure).await;
    azure.spoil(Call::ListScaleSetVMs, usize::MAX, Fault::Refuse(500, ("InternalOperationError", "Try later.")));
    azure.set("pool").model.revision += 1;
    server.until_logged("InternalOperationError").await;
    azure.set("pool").overlay = json!({"sku": {"capacity": null}});
    server.until_logged("no usable sku.capacity").await;
    assert_eq!((server.target("pool").await, server.instances("pool").await.len()), (3, 3));
}

#[tokio::test]
async fn two_hundred_idle_sets_cost_only_the_list_of_sets() {
    let specs: Vec<_> = (0..200).map(|n| GroupSpec::new(&format!("pool-{n}")).size(2)).collect();
    let azure = FakeAzure::start(&specs).await;
    let server = Server::on(&azure).await;
    until("every set is a group", async || server.groups().await.len() == 200).await;
    server.refreshed().await;
    server.refreshed().await;
    assert_eq!([Call::ListScaleSetVMs, Call::GetScaleSet, Call::ListSkus].map(|call| azure.count(call)), [200, 0, 1]);
    assert_eq!(azure.arm().throttle.exceeded, [""; 0]);
}

#[tokio::test]
async fn watching_a_set_grow_spares_its_own_bucket() {
    let azure = pool_of(0).await;
    let server = Server::start(&json!({"refreshInterval": "1m", "clouds": [azure.entry()]}), &azure.env()).await;
    server.increase("pool", 2).await.unwrap();
    server.running("pool", 2).await;
    assert_eq!(azure.count(Call::GetScaleSet), 2, "one before the write, and one after");
}

#[tokio::test]
async fn check_says_how_to_mend_what_it_finds() {
    let azure = FakeAzure::start(&["pool", "bare"].map(GroupSpec::new)).await;
    azure.set("pool").overlay = json!({"properties": {"overprovision": true}});
    azure.set("bare").flexible = true;
    azure.set("bare").overlay =
        json!({"sku": null, "properties": {"orchestrationMode": "Flexible", "virtualMachineProfile": null}});
    let keys = json!({"nodes": ["0:1:pool", "0:1:bare", "0:1:typo"], "autoDiscovery": ["label:cluster=prod"]});
    let (passed, report) = check(&config_with(&azure, keys), &azure.env()).await;
    assert!(!passed);
    for advice in ["overprovision=false", "no VM profile", "no scale set typo", "all of the tags cluster=prod"] {
        assert!(report.contains(advice), "expected {advice:?} in:\n{report}");
    }

    azure.spoil(Call::ListScaleSetVMs, 1, Fault::Refuse(403, ("AuthorizationFailed", "The client may not.")));
    let right = "Microsoft.Compute/virtualMachineScaleSets/virtualMachines/read";
    assert_check_fails(&config_with(&azure, json!({})), &azure.env(), right).await;
}
