//! The node that an empty group promises.

use serde_json::{Value, json};
use tonic::Code;

use super::{POOL, pool, serve, template_after, text};
use crate::{
    fakes::{
        Backend, GroupSpec,
        aws::{BOTTLEROCKET_IMAGE, FakeAws, IMAGE_PARAMETER, NVIDIA_IMAGE, PLAIN_IMAGE, WINDOWS_IMAGE},
    },
    support::{Server, Template, proto, until},
};

const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
const ZONE_ID: &str = "topology.k8s.aws/zone-id";

fn disk(device: &str, gib: i32) -> Value {
    json!([{"deviceName": "/dev/sdf", "ebs": {"volumeSize": 500}}, {"deviceName": device, "ebs": {"volumeSize": gib}}])
}

#[tokio::test]
async fn an_eks_node_offers_less_than_its_type_advertises() {
    let template = template_after(|_| {}).await;
    assert_eq!(text(&template.capacity), "cpu=2 ephemeral-storage=20Gi memory=7869Mi pods=29");
    assert_eq!(text(&template.allocatable), "cpu=1930m ephemeral-storage=17Gi memory=7195Mi pods=29");
}

#[tokio::test]
async fn an_unknown_image_is_given_none_of_ekss_figures() {
    let template = template_after(|account| account.launch_template(POOL)["imageId"] = json!(PLAIN_IMAGE)).await;
    assert_eq!(text(&template.allocatable), "cpu=2 ephemeral-storage=9Gi memory=8Gi pods=110");
}

#[tokio::test]
async fn the_memory_overhead_can_be_set() {
    let aws = FakeAws::start(&["m5.large", "m6g.large"].map(GroupSpec::new)).await;
    aws.edit(|account| *account.launch_template("m6g.large") = json!({"instanceType": "m6g.large"}));
    let mut entry = aws.entry();
    entry["memoryOverhead"] = json!("5%");
    let server = Server::start(&json!({"clouds": [entry]}), &aws.env()).await;
    assert_eq!(server.template("m5.large").await.unwrap().capacity["memory"], "7782Mi");
    assert_eq!(server.template("m6g.large").await.unwrap().capacity["memory"], "7721Mi");
}

#[tokio::test]
async fn ephemeral_storage_comes_from_the_volume_that_the_kubelet_uses() {
    let (_aws, server) = serve(&["root", "bottlerocket", "negative"].map(GroupSpec::new), |account| {
        account.launch_template("root")["blockDeviceMappingSet"] = disk("/dev/xvda", 80);
        account.launch_template("negative")["blockDeviceMappingSet"] = disk("/dev/xvda", -43);
        account.launch_template("bottlerocket")["blockDeviceMappingSet"] = disk("/dev/xvdb", 100);
        account.launch_template("bottlerocket")["imageId"] = json!(BOTTLEROCKET_IMAGE);
    })
    .await;
    for (group, expected) in [("root", "71Gi"), ("bottlerocket", "89Gi"), ("negative", "17Gi")] {
        assert_eq!(server.template(group).await.unwrap().allocatable["ephemeral-storage"], expected, "{group}");
    }
}

#[tokio::test]
async fn the_zone_has_every_label_that_volumes_ask_for() {
    let labels = template_after(|account| {
        account.region = "eu-central-1".into();
        account.add(&GroupSpec { zone: 1, ..pool() }).fields["AvailabilityZoneIds"] = json!(["euc1-az3"]);
    })
    .await
    .labels;
    let keys =
        ["topology.ebs.csi.aws.com/zone", "topology.kubernetes.io/zone", "topology.kubernetes.io/region", ZONE_ID];
    assert_eq!(keys.map(|key| &labels[key]), ["eu-central-1b", "eu-central-1b", "eu-central-1", "euc1-az3"]);
}

