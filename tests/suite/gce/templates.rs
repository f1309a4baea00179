//! Template nodes. The counts that come out to the byte are those that the built-in provider's rules give, without
//! its safety margin on boot disks.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tonic::Code;

use super::pool;
use crate::{
    fakes::{
        Backend, GroupSpec,
        gce::{kube_env, template},
    },
    support::{Server, Template, until},
};

/// The node of an empty group whose instance template has these properties.
async fn node_of(properties: Value) -> Template {
    let (gce, id) = pool(0).await;
    gce.set_template("pool", properties);
    Server::on(&gce).await.template(&id).await.unwrap()
}

/// CPU in thousandths, then memory and storage in bytes.
pub fn figures(resources: &BTreeMap<String, String>) -> [u64; 3] {
    [("cpu", 1000), ("memory", 1), ("ephemeral-storage", 1)].map(|(name, scale)| {
        let text = &resources[name];
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let number = number.parse::<u64>().unwrap() * scale;
        match ["", "Ki", "Mi", "Gi"].iter().position(|binary| *binary == suffix) {
            Some(power) => number << (10 * power),
            None => number / 1000,
        }
    })
}

fn with_local_ssds(mut properties: Value, count: usize) -> Value {
    let ssd = json!({"type": "SCRATCH", "initializeParams": {"diskType": "local-ssd"}});
    properties["disks"].as_array_mut().unwrap().extend(vec![ssd; count]);
    properties
}

#[tokio::test]
async fn a_gke_node_comes_out_to_the_byte() {
    let variables = "kube_reserved=cpu=1060m,memory=1019Mi,ephemeral-storage=41Gi;node_labels=k=v,k2=v2;arch=amd64;\
                     os=linux;os_distribution=cos;evictionHard=memory.available=100Mi,nodefs.available=10%,\
                     nodefs.inodesFree=5%,pid.available=10%";
    let mut node = node_of(template("e2-medium", 100, &kube_env(variables))).await;
    assert_eq!(figures(&node.capacity), [2000, 4_128_067_552, 101_241_505_972]);
    assert_eq!(figures(&node.allocatable), [940, 2_954_711_008, 47_093_940_591]);
    assert_eq!(node.allocatable["pods"], "110");
    node.labels.remove("kubernetes.io/hostname").unwrap();
    let labels = json!({
        "k": "v", "k2": "v2", "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "e2-medium", "topology.kubernetes.io/region": "us-central1",
        "topology.kubernetes.io/zone": "us-central1-a", "topology.gke.io/zone": "us-central1-a",
    });
    assert_eq!(json!(node.labels), labels);
}

#[tokio::test]
async fn a_kops_node_comes_out_to_the_byte() {
    let text = "AUTOSCALER_ENV_VARS: os_distribution=ubuntu;arch=amd64;os=linux";
    let node = node_of(template("e2-standard-4", 128, text)).await;
    assert_eq!(figures(&node.capacity), [4000, 16_793_288_573, 133_018_100_684]);
    assert_eq!(node.allocatable, node.capacity);
}

#[tokio::test]
async fn an_arm_node_comes_out_to_the_byte() {
    let variables = "arch=arm64;kube_reserved=cpu=90m,memory=3Gi,ephemeral-storage=10Gi;\
                     evictionHard=memory.available=500Mi,nodefs.available=15%";
    let node = node_of(template("t2a-standard-8", 50, &kube_env(variables))).await;
    assert_eq!(figures(&node.capacity), [8000, 33_680_826_405, 48_393_812_443]);
    assert_eq!(figures(&node.allocatable), [7910, 29_935_312_933, 30_397_322_337]);
    assert_eq!(node.labels["kubernetes.io/arch"], "arm64");
}

#[tokio::test]
async fn a_node_with_gpus_and_local_ssds_comes_out_to_the_byte() {
    let variables = "ephemeral_storage_local_ssd_count=2;kube_reserved=cpu=100m,memory=2Gi,ephemeral-storage=50Gi";
    let mut properties = with_local_ssds(template("custom-8-30720", 100, &kube_env(variables)), 4);
    properties["guestAccelerators"] = json!([{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 2}]);
    let node = node_of(properties).await;
    assert_eq!(figures(&node.capacity), [8000, 31_568_680_715, 791_251_738_624]);
    assert_eq!(figures(&node.allocatable), [7900, 29_316_339_467, 658_439_473_562]);
    assert_eq!([&node.capacity["nvidia.com/gpu"], &node.allocatable["nvidia.com/gpu"]], ["2", "2"]);
}

#[tokio::test]
async fn a_kube_up_node_comes_out_to_the_byte() {
    let node =
        node_of(template("n1-standard-1", 20, "KUBELET_TEST_ARGS: --v=2 --kube-reserved=cpu=60m,memory=960Mi")).await;
    assert_eq!(figures(&node.capacity), [1000, 3_864_296_162, 16_685_196_325]);
    assert_eq!(figures(&node.allocatable), [940, 2_752_805_602, 15_016_676_693]);
}

