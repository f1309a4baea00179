//! What we ship and what we serve, judged by a real API server.

use prost::Message;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    fakes::GroupSpec,
    several_clouds::Clouds,
    support::{ControlPlane, Server, assert_loads, output_of, program, repository_file},
};

/// The envelope in which the API server takes protobuf.
#[derive(Message)]
struct Envelope(#[prost(message, tag = "1")] Option<TypeMeta>, #[prost(bytes, tag = "2")] Vec<u8>);

#[derive(Message)]
struct TypeMeta(#[prost(string, tag = "1")] String, #[prost(string, tag = "2")] String);

#[tokio::test]
#[ignore = "needs etcd and kube-apiserver"]
async fn every_clouds_template_is_a_valid_node_as_the_bytes_that_we_serve() {
    let (labels, taints) = (vec![("example.com/team".into(), "ml".into())], vec!["dedicated=ml:NoSchedule".into()]);
    let clouds = Clouds::start(GroupSpec { labels, taints, ..GroupSpec::new("pool") }).await;
    let (server, demo) = (clouds.serve().await, Server::spawn(None, &["--demo"], &[]).await.ready().await);
    let cluster = ControlPlane::start().await;

    for (server, id) in clouds.ids().map(|id| (&server, id)).into_iter().chain([(&demo, "gpu".into())]) {
        let template = server.template(&id).await.unwrap();
        let envelope = Envelope(Some(TypeMeta("v1".into(), "Node".into())), template.bytes);
        let request = cluster.request(Method::POST, "/api/v1/nodes?dryRun=All");
        let request = request.header("Content-Type", "application/vnd.kubernetes.protobuf");
        let node = ControlPlane::send(request.body([b"k8s\0", &envelope.encode_to_vec()[..]].concat())).await.unwrap();
        assert_eq!(node["metadata"]["labels"], json!(template.labels), "{id}");
        assert_eq!(node["status"]["allocatable"].as_object().unwrap().len(), template.allocatable.len(), "{id}");
        assert_eq!(node["status"]["capacity"]["cpu"], template.capacity["cpu"], "{id}");
        assert_eq!(node["spec"]["taints"].as_array().map_or(0, Vec::len), template.taints.len(), "{id}");
    }
}

/// Stand-ins with no schema, since the operators that own these kinds are not installed.
async fn define_custom_kinds(cluster: &ControlPlane) {
    for (group, kind) in
        [("cert-manager.io", "Certificate"), ("cert-manager.io", "Issuer"), ("monitoring.coreos.com", "PodMonitor")]
    {
        let plural = kind.to_lowercase() + "s";
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        });
        cluster.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition).await.unwrap();
    }
    cluster.kubectl(&["wait", "--for=condition=Established", "crd", "--all"], "").await.unwrap();
}

/// Applies the manifests, then tries their pod under restricted Pod Security and their configuration on the binary.
async fn assert_deployable(cluster: &ControlPlane, manifests: &str) {
    let apply = [
        "apply",
        "--namespace=kube-system",
        "--validate=strict",
        "--warnings-as-errors",
        "--dry-run=server",
        "-f",
        "-",
    ];
    cluster.kubectl(&apply, manifests).await.unwrap();

    let objects: Vec<Value> = serde_saphyr::from_multiple(manifests).unwrap();
    let pod = objects.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"].clone();
    assert_restricted(cluster, pod).await;
    assert_loads(objects.iter().find_map(|object| object["data"]["outrigger.yaml"].as_str()).unwrap()).await;
}

async fn assert_restricted(cluster: &ControlPlane, mut pod: Value) {
    const PODS: &str = "/api/v1/namespaces/kube-system/pods?dryRun=All&fieldValidation=Strict";
    pod["metadata"]["name"] = json!("trial");
    cluster.create(PODS, &pod).await.unwrap();
    pod["spec"]["hostPID"] = json!(true);
    assert!(
        cluster.create(PODS, &pod).await.unwrap_err().contains("PodSecurity"),
        "the standard is not being enforced"
    );
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl and helm"]
async fn the_manifests_and_the_chart_are_accepted_under_restricted_pod_security() {
    let cluster = ControlPlane::start().await;
    define_custom_kinds(&cluster).await;
    let label = ["label", "namespace", "kube-system", "pod-security.kubernetes.io/enforce=restricted"];
    cluster.kubectl(&label, "").await.unwrap();

    let sidecar = cluster.kubectl(&["kustomize", &repository_file("deploy/sidecar/manifests")], "").await.unwrap();
    let monitor = std::fs::read_to_string(repository_file("deploy/monitoring/podmonitor.yaml")).unwrap();
    assert_deployable(&cluster, &format!("{sidecar}---\n{monitor}")).await;

    let chart = repository_file("deploy/chart");
    let helm = async |command: &[&str], values: Value| {
        output_of(
            program("helm").args(command).args([&chart, "--namespace=kube-system", "-f", "-"]),
            &values.to_string(),
        )
        .await
    };
    let config = json!({"clouds": [{"provider": "aws", "nodes": ["0:10:workers"]}]});
    let everything = json!({
        "config": config, "podMonitor": {"enabled": true}, "tls": {"issuerRef": {"name": "ours", "kind": "ClusterIssuer"}},
        "env": [{"name": "AWS_REGION", "value": "us-east-1"}], "podLabels": {"azure.workload.identity/use": "true"},
        "serviceAccount": {"annotations": {"a": "b"}}, "nodeSelector": {"a": "b"}, "tolerations": [{"operator": "Exists"}],
        "extraVolumes": [{"name": "cloud", "secret": {"secretName": "cloud"}}],
        "extraVolumeMounts": [{"name": "cloud", "mountPath": "/etc/cloud"}],
    });
    for values in [json!({"config": config}), everything] {
        helm(&["lint", "--strict"], values.clone()).await.unwrap();
        assert_deployable(&cluster, &helm(&["template", "outrigger"], values).await.unwrap()).await;
    }
    assert!(helm(&["template", "outrigger"], json!({})).await.unwrap_err().contains("config.clouds"));
}

/// The autoscaler's chart is not ours to ship, so this puts its values together as that chart does.
#[tokio::test]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
async fn the_sidecar_in_the_autoscaler_charts_values_is_accepted_too() {
    let cluster = ControlPlane::start().await;
    let label = ["label", "namespace", "kube-system", "pod-security.kubernetes.io/enforce=restricted"];
    cluster.kubectl(&label, "").await.unwrap();
    let values: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(repository_file("deploy/sidecar/values.yaml")).unwrap())
            .unwrap();
    let autoscaler = json!({
        "name": "autoscaler", "image": "autoscaler",
        "securityContext": values["containerSecurityContext"], "volumeMounts": values["extraVolumeMounts"],
    });
    let spec = json!({
        "securityContext": values["securityContext"], "initContainers": values["initContainers"],
        "containers": [autoscaler], "volumes": values["extraVolumes"],
    });
    assert_restricted(&cluster, json!({"spec": spec})).await;
    assert_loads(values["extraObjects"][0]["data"]["outrigger.yaml"].as_str().unwrap()).await;
}