#[tokio::test]
async fn the_zone_id_is_looked_up_only_if_the_policy_allows() {
    let allowed = template_after(|account| account.policy.extend(["ec2:DescribeAvailabilityZones".to_owned()])).await;
    assert_eq!(allowed.labels[ZONE_ID], "use1-az1");

    let (aws, server) = serve(&[pool(), GroupSpec::new("other")], |_| {}).await;
    assert_eq!(server.template(POOL).await.unwrap().labels.get(ZONE_ID), None);
    assert_eq!(aws.calls("DescribeAvailabilityZones"), 1);
}

#[tokio::test]
async fn each_kind_of_machine_has_its_own_architecture_and_devices() {
    let rows = [
        ("t2.micro", "amd64", "4", ""),
        ("m6g.large", "arm64", "29", ""),
        ("p5.48xlarge", "amd64", "100", "nvidia.com/gpu=8"),
        ("g6f.large", "amd64", "20", "nvidia.com/gpu=1"),
        ("g4ad.xlarge", "amd64", "8", "amd.com/gpu=1"),
        ("dl1.24xlarge", "amd64", "737", "habana.ai/gaudi=8"),
        ("inf2.24xlarge", "amd64", "737", "aws.amazon.com/neuron=6 aws.amazon.com/neuroncore=12"),
        ("trn1.2xlarge", "amd64", "58", "aws.amazon.com/neuron=1 aws.amazon.com/neuroncore=2"),
        ("trn1.32xlarge", "amd64", "247", "aws.amazon.com/neuron=16 aws.amazon.com/neuroncore=32"),
    ];
    let (_aws, server) = serve(&rows.map(|row| GroupSpec::new(row.0)), |account| {
        rows.iter().for_each(|row| account.launch_template(row.0)["instanceType"] = json!(row.0));
    })
    .await;
    for (name, arch, pods, devices) in rows {
        let Template { labels, mut allocatable, .. } = server.template(name).await.unwrap();
        assert_eq!([&labels[INSTANCE_TYPE], &labels["kubernetes.io/arch"], &allocatable["pods"]], [name, arch, pods]);
        assert!(!labels.contains_key("k8s.amazonaws.com/accelerator"));
        allocatable.retain(|resource, _| resource.contains('/'));
        assert_eq!(text(&allocatable), devices);
    }
}

#[tokio::test]
async fn a_windows_node_has_addresses_to_give_and_cpu_options_count() {
    let template = template_after(|account| {
        account.launch_template(POOL)["imageId"] = json!(WINDOWS_IMAGE);
        account.launch_template(POOL)["cpuOptions"] = json!({"coreCount": 1, "threadsPerCore": 1});
    })
    .await;
    assert_eq!(template.labels["kubernetes.io/os"], "windows");
    assert_eq!([&template.capacity["vpc.amazonaws.com/PrivateIPv4Address"], &template.capacity["cpu"]], ["9", "1"]);
}

#[tokio::test]
async fn tags_win_over_what_was_computed_and_a_bad_one_is_only_skipped() {
    let (_aws, server) = serve(&[pool()], |account| {
        (account.group(POOL))
            .template_tag("label/kubernetes.io/arch", "arm64")
            .template_tag("taint/dedicated", ":NoExecute")
            .template_tag("taint/broken", "true")
            .template_tag("resources/memory", "7Gi")
            .template_tag("autoscaling-options/scaledownutilizationthreshold", "0.25");
    })
    .await;
    let template = server.template(POOL).await.unwrap();
    assert_eq!(template.labels["kubernetes.io/arch"], "arm64");
    assert_eq!(template.taints, ["dedicated=:NoExecute"]);
    assert_eq!([&template.capacity["memory"], &template.allocatable["memory"]], ["7Gi"; 2]);
    assert_eq!(server.options(POOL).await.unwrap().scale_down_utilization_threshold, 0.25);
    server.until_logged("taint/broken").await;
}