#[tokio::test]
async fn empty_or_absent_taints_are_no_taints_and_nothing_to_log() {
    for variables in ["node_labels=a=b;node_taints=", "node_labels=a=b"] {
        let (gce, id) = pool(0).await;
        gce.set_template("pool", template("e2-medium", 100, &kube_env(variables)));
        let server = Server::on(&gce).await;
        let node = server.template(&id).await.unwrap();
        assert_eq!((node.labels["a"].as_str(), node.taints.len()), ("b", 0));
        assert!(!server.log().contains("kube-env") && !server.log().contains("ERROR"), "{}", server.log());
    }
}

#[tokio::test]
async fn an_unknown_distribution_is_taken_for_cos() {
    let node = node_of(template("e2-standard-4", 100, &kube_env("os_distribution=debian"))).await;
    assert_eq!(figures(&node.capacity)[1], 16_797_482_877);
}

#[tokio::test]
async fn a_template_without_metadata_still_offers_its_boot_disk() {
    let mut properties = template("e2-medium", 100, "");
    properties.as_object_mut().unwrap().remove("metadata");
    assert_eq!(figures(&node_of(properties).await.allocatable)[2], 101_241_505_972);
}

#[tokio::test]
async fn a_blocked_boot_disk_offers_no_storage() {
    let node =
        node_of(with_local_ssds(template("e2-medium", 100, &kube_env("BLOCK_EPH_STORAGE_BOOT_DISK=true")), 1)).await;
    assert!(!node.capacity.contains_key("ephemeral-storage"));
}

#[tokio::test]
async fn a_custom_machine_type_is_read_from_its_name() {
    // Windows reserves no memory, so the capacity is the number in the name.
    for (machine_type, memory) in [("e2-custom-medium-4096", "4Gi"), ("n2-custom-2-32768-ext", "32Gi")] {
        let node = node_of(template(machine_type, 100, &kube_env("os=windows"))).await;
        assert_eq!(
            [&node.capacity["cpu"], &node.capacity["memory"], &node.labels["kubernetes.io/os"]],
            ["2", memory, "windows"]
        );
    }
}

#[tokio::test]
async fn accelerators_that_come_with_the_machine_type_are_counted() {
    for (machine_type, gpus, tpus) in [
        ("g2-standard-4", Some("1"), None),
        ("g2-custom-8-40960", Some("1"), None),
        ("g2-custom-48-196608", Some("4"), None),
        ("ct5lp-hightpu-4t", None, Some("4")),
    ] {
        let node = node_of(template(machine_type, 100, "")).await;
        let counts = ["nvidia.com/gpu", "google.com/tpu"].map(|name| node.allocatable.get(name).map(String::as_str));
        assert_eq!(counts, [gpus, tpus], "{machine_type}");
    }
}

#[tokio::test]
async fn the_machine_types_architecture_beats_kube_envs() {
    for (machine_type, variables, arch) in [
        ("t2a-standard-8", "os_distribution=ubuntu;arch=amd64", "arm64"),
        ("t2a-standard-8", "", "arm64"),
        ("n4a-custom-2-4096", "", "arm64"),
        ("e2-medium", "arch=arm64", "amd64"),
    ] {
        let node = node_of(template(machine_type, 100, &kube_env(variables))).await;
        assert_eq!(node.labels["kubernetes.io/arch"], arch, "{machine_type} with {variables}");
    }
}

#[tokio::test]
async fn local_ssds_have_their_true_sizes_whether_or_not_the_template_lists_them() {
    for (machine_type, listed, used, gib) in [
        ("c3-standard-8-lssd", 0, 2, 736),
        ("c3-standard-8-lssd", 2, 2, 736),
        ("c3-standard-8-lssd", 2, 4, 736),
        ("z3-highmem-16-highlssd", 2, 2, 5986),
        ("z3-highmem-192-highlssd-metal", 0, 12, 71949),
        ("c4-standard-288-lssd-metal", 0, 6, 17962),
        ("e2-medium", 0, 1, 94),
    ] {
        let text = kube_env(&format!("ephemeral_storage_local_ssd_count={used}"));
        let node = node_of(with_local_ssds(template(machine_type, 100, &text), listed)).await;
        assert_eq!(figures(&node.capacity)[2] >> 30, gib, "{machine_type} with {listed} listed and {used} used");
    }
}

#[tokio::test]
async fn taints_that_share_a_key_all_stay() {
    let text = kube_env("node_taints=team=red:NoSchedule,team=red:PreferNoSchedule");
    let node = node_of(template("e2-medium", 100, &text)).await;
    assert_eq!(node.taints, ["team=red:NoSchedule", "team=red:PreferNoSchedule"]);
}

