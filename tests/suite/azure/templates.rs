//! The nodes that scale sets would launch.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tonic::Code;

use super::{config_with, pool_of, serve_with};
use crate::{
    fakes::{
        Backend, GroupSpec,
        azure::{Call, FakeAzure, Fault, TEMPLATE_TAG},
    },
    support::{Server, Template, until},
};

fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

fn declare(azure: &FakeAzure, set: &str, directives: &[(&str, &str)]) {
    azure
        .set(set)
        .tags
        .extend(map(directives).into_iter().map(|(name, value)| (format!("{TEMPLATE_TAG}{name}"), value)));
}

fn mix(sizes: &[&str]) -> Value {
    let sizes: Value = sizes.iter().map(|name| json!({"name": name})).collect();
    json!({"sku": {"name": "Mix"}, "properties": {"skuProfile": {"vmSizes": sizes}}})
}

/// The template of an empty set, with `overlay` merged over its document.
async fn template_of(overlay: Value) -> Template {
    let azure = pool_of(0).await;
    azure.set("pool").overlay = overlay;
    Server::on(&azure).await.template("pool").await.unwrap()
}

#[tokio::test]
async fn an_empty_arm_set_has_the_labels_of_its_nodes() {
    let tags = json!({"team": "ml", "min": "0", "note": "not a label"});
    let mut template =
        template_of(json!({"sku": {"name": "Standard_D2ps_v5"}, "zones": ["3", "2"], "tags": tags})).await;
    template.labels.remove("kubernetes.io/hostname");
    let expected = map(&[
        ("agentpool", "pool"),
        ("beta.kubernetes.io/arch", "arm64"),
        ("beta.kubernetes.io/instance-type", "Standard_D2ps_v5"),
        ("beta.kubernetes.io/os", "linux"),
        ("failure-domain.beta.kubernetes.io/region", "westeurope"),
        ("failure-domain.beta.kubernetes.io/zone", "westeurope-2"),
        ("kubernetes.azure.com/agentpool", "pool"),
        ("kubernetes.azure.com/priority", "regular"),
        ("kubernetes.azure.com/storageprofile", "managed"),
        ("kubernetes.azure.com/storagetier", "Premium_LRS"),
        ("kubernetes.io/arch", "arm64"),
        ("kubernetes.io/os", "linux"),
        ("node.kubernetes.io/instance-type", "Standard_D2ps_v5"),
        ("storageprofile", "managed"),
        ("storagetier", "Premium_LRS"),
        ("team", "ml"),
        ("topology.disk.csi.azure.com/zone", "westeurope-2"),
        ("topology.kubernetes.io/region", "westeurope"),
        ("topology.kubernetes.io/zone", "westeurope-2"),
    ]);
    assert_eq!(template.labels, expected);
    assert_eq!(
        template.capacity,
        map(&[("cpu", "2"), ("memory", "8Gi"), ("pods", "110"), ("ephemeral-storage", "128Gi")])
    );
    assert_eq!(template.allocatable, template.capacity);
}

#[tokio::test]
async fn a_windows_spot_pool_outside_zones_says_so() {
    let disk = json!({"osType": "Windows", "diffDiskSettings": {"option": "Local"}, "diskSizeGB": null});
    let profile = json!({"priority": "Spot", "storageProfile": {"osDisk": disk}});
    let template = template_of(json!({"zones": null, "properties": {"virtualMachineProfile": profile}})).await;
    let keys =
        ["kubernetes.io/os", "storageprofile", "topology.kubernetes.io/zone", "topology.disk.csi.azure.com/zone"];
    assert_eq!(keys.map(|key| &template.labels[key]), ["windows", "ephemeral", "0", ""]);
    assert_eq!(template.labels["kubernetes.azure.com/priority"], "spot");
    assert_eq!(template.taints, ["kubernetes.azure.com/scalesetpriority=spot:NoSchedule"]);
    assert_eq!(template.capacity.get("ephemeral-storage"), None);
}