#[tokio::test]
async fn a_managed_group_takes_labels_taints_and_resources_from_eks() {
    let template = template_after(|account| {
        (account.group(POOL))
            .template_tag("label/team", "from-tag")
            .template_tag("taint/batch", "from-tag:NoSchedule")
            .template_tag("resources/pods", "50");
        let nodegroup = json!({
            "amiType": "AL2023_x86_64_STANDARD", "capacityType": "SPOT", "diskSize": 40, "labels": {"team": "data"},
            "taints": [
                {"key": "batch", "value": "true", "effect": "NO_SCHEDULE"},
                {"key": "bare", "effect": "NO_EXECUTE"},
            ],
            "tags": {
                "k8s.io/cluster-autoscaler/node-template/resources/pods": "60",
                "k8s.io/cluster-autoscaler/node-template/label/ignored": "true",
            },
        });
        account.manage(POOL, nodegroup);
    })
    .await;
    assert_eq!(template.taints, ["batch=true:NoSchedule", "bare=:NoExecute"]);
    assert_eq!([&template.allocatable["pods"], &template.capacity["ephemeral-storage"]], ["60", "40Gi"]);
    let mut labels = template.labels;
    labels.retain(|key, _| !key.contains("kubernetes.io") && !key.starts_with("topology"));
    assert_eq!(text(&labels), "eks.amazonaws.com/capacityType=SPOT eks.amazonaws.com/nodegroup=pool-ng team=data");
}

#[tokio::test]
async fn a_managed_group_that_eks_will_not_describe_is_built_from_its_tags() {
    let (_aws, server) = serve(&[pool()], |account| {
        account.manage(POOL, json!({"labels": {"team": "data"}}));
        account.policy.remove("eks:DescribeNodegroup");
    })
    .await;
    let labels = server.template(POOL).await.unwrap().labels;
    assert_eq!((labels["eks.amazonaws.com/nodegroup"].as_str(), labels.get("team")), ("pool-ng", None));
    server.until_logged("allow eks:DescribeNodegroup").await;
}

#[tokio::test]
async fn the_instance_type_is_found_wherever_a_group_may_keep_it() {
    let rows = [
        ("configuration", "c5.xlarge"),
        ("default", "m5.large"),
        ("latest", "m5.2xlarge"),
        ("no-overrides", "m5.large"),
        ("overrides", "m5.xlarge"),
        ("requirements", "m5.xlarge"),
        ("template-requirements", "c5.xlarge"),
    ];
    let (_aws, server) = serve(&rows.map(|row| GroupSpec::new(row.0)), |account| {
        account.group("configuration").fields = json!({"LaunchConfigurationName": "old"});
        let configuration = json!({"InstanceType": "c5.xlarge", "ImageId": PLAIN_IMAGE});
        account.launch_configurations.insert("old".into(), configuration);
        for (name, version) in [("default", Value::Null), ("latest", json!("$Latest"))] {
            account.group(name).fields["LaunchTemplate"] = json!({"LaunchTemplateName": name, "Version": version});
            account.launch_templates.get_mut(name).unwrap().push(json!({"instanceType": "m5.2xlarge"}));
        }
        account.group("no-overrides").mix(json!([]));
        account.group("overrides").mix(json!([{"InstanceType": "m5.xlarge"}, {"InstanceType": "m5.large"}]));
        let wanting = |vcpus, allowed| {
            let set = json!({"VCpuCount": {"Min": vcpus}, "MemoryMiB": {"Min": 0}, "AllowedInstanceTypes": [allowed]});
            json!({"InstanceRequirements": set})
        };
        account.group("requirements").mix(json!([wanting(0, "p5.*"), wanting(3, "m5.*")]));
        let template = account.launch_template("template-requirements");
        template["instanceType"] = Value::Null;
        template["instanceRequirements"] = json!({"vCpuCount": {"min": 4}, "memoryMiB": {"min": 4096}});
    })
    .await;
    for (group, expected) in rows {
        assert_eq!(server.template(group).await.unwrap().labels[INSTANCE_TYPE], expected, "{group}");
    }
    server.until_logged("may launch m5.large, which differs").await;
}

