//! What user data does to a template. Its many forms are tested beside their readers.

use aws_smithy_types::base64;
use serde_json::json;

use super::{POOL, check, pool, serve, template_after, text};
use crate::{
    fakes::{
        Backend, GroupSpec,
        aws::{Account, BOTTLEROCKET_IMAGE, EKS_IMAGE, FakeAws, PLAIN_IMAGE, TEMPLATE_TAG},
    },
    support::Server,
};

const NODE_CONFIG: &str = "
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    config: {maxPods: 110}
    flags: ['--node-labels=team=data,tier=gold', '--register-with-taints=batch=true:NoSchedule']
";

fn script(flags: &str) -> String {
    format!("#!/bin/bash\nTOKEN=s3cr3t\n/etc/eks/bootstrap.sh test --kubelet-extra-args \"{flags}\"\n")
}

fn boot(account: &mut Account, group: &str, image: &str, user_data: &str) {
    account.launch_template(group)["imageId"] = json!(image);
    account.launch_template(group)["userData"] = json!(base64::encode(user_data));
}

#[tokio::test]
async fn a_launch_template_and_a_launch_configuration_give_pods_labels_and_taints() {
    let (_aws, server) = serve(&[pool(), GroupSpec::new("old")], |account| {
        boot(account, POOL, EKS_IMAGE, NODE_CONFIG);
        account.group("old").fields = json!({"LaunchConfigurationName": "old"});
        let user_data = base64::encode(NODE_CONFIG);
        let configuration = json!({"InstanceType": "m5.large", "ImageId": EKS_IMAGE, "UserData": user_data});
        account.launch_configurations.insert("old".into(), configuration);
    })
    .await;
    for group in [POOL, "old"] {
        let template = server.template(group).await.unwrap();
        assert_eq!([&template.allocatable["pods"], &template.labels["team"]], ["110", "data"]);
        assert_eq!(template.taints, ["batch=true:NoSchedule"]);
    }
}

#[tokio::test]
async fn each_image_keeps_back_what_its_user_data_says_and_else_what_is_usual() {
    let bottlerocket = "[settings.kubernetes]\nmax-pods = 110\n";
    let merged = "{kubeReserved: {memory: 1Gi}, systemReserved: {cpu: 100m}, evictionHard: {nodefs.available: 20%}}";
    let replaced = script("--kube-reserved=cpu=250m --eviction-hard=memory.available<200Mi");
    let rows = [
        ("amazon", EKS_IMAGE, NODE_CONFIG, "cpu=1930m ephemeral-storage=17Gi memory=7195Mi pods=110"),
        ("bottlerocket", BOTTLEROCKET_IMAGE, bottlerocket, "cpu=1930m ephemeral-storage=17Gi memory=6304Mi pods=110"),
        ("custom", PLAIN_IMAGE, &script(""), "cpu=1930m ephemeral-storage=8Gi memory=7195Mi pods=29"),
        (
            "merged",
            EKS_IMAGE,
            &NODE_CONFIG.replace("{maxPods: 110}", merged),
            "cpu=1830m ephemeral-storage=15Gi memory=6745Mi pods=29",
        ),
        ("replaced", EKS_IMAGE, &replaced, "cpu=1750m ephemeral-storage=20Gi memory=7669Mi pods=29"),
        ("few", EKS_IMAGE, &script("--pods-per-core=4"), "cpu=1930m ephemeral-storage=17Gi memory=7195Mi pods=8"),
        ("many", EKS_IMAGE, &script("--pods-per-core=40"), "cpu=1930m ephemeral-storage=17Gi memory=7195Mi pods=29"),
        ("cpus", EKS_IMAGE, &script("--reserved-cpus=0"), "cpu=1 ephemeral-storage=17Gi memory=7195Mi pods=29"),
    ];
    let (_aws, server) = serve(&rows.map(|row| GroupSpec::new(row.0)), |account| {
        rows.iter().for_each(|(group, image, user_data, _)| boot(account, group, image, user_data));
    })
    .await;
    for (group, _, _, expected) in rows {
        assert_eq!(text(&server.template(group).await.unwrap().allocatable), expected, "{group}");
    }
}

