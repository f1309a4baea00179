//! The wire: both generations, health, limits, and requests that make no sense.

use proptest::{
    prelude::*,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};
use prost::Message;
use tonic::{Code, Request, Status, client::Grpc};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
use tonic_prost::ProstCodec;

use crate::support::{Server, k8s, proto, real};

const TUNED: &str = "
clouds: [{provider: sim, groups: [{name: plain, max: 9, size: 2}, {name: tuned, max: 9}]}]
overrides: [{group: tuned, options: {scaleDownUnneededTime: 90s, scaleDownUtilizationThreshold: 0.25}}]
prices: {perCpu: 1, perGiB: 1}
";

/// Calls a method with messages that share nothing with the server's own.
async fn call<In, Out>(server: &Server, method: &str, request: In) -> Result<Out, Status>
where
    In: Message + 'static,
    Out: Message + Default + 'static,
{
    let mut grpc = Grpc::new(server.0.clone());
    grpc.ready().await.unwrap();
    let path = format!("/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/{method}").parse().unwrap();
    grpc.unary(Request::new(request), path, ProstCodec::default()).await.map(tonic::Response::into_inner)
}

/// Both kinds of duration keep their number in field 1: nanoseconds in the old one, seconds in the new.
#[derive(Clone, Copy, PartialEq, Message)]
struct Span(#[prost(int64, tag = "1")] i64);

/// The options as an autoscaler sees them, by field number.
#[derive(Clone, PartialEq, Message)]
struct Options {
    #[prost(double, tag = "1")]
    utilization: f64,
    #[prost(double, tag = "2")]
    gpu_utilization: f64,
    #[prost(message, tag = "3")]
    old_unneeded: Option<Span>,
    #[prost(message, tag = "4")]
    old_unready: Option<Span>,
    #[prost(message, tag = "5")]
    old_provision: Option<Span>,
    #[prost(message, tag = "8")]
    new_unneeded: Option<Span>,
    #[prost(message, tag = "9")]
    new_unready: Option<Span>,
    #[prost(message, tag = "10")]
    new_provision: Option<Span>,
}

#[derive(Clone, Message)]
struct OptionsRequest(#[prost(string, tag = "1")] String, #[prost(message, tag = "2")] Option<Options>);

#[derive(Clone, Message)]
struct OptionsResponse(#[prost(message, tag = "1")] Option<Options>);

#[tokio::test]
async fn options_start_from_either_generations_defaults_and_answer_in_both() {
    const SECOND: i64 = 1_000_000_000;
    let server = Server::from_yaml(TUNED).await;
    let base = Options { utilization: 0.5, gpu_utilization: 0.7, ..Options::default() };
    let old =
        Options { old_unneeded: Some(Span(600 * SECOND)), old_unready: Some(Span(1200 * SECOND)), ..base.clone() };
    let new = Options { new_unneeded: Some(Span(600)), new_unready: Some(Span(1200)), ..base.clone() };
    let expected = Options {
        utilization: 0.25,
        old_unneeded: Some(Span(90 * SECOND)),
        old_unready: Some(Span(1200 * SECOND)),
        old_provision: Some(Span(0)),
        new_unneeded: Some(Span(90)),
        new_unready: Some(Span(1200)),
        new_provision: Some(Span(0)),
        ..base
    };
    let ask = async |id: &str, defaults| {
        call(&server, "NodeGroupGetOptions", OptionsRequest(id.into(), defaults)).await.map(|OptionsResponse(it)| it)
    };
    for defaults in [old, new] {
        assert_eq!(ask("tuned", Some(defaults.clone())).await.unwrap(), Some(expected.clone()));
        assert_eq!(ask("plain", Some(defaults)).await.unwrap(), None);
    }
    assert_eq!(ask("tuned", None).await.unwrap_err().code(), Code::InvalidArgument);
}

#[tokio::test]
async fn options_are_warned_of_once_and_can_be_kept_back() {
    let server = Server::from_yaml(&format!("{TUNED}refreshInterval: 100ms")).await;
    server.refreshed().await;
    assert_eq!(server.log().matches("sendGroupOptions: false").count(), 1);
    let quiet = Server::from_yaml(&format!("{TUNED}sendGroupOptions: false")).await;
    assert!(quiet.options("tuned").await.is_none() && !quiet.log().contains("sendGroupOptions"));
}

#[tokio::test]
async fn calls_are_unavailable_until_the_first_read_and_health_says_so() {
    let health = async |server: &Server| {
        let reply = HealthClient::new(server.0.clone()).check(HealthCheckRequest::default()).await;
        (
            reply.unwrap().into_inner().status(),
            server.admin_get("/readyz").await.0,
            server.admin_get("/healthz").await.0,
        )
    };
    let never = Server::spawn(Some("clouds: [{provider: sim, apiLatency: 1h, groups: []}]"), &[], &[]).await;
    assert_eq!(health(&never).await, (ServingStatus::NotServing, 503, 200));
    assert_eq!(never.increase("a", 1).await.unwrap_err().code(), Code::Unavailable);

    let server = Server::from_yaml(TUNED).await;
    server.rpc().cleanup(proto::CleanupRequest {}).await.unwrap();
    server.increase("plain", 1).await.unwrap();
    server.running("plain", 3).await;
    assert_eq!(health(&server).await, (ServingStatus::Serving, 200, 200));
}

#[tokio::test]
async fn a_template_is_ready_and_a_group_without_one_says_why() {
    let server =
        Server::from_yaml("clouds: [{provider: sim, groups: [{name: A_b, max: 1}, {name: b, max: 1, cpu: 0}]}]").await;
    let node = k8s::Node::decode(server.template("A_b").await.unwrap().bytes.as_slice()).unwrap();
    assert_eq!(node.metadata.unwrap().name(), "template-a-b");
    assert!(node.status.unwrap().conditions.iter().any(|it| (it.r#type(), it.status()) == ("Ready", "True")));
    let status = server.template("b").await.unwrap_err();
    assert!(status.code() == Code::Unimplemented && status.message().contains("cpu"), "{status}");
    assert_eq!(server.group_ids().await, ["A_b", "b"]);
}

#[tokio::test]
async fn the_gpu_label_is_the_first_clouds_unless_it_is_set() {
    for (setting, label) in [("", "sim.outrigger/accelerator"), ("gpuLabel: example.com/gpu", "example.com/gpu")] {
        let server = Server::from_yaml(&format!("{TUNED}{setting}")).await;
        assert_eq!(server.rpc().gpu_label(proto::GpuLabelRequest {}).await.unwrap().into_inner().label, label);
        let types =
            server.rpc().get_available_gpu_types(proto::GetAvailableGpuTypesRequest {}).await.unwrap().into_inner();
        assert!(types.gpu_types.keys().eq(["sim-gpu"]));
    }
}

#[tokio::test]
async fn a_message_over_the_limit_is_refused_by_name() {
    let server = Server::from_yaml(TUNED).await;
    let heavy =
        |mebibytes: usize| proto::ExternalGrpcNode { name: "n".repeat(mebibytes << 20), ..real("sim://sim/plain-1") };
    assert_eq!(server.group_for(heavy(31)).await.as_deref(), Some("plain"));
    let status = server.delete("plain", [heavy(32)]).await.unwrap_err();
    assert!(status.code() == Code::OutOfRange && status.message().contains("limit"), "{status}");
    assert_eq!(server.target("plain").await, 2);
}

#[tokio::test]
async fn arbitrary_request_fields_cause_no_panic_and_no_overflow() {
    let server = Server::from_yaml(TUNED).await;
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() });
    let id = || "plain|tuned|\\PC{0,9}";
    let text = || "(outrigger://|sim://sim/|template-node-for-)?(plain|tuned|\\PC{0,3})[-/0-9a]{0,4}";
    let number = || prop_oneof![any::<i64>(), -3..4_i64, Just(i64::MIN), Just(i64::MAX)];
    let amount = "[0-9]{0,19}(m|Gi|Ei|e[0-9]{1,3})?|\\PC{0,5}";
    let fields = (id(), text(), text(), "|unregistered|create-error", number(), number(), any::<i32>(), amount);
    for _ in 0..300 {
        let (id, provider_id, name, reason, a, b, nanos, amount) = fields.new_tree(&mut runner).unwrap().current();
        let annotations =
            [("k8s.io/cluster-autoscaler/fake-node-reason".into(), reason)].into_iter().take(a as usize % 2);
        let node =
            proto::ExternalGrpcNode { provider_id, name, annotations: annotations.collect(), ..Default::default() };
        let delta = a.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        let [start_timestamp, end_timestamp] = [a, b].map(|seconds| Some(prost_types::Timestamp { seconds, nanos }));
        let defaults = proto::NodeGroupAutoscalingOptions {
            scale_down_unready_duration: Some(prost_types::Duration { seconds: a, nanos }),
            max_node_provision_time: Some(k8s::Duration { duration: Some(b) }),
            ..Default::default()
        };
        let overhead = [("cpu".into(), k8s::Quantity { string: Some(amount.clone()) })].into();
        let pod = k8s::Pod { spec: Some(k8s::PodSpec { overhead, ..Default::default() }), metadata: None };
        let pod_bytes = if b % 2 == 0 { pod.encode_to_vec() } else { amount.into_bytes() };

        server.group_for(node.clone()).await;
        let options = proto::NodeGroupAutoscalingOptionsRequest { id: id.clone(), defaults: Some(defaults) };
        let pod = proto::PricingPodPriceRequest { pod_bytes, start_timestamp, end_timestamp, ..Default::default() };
        let priced = proto::PricingNodePriceRequest {
            node: Some(node.clone()),
            start_timestamp,
            end_timestamp,
            ..Default::default()
        };
        let prices = [
            server.rpc().pricing_pod_price(pod).await.map(|reply| reply.into_inner().price),
            server.rpc().pricing_node_price(priced).await.map(|reply| reply.into_inner().price),
        ];
        assert!(prices.iter().flatten().all(|price| price.is_finite() && *price >= 0.0), "{prices:?}");
        let results = [
            server.increase(&id, delta).await,
            server.decrease(&id, delta).await,
            server.delete(&id, [node]).await,
            server.rpc().node_group_get_options(options).await.map(drop),
        ];
        for status in results.into_iter().filter_map(Result::err).chain(prices.into_iter().filter_map(Result::err)) {
            assert!(
                matches!(status.code(), Code::InvalidArgument | Code::NotFound | Code::FailedPrecondition),
                "{status}"
            );
        }
        assert!((0..=9).contains(&server.target("plain").await));
    }
    assert!(!server.log().contains("panic"));
}
