//! The two pricing calls.

use prost::Message;
use tonic::{Code, Status};

use crate::support::{Server, k8s, proto, real, run};

const CLOUDS: &str = "
clouds:
  - provider: sim
    name: eu
    groups:
      - {name: listed-1, max: 1, size: 1, machineType: m2}
      - {name: listed-1-spot, max: 1, machineType: m2, spot: true}
      - {name: unlisted, max: 1, cpu: 4, memory: 16Gi}
      - {name: gpu, max: 1, gpus: 2}
";

const PRICES: &str = "
prices:
  machineTypes: {m2: {onDemand: 0.5, spot: 0.125}}
  perCpu: 0.25
  perGiB: '0.0625'
";

async fn priced() -> Server {
    Server::from_yaml(&format!("{CLOUDS}{PRICES}")).await
}

pub fn template_of(group: &str) -> proto::ExternalGrpcNode {
    proto::ExternalGrpcNode { name: format!("template-node-for-{group}-8674665223082153551"), ..Default::default() }
}

fn period<T>(moment: fn(i64) -> T) -> [Option<T>; 2] {
    [1000, 1000 + 2 * 3600].map(|seconds| Some(moment(seconds)))
}

/// The price of two hours, which must not depend on the generation that asks.
pub async fn node_price(server: &Server, node: proto::ExternalGrpcNode) -> Result<f64, Status> {
    let [start_time, end_time] = period(|seconds| k8s::Time { seconds: Some(seconds), nanos: None });
    let [start_timestamp, end_timestamp] = period(|seconds| prost_types::Timestamp { seconds, nanos: 0 });
    let base = proto::PricingNodePriceRequest { node: Some(node), ..Default::default() };
    let ask = async |request| server.rpc().pricing_node_price(request).await.map(|reply| reply.into_inner().price);
    let old = ask(proto::PricingNodePriceRequest { start_time, end_time, ..base.clone() }).await?;
    assert_eq!(ask(proto::PricingNodePriceRequest { start_timestamp, end_timestamp, ..base }).await?, old);
    Ok(old)
}

pub async fn pod_price(server: &Server, spec: k8s::PodSpec) -> Result<f64, Status> {
    let [start_time, end_time] = period(|seconds| k8s::Time { seconds: Some(seconds), nanos: None });
    let [start_timestamp, end_timestamp] = period(|seconds| prost_types::Timestamp { seconds, nanos: 0 });
    let pod = k8s::Pod { metadata: None, spec: Some(spec) };
    let (pod_bytes, pod) = (pod.encode_to_vec(), Some(pod));
    let ask = async |request| server.rpc().pricing_pod_price(request).await.map(|reply| reply.into_inner().price);
    let old = ask(proto::PricingPodPriceRequest { pod, start_time, end_time, ..Default::default() }).await?;
    let new =
        ask(proto::PricingPodPriceRequest { pod_bytes, start_timestamp, end_timestamp, ..Default::default() }).await?;
    assert_eq!(new, old);
    Ok(old)
}

pub fn container(resource: &str, amount: &str) -> k8s::Container {
    let requests = [(resource.into(), k8s::Quantity { string: Some(amount.into()) })].into();
    k8s::Container {
        resources: Some(k8s::ResourceRequirements { requests, ..Default::default() }),
        ..Default::default()
    }
}

#[tokio::test]
async fn a_node_costs_its_types_price_or_else_its_resources() {
    let server = priced().await;
    let [labels, unlisted] = ["m2", "m1"].map(|name| [("node.kubernetes.io/instance-type".into(), name.into())].into());
    for (node, price) in [
        (proto::ExternalGrpcNode { labels: unlisted, ..template_of("eu/listed-1") }, 2.0),
        (template_of("eu/listed-1"), 1.0),
        (template_of("eu/listed-1-spot"), 0.25),
        (template_of("eu/unlisted"), 4.0),
        (real("sim://eu/listed-1-1"), 1.0),
        (proto::ExternalGrpcNode { labels, ..real("elsewhere") }, 1.0),
    ] {
        assert_eq!(node_price(&server, node.clone()).await.unwrap(), price, "{node:?}");
    }
}