#[tokio::test]
async fn local_disks_hold_ephemeral_storage_if_the_type_has_them_and_user_data_stripes_them() {
    let striped = format!("{NODE_CONFIG}  instance: {{localStorage: {{strategy: RAID0}}}}");
    let rows = [
        ("nodeadm", "g4ad.xlarge", striped.as_str(), "140Gi"),
        ("script", "g4ad.xlarge", "/etc/eks/bootstrap.sh test --local-disks raid0", "140Gi"),
        ("unused", "g4ad.xlarge", NODE_CONFIG, "20Gi"),
        ("diskless", "m5.large", &striped, "20Gi"),
    ];
    let (_aws, server) = serve(&rows.map(|row| GroupSpec::new(row.0)), |account| {
        for (group, instance_type, user_data, _) in rows {
            boot(account, group, EKS_IMAGE, user_data);
            account.launch_template(group)["instanceType"] = json!(instance_type);
        }
    })
    .await;
    for (group, _, _, expected) in rows {
        assert_eq!(server.template(group).await.unwrap().capacity["ephemeral-storage"], expected, "{group}");
    }
}

#[tokio::test]
async fn tags_win_over_user_data() {
    let template = template_after(|account| {
        boot(account, POOL, EKS_IMAGE, NODE_CONFIG);
        (account.group(POOL))
            .template_tag("resources/pods", "50")
            .template_tag("label/team", "web")
            .template_tag("taint/batch", "false:NoSchedule");
    })
    .await;
    assert_eq!(
        [&template.allocatable["pods"], &template.labels["team"], &template.labels["tier"]],
        ["50", "web", "gold"]
    );
    assert_eq!(template.taints, ["batch=false:NoSchedule"]);
}

#[tokio::test]
async fn check_names_the_tags_for_what_is_decided_at_boot_until_they_are_set() {
    let aws = FakeAws::start(&[pool()]).await;
    aws.edit(|account| boot(account, POOL, EKS_IMAGE, &script("--max-pods=$(calculate) --node-labels=team=$TEAM")));
    let report = check(&aws).await;
    assert!(report.contains(&format!("{TEMPLATE_TAG}/resources/pods, {TEMPLATE_TAG}/label/team\n")), "{report}");

    aws.edit(|account| _ = account.group(POOL).template_tag("resources/pods", "50").template_tag("label/team", "a"));
    let report = check(&aws).await;
    assert!(report.contains("0 warnings"), "{report}");
}

#[tokio::test]
async fn no_user_data_reaches_the_log_or_a_report() {
    let rows = [
        ("shell", script("--max-pods=s3cr3t --node-labels=s3cr3t=a/b --register-with-taints=s3cr3t")),
        ("toml", "[settings.kubernetes]\ntoken = s3cr3t".into()),
        ("yaml", format!("{NODE_CONFIG}  s3cr3t: ['s3cr3t")),
    ];
    let aws = FakeAws::start(&rows.each_ref().map(|row| GroupSpec::new(row.0))).await;
    aws.edit(|account| rows.iter().for_each(|(group, user_data)| boot(account, group, EKS_IMAGE, user_data)));
    let env = [aws.env(), vec![("RUST_LOG".into(), "trace".into())]].concat();
    let server = Server::start(&json!({"clouds": [aws.entry()]}), &env).await;
    server.until_logged("its user data is malformed").await;
    let report = check(&aws).await;
    assert_eq!(report.matches("its user data is malformed").count(), rows.len(), "{report}");
    let said = server.log() + &report;
    assert!(!said.contains("s3cr3t") && rows.iter().all(|row| !said.contains(&base64::encode(&row.1))), "{said}");
}

#[tokio::test]
async fn huge_pages_are_offered_and_come_off_memory_however_they_are_asked_for() {
    let rows = [
        ("sysctl", "[settings.kernel.sysctl]\n'vm.nr_hugepages' = '512'", "2Mi"),
        ("boot", "[settings.boot.kernel-parameters]\nhugepagesz = ['1G']\nhugepages = ['1']", "1Gi"),
        ("table", "[settings.kernel.hugepages.static.2Mi]\ncount = '512'", "2Mi"),
        ("tagged", "[settings.kubernetes]", "2Mi"),
    ];
    let (_aws, server) = serve(&rows.map(|row| GroupSpec::new(row.0)), |account| {
        rows.iter().for_each(|(group, settings, _)| boot(account, group, BOTTLEROCKET_IMAGE, settings));
        account.group("tagged").tag(&format!("{TEMPLATE_TAG}/resources/hugepages-2Mi"), "1Gi");
    })
    .await;
    for (group, _, size) in rows {
        let expected = format!("cpu=1930m ephemeral-storage=17Gi hugepages-{size}=1Gi memory=6171Mi pods=29");
        assert_eq!(text(&server.template(group).await.unwrap().allocatable), expected, "{group}");
    }
}