#[tokio::test]
async fn only_nvidias_gpus_are_called_so() {
    let nvidia = template_of(json!({"sku": {"name": "Standard_NC80adis_H100_v5"}})).await;
    assert_eq!(nvidia.allocatable["nvidia.com/gpu"], "2");
    assert_eq!(nvidia.labels["kubernetes.azure.com/accelerator"], "nvidia");
    let amd = template_of(json!({"sku": {"name": "Standard_NV4as_v4"}})).await;
    assert_eq!(amd.allocatable["amd.com/gpu"], "1");
    assert_eq!((amd.allocatable.get("nvidia.com/gpu"), amd.labels.get("accelerator")), (None, None));
}

#[tokio::test]
async fn a_set_that_is_not_akss_has_no_priority_label() {
    let template = template_of(json!({"tags": {"aks-managed-poolName": null}})).await;
    assert_eq!(template.labels.get("kubernetes.azure.com/priority"), None);
}

#[tokio::test]
async fn an_instance_mix_promises_the_least_of_each_resource() {
    let azure = pool_of(0).await;
    azure.set("pool").overlay = mix(&["Standard_F4s_v2", "Standard_NC80adis_H100_v5", "Standard_E2s_v5"]);
    let server = serve_with(&azure, json!({"aksReservations": "current", "maxPods": 250})).await;
    let template = server.template("pool").await.unwrap();
    assert_eq!(template.labels["node.kubernetes.io/instance-type"], "Standard_E2s_v5");
    assert_eq!(["cpu", "memory"].map(|name| &template.capacity[name]), ["2", "8Gi"]);
    assert_eq!(["cpu", "memory"].map(|name| &template.allocatable[name]), ["1900m", "6044Mi"]);

    azure.set("pool").overlay = mix(&["Standard_NV4as_v4", "Standard_NC80adis_H100_v5"]);
    until("the mix has changed", async || server.template("pool").await.unwrap().capacity["cpu"] == "4").await;
    let capacity = server.template("pool").await.unwrap().capacity;
    assert_eq!((capacity.get("amd.com/gpu"), capacity.get("nvidia.com/gpu")), (None, None));
    assert!(!server.log().contains("architectures"));
}

#[tokio::test]
async fn a_mix_of_architectures_and_a_size_that_is_not_listed_draw_warnings() {
    let azure = pool_of(0).await;
    azure.set("pool").overlay = mix(&["Standard_Z1_v9", "Standard_D2ps_v5", "Standard_D4s_v5"]);
    let server = Server::on(&azure).await;
    assert_eq!(server.template("pool").await.unwrap().capacity["cpu"], "2");
    server.until_logged("mixes Arm and x86 architectures").await;
    server.until_logged("VM size Standard_Z1_v9 is not known").await;
}

/// The real nodes' MiB are from issues 3525 and 1216 of github.com/Azure/AKS.
#[tokio::test]
async fn a_pod_that_fills_a_real_node_fits_its_template() {
    for (size, real) in [("Standard_B2s", 2157), ("Standard_D4s_v5", 12606)] {
        let azure = pool_of(0).await;
        azure.set("pool").vm_size = size.into();
        let template = serve_with(&azure, json!({"aksReservations": "legacy"})).await.template("pool").await.unwrap();
        let offered: u32 = template.allocatable["memory"].trim_end_matches("Mi").parse().unwrap();
        assert!((real..real + 400).contains(&offered), "{size} offers {offered}");
    }
}

#[tokio::test]
async fn reservations_take_the_eviction_margin_off_storage() {
    let azure = pool_of(0).await;
    for (reservations, expected) in [("none", "128Gi"), ("current", "123695058125"), ("legacy", "123695058125")] {
        let server = serve_with(&azure, json!({"aksReservations": reservations})).await;
        assert_eq!(server.template("pool").await.unwrap().allocatable["ephemeral-storage"], expected);
    }
}

#[tokio::test]
async fn an_unknown_pod_limit_reserves_memory_for_the_fewest_pods() {
    let azure = pool_of(0).await;
    let template = serve_with(&azure, json!({"aksReservations": "current"})).await.template("pool").await.unwrap();
    assert_eq!(["memory", "pods"].map(|name| &template.allocatable[name]), ["7442Mi", "110"]);
}