#[tokio::test]
async fn a_pod_costs_the_most_that_it_needs_at_one_time() {
    let server = priced().await;
    let sidecar = k8s::Container { restart_policy: Some("Always".into()), ..container("cpu", "1") };
    let spec = |init| k8s::PodSpec {
        init_containers: vec![sidecar.clone(), container("cpu", init)],
        containers: vec![container("cpu", "500m"), container("cpu", "1500m"), container("memory", "4Gi")],
        ..Default::default()
    };
    assert_eq!(pod_price(&server, spec("1")).await.unwrap(), 2.0);
    assert_eq!(pod_price(&server, spec("6")).await.unwrap(), 4.0);
    let whole = k8s::PodSpec { resources: container("cpu", "7").resources, ..spec("1") };
    assert_eq!(pod_price(&server, whole).await.unwrap(), 4.0);
}

#[tokio::test]
async fn what_lacks_a_rate_is_estimated_and_a_node_of_no_group_has_no_price() {
    let server = priced().await;
    let gpu_pod = k8s::PodSpec { containers: vec![container("nvidia.com/gpu", "1")], ..Default::default() };
    let (node, pod) = (node_price(&server, template_of("eu/gpu")).await, pod_price(&server, gpu_pod).await);
    assert!(node.as_ref().unwrap() > pod.as_ref().unwrap() && *pod.as_ref().unwrap() > 0.0, "{node:?} {pod:?}");
    server.until_logged("perGpu").await;
    let status = node_price(&server, real("elsewhere")).await.unwrap_err();
    assert!(status.code() == Code::NotFound && status.message().contains("machineTypes"), "{status}");
}

#[tokio::test]
async fn without_prices_both_calls_go_by_size_and_the_log_says_so_once() {
    let server = Server::from_yaml(CLOUDS).await;
    let one_cpu = k8s::PodSpec { containers: vec![container("cpu", "1")], ..Default::default() };
    assert_eq!(pod_price(&server, one_cpu).await.unwrap(), 2.0 * 0.032);
    for _ in 0..2 {
        assert_eq!(node_price(&server, template_of("eu/gpu")).await.unwrap(), 2.112);
    }
    server.reconfigure(&format!("{CLOUDS}{PRICES}")).await;
    server.until_logged("changed prices").await;
    assert_eq!(server.log().matches("the configuration has no prices").count(), 1);
}

#[tokio::test]
async fn an_overrides_price_wins_over_the_table_which_wins_over_the_rates() {
    let overrides = "  currency: eur\noverrides: [{group: '*-spot', price: 0.75}]";
    let server = Server::from_yaml(&format!("{CLOUDS}{PRICES}{overrides}")).await;
    for (group, origin, hourly) in
        [("eu/listed-1-spot", "override", 0.75), ("eu/listed-1", "table", 0.5), ("eu/unlisted", "rates", 2.0)]
    {
        let labels = format!(r#"cloud="eu",group="{group}",currency="EUR",origin="{origin}""#);
        assert_eq!(server.metric("outrigger_group_price_hourly", &[&labels]).await, Some(hourly));
        assert_eq!(node_price(&server, template_of(group)).await.unwrap(), 2.0 * hourly);
    }
    assert_eq!(server.metric("outrigger_group_price_hourly", &["eu/gpu"]).await, None);
    assert_eq!(server.metric("outrigger_group_cost_hourly", &[r#"currency="EUR""#]).await, Some(0.5));
}

#[tokio::test]
async fn a_bad_setting_is_refused_with_what_would_be_right() {
    for (prices, says) in [
        ("{live: perhaps}", "perhaps"),
        ("{refreshInterval: 10ms}", "a duration from 1s to 24h"),
        ("{currency: dollars}", "code of three letters"),
        ("{perCpu: 0}", "above zero"),
        ("{machineTypes: {m2: {spot: NaN}}}", "above zero"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{CLOUDS}prices: {prices}")).unwrap();
        let ran = run(&["check", "--offline", "--config", file.path().to_str().unwrap()]).await;
        assert!(!ran.ok && format!("{}{}", ran.stdout, ran.stderr).contains(says), "{ran:?}");
    }
}