#[tokio::test]
async fn an_overrides_own_launch_template_is_the_one_that_counts() {
    let template = template_after(|account| {
        account.launch_templates.insert("own".into(), vec![json!({"imageId": WINDOWS_IMAGE})]);
        let own = json!({"InstanceType": "m5a.large", "LaunchTemplateSpecification": {"LaunchTemplateName": "own"}});
        account.group(POOL).mix(json!([own, {"InstanceType": "unheard.large"}]));
    })
    .await;
    assert_eq!([&template.labels[INSTANCE_TYPE], &template.labels["kubernetes.io/os"]], ["m5a.large", "windows"]);
}

#[tokio::test]
async fn an_image_parameter_is_resolved_if_allowed_and_else_judged_by_its_path() {
    for (allowed, storage) in [(true, Some("17Gi")), (false, None)] {
        let template = template_after(|account| {
            account.launch_template(POOL)["imageId"] = json!(IMAGE_PARAMETER);
            account.policy.extend(allowed.then(|| "ssm:GetParameters".to_owned()));
        })
        .await;
        assert_eq!(template.allocatable["cpu"], "1930m");
        assert_eq!(template.allocatable.get("ephemeral-storage").map(String::as_str), storage);
    }
}

#[tokio::test]
async fn a_type_that_cannot_be_resolved_fails_only_its_own_template() {
    let (_aws, server) = serve(&[pool(), GroupSpec::new("broken")], |account| {
        account.launch_template("broken")["instanceType"] = json!("unheard.large");
    })
    .await;
    let refusal = server.template("broken").await.unwrap_err();
    assert!(refusal.code() == Code::Unimplemented && refusal.message().contains("unheard.large"), "{refusal}");
    server.rpc().refresh(proto::RefreshRequest {}).await.unwrap();
    assert_eq!(server.group_ids().await, ["broken", POOL]);
    assert_eq!(server.template(POOL).await.unwrap().capacity["cpu"], "2");
}

#[tokio::test]
async fn without_ec2_groups_still_scale_and_templates_come_from_tags() {
    let (aws, server) = serve(&[pool()], |account| account.policy.retain(|action| !action.starts_with("ec2:"))).await;
    let refusal = server.template(POOL).await.unwrap_err();
    assert!(refusal.message().contains("allow ec2:DescribeLaunchTemplateVersions"), "{refusal}");
    server.increase(POOL, 1).await.unwrap();
    server.running(POOL, 1).await;

    aws.edit(|account| {
        account.group(POOL).template_tag("resources/cpu", "1900m").template_tag("resources/memory", "7Gi");
    });
    until("the template is built", async || server.template(POOL).await.is_ok()).await;
    assert_eq!(text(&server.template(POOL).await.unwrap().allocatable), "cpu=1900m memory=7Gi pods=110");
}

#[tokio::test]
async fn a_rebuilt_template_asks_ec2_nothing_that_cannot_have_changed() {
    let (aws, server) = serve(&[pool()], |_| {}).await;
    aws.edit(|account| {
        account.group(POOL).template_tag("label/new", "yes");
    });
    until("the label shows", async || server.template(POOL).await.unwrap().labels.contains_key("new")).await;
    let calls = ["DescribeLaunchTemplateVersions", "DescribeImages", "DescribeInstanceTypes"];
    assert_eq!(calls.map(|call| aws.calls(call)), [1; 3]);
}

#[tokio::test]
async fn each_fabric_adapter_of_the_launch_template_is_offered() {
    let interfaces = json!(["efa", "efa-only", "interface"].map(|kind| json!({"interfaceType": kind})));
    let template = template_after(|account| account.launch_template(POOL)["networkInterfaceSet"] = interfaces).await;
    assert_eq!(template.allocatable["vpc.amazonaws.com/efa"], "2");
}

#[tokio::test]
async fn only_ekss_images_are_taken_to_label_their_nvidia_gpus() {
    for (image, label) in [(NVIDIA_IMAGE, Some("true")), (PLAIN_IMAGE, None)] {
        let settings = json!({"instanceType": "g6f.large", "imageId": image});
        let template = template_after(|account| *account.launch_template(POOL) = settings).await;
        assert_eq!(template.labels.get("nvidia.com/gpu.present").map(String::as_str), label);
    }
}