#[tokio::test]
async fn one_failed_list_of_sizes_does_not_stick_to_a_template() {
    let azure = pool_of(0).await;
    azure.set("pool").vm_size = "Standard_NC80adis_H100_v5".into();
    declare(&azure, "pool", &[("resources_cpu", "79"), ("resources_memory", "600Gi")]);
    azure.spoil(Call::ListSkus, 1, Fault::Refuse(503, ("ServiceUnavailable", "Try again.")));
    let server = Server::on(&azure).await;
    server.until_logged("ServiceUnavailable").await;
    let has_gpus = async || server.template("pool").await.unwrap().capacity.contains_key("nvidia.com/gpu");
    until("the template has its GPUs", has_gpus).await;
}

#[tokio::test]
async fn reservations_come_off_what_is_computed_and_not_off_what_is_declared() {
    let azure = FakeAzure::start(&["computed", "declared"].map(GroupSpec::new)).await;
    declare(&azure, "declared", &[("resources_cpu", "1500m"), ("resources_pods", "30")]);
    let server = serve_with(&azure, json!({"aksReservations": "current", "maxPods": 250, "aksLabels": false})).await;
    for (name, expected) in [("computed", ["1900m", "6044Mi", "250"]), ("declared", ["1500m", "7442Mi", "30"])] {
        let template = server.template(name).await.unwrap();
        assert_eq!(["cpu", "memory", "pods"].map(|resource| &template.allocatable[resource]), expected);
        assert_eq!(template.labels.get("agentpool"), None);
    }
}

#[tokio::test]
async fn without_the_right_to_list_sizes_tags_or_overrides_will_do_and_resizing_works() {
    let azure = FakeAzure::start(&["tagged", "overridden", "untagged"].map(GroupSpec::new)).await;
    azure.spoil(Call::ListSkus, usize::MAX, Fault::Refuse(403, ("AuthorizationFailed", "The client may not.")));
    azure.set("tagged").vm_size = "Standard_D2ps_v5".into();
    declare(&azure, "tagged", &[("resources_cpu", "2"), ("resources_memory", "7Gi")]);
    let mut config = config_with(&azure, json!({}));
    config["overrides"] = json!([{"group": "overridden", "resources": {"cpu": "2", "memory": "6Gi"}}]);
    let server = Server::start(&config, &azure.env()).await;

    let template = server.template("overridden").await.unwrap();
    assert_eq!([&template.capacity["memory"], &template.capacity["ephemeral-storage"]], ["6Gi", "128Gi"]);
    let template = server.template("tagged").await.unwrap();
    assert_eq!([&template.capacity["memory"], &template.labels["kubernetes.io/arch"]], ["7Gi", "arm64"]);
    let status = server.template("untagged").await.unwrap_err();
    assert!(status.code() == Code::Unimplemented && status.message().contains("skus/read"), "{status}");
    server.increase("untagged", 1).await.unwrap();
    server.running("untagged", 1).await;
}

#[tokio::test]
async fn a_changed_tag_reaches_the_template_and_the_options() {
    let azure = pool_of(0).await;
    let server = Server::on(&azure).await;
    assert_eq!(server.options("pool").await, None);
    declare(&azure, "pool", &[("label_tier", "gold"), ("autoscaling-options_scaledownutilizationthreshold", "0.25")]);
    until("the label shows", async || server.template("pool").await.unwrap().labels.contains_key("tier")).await;
    assert_eq!(server.options("pool").await.unwrap().scale_down_utilization_threshold, 0.25);
}

#[tokio::test]
async fn cpus_that_the_set_turns_off_are_not_promised() {
    for (size, cpus) in [(json!({}), "4"), (json!({"vCPUsAvailable": 2}), "2"), (json!({"vCPUsPerCore": 1}), "2")] {
        let profile = json!({"virtualMachineProfile": {"hardwareProfile": {"vmSizeProperties": size}}});
        let template = template_of(json!({"sku": {"name": "Standard_D4s_v5"}, "properties": profile})).await;
        assert_eq!(template.capacity["cpu"], cpus, "{size}");
    }
}