/// The capacities, in KiB, are those that GKE nodes have published: two releases of COS, a small disk, and Ubuntu.
#[tokio::test]
async fn a_boot_disk_offers_no_less_than_a_real_nodes() {
    for (distribution, gib, real) in
        [("cos", 100, 98_831_908), ("cos", 100, 98_868_448), ("cos", 30, 26_588_420), ("ubuntu", 100, 101_430_960)]
    {
        let node = node_of(template("e2-medium", gib, &kube_env(&format!("os_distribution={distribution}")))).await;
        let offered = figures(&node.capacity)[2] >> 10;
        assert!((real..real + real / 500).contains(&offered), "{gib} GiB of {distribution} offer {offered}");
    }
}

/// The capacities, in KiB, are those of GKE 1.25 nodes in github.com/2i2c-org/infrastructure/issues/2121.
#[tokio::test]
async fn a_pod_that_fills_a_real_node_fits_its_template() {
    for (machine_type, real) in
        [("n2-highmem-4", 32_880_872), ("n2-highmem-16", 131_919_220), ("n2-highmem-64", 528_365_196)]
    {
        let offered = figures(&node_of(template(machine_type, 100, "")).await.capacity)[1] >> 10;
        assert!((real..real + real / 1000).contains(&offered), "{machine_type} offers {offered}");
    }
}

#[tokio::test]
async fn a_template_is_fetched_from_the_project_and_region_in_its_link_and_again_when_the_link_changes() {
    let (gce, id) = pool(0).await;
    let server = Server::on(&gce).await;
    assert_eq!(server.template(&id).await.unwrap().capacity["cpu"], "2");
    let regional = "projects/1234/regions/europe-west1/instanceTemplates/pool";
    gce.world().templates.insert(regional.into(), template("e2-standard-4", 100, ""));
    gce.mig("pool").template = regional.into();
    until("the new template is served", async || server.template(&id).await.unwrap().capacity["cpu"] == "4").await;
    assert_eq!(gce.calls("instanceTemplates"), 2);
}

#[tokio::test]
async fn options_come_from_kube_env_and_a_malformed_label_costs_only_itself() {
    let (gce, id) = pool(0).await;
    let variables = "node_labels=oops,a=b;autoscaling_options=scaledownutilizationthreshold=0.25";
    gce.set_template("pool", template("e2-medium", 100, &kube_env(variables)));
    let server = Server::on(&gce).await;
    assert_eq!(server.options(&id).await.unwrap().scale_down_utilization_threshold, 0.25);
    assert_eq!(server.template(&id).await.unwrap().labels["a"], "b");
    server.until_logged("entry 1 of node_labels is skipped").await;
}

#[tokio::test]
async fn a_bad_template_fails_alone_and_its_group_still_scales() {
    let bad = [
        ("taints", template("e2-medium", 100, &kube_env("node_taints=oops")), "node_taints"),
        ("type", template("z9-imaginary-1", 100, ""), "z9-imaginary-1"),
        ("value", json!({"machineType": "e2-medium", "metadata": {"items": [{"key": "kube-env"}]}}), "no value"),
    ];
    let (gce, good) = pool(0).await;
    for (name, properties, _) in &bad {
        gce.world().add(&GroupSpec::new(name));
        gce.set_template(name, properties.clone());
    }
    let server = Server::on(&gce).await;
    for (name, _, cause) in bad {
        let status = server.template(&gce.group_id(name)).await.unwrap_err();
        assert!(status.code() == Code::Unimplemented && status.message().contains(cause), "{status:?}");
    }
    server.template(&good).await.unwrap();
    server.increase(&gce.group_id("taints"), 1).await.unwrap();
    server.running(&gce.group_id("taints"), 1).await;
}

#[tokio::test]
async fn cores_and_threads_that_are_turned_off_are_not_promised() {
    for (machine_type, features, cpus) in [
        ("n1-standard-4", json!({"threadsPerCore": 1}), "2"),
        ("n1-standard-4", json!({"threadsPerCore": 2}), "4"),
        ("n1-standard-4", json!({"visibleCoreCount": 1}), "2"),
        ("n1-standard-4", json!({"visibleCoreCount": 1, "threadsPerCore": 1}), "1"),
        ("t2a-standard-4", json!({"threadsPerCore": 1}), "4"),
    ] {
        let mut properties = template(machine_type, 100, "");
        properties["advancedMachineFeatures"] = features.clone();
        assert_eq!(node_of(properties).await.capacity["cpu"], cpus, "{machine_type} {features}");
    }
}

#[tokio::test]
async fn attached_gpus_add_to_the_tables_price_or_leave_the_group_without_one() {
    let (gce, _) = pool(0).await;
    let mut properties = template("n1-standard-4", 100, "");
    properties["guestAccelerators"] = json!([{"acceleratorType": "nvidia-tesla-v100", "acceleratorCount": 4}]);
    gce.set_template("pool", properties);
    let table = json!({"n1-standard-4": {"onDemand": 0.5}});
    for (prices, hourly) in
        [(json!({"machineTypes": table, "perGpu": 2}), Some(8.5)), (json!({"machineTypes": table}), None)]
    {
        let server = Server::start(&json!({"clouds": [gce.entry()], "prices": prices}), &gce.env()).await;
        assert_eq!(server.metric("outrigger_group_price_hourly", &[]).await, hourly);
    }
}
