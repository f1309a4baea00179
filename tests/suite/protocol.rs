//! The wire: both generations, health, limits, and requests that make no sense.

use proptest::{
    prelude::*,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};
use prost::Message;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tonic::{Code, Request, Status, client::Grpc};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
use tonic_prost::ProstCodec;

use crate::support::{Server, k8s, made_up, proto, real, until};

pub const TUNED: &str = "
clouds: [{provider: sim, groups: [{name: plain, max: 9, size: 2}, {name: tuned, max: 9}]}]
overrides: [{group: tuned, options: {scaleDownUnneededTime: 90s, scaleDownUtilizationThreshold: 0.25}}]
prices: {perCpu: 1, perGiB: 1}
";

/// Calls a method with messages that share nothing with the server's own.
pub async fn call<In, Out>(server: &Server, method: &str, request: In) -> Result<Out, Status>
where
    In: Message + 'static,
    Out: Message + Default + 'static,
{
    let mut grpc = Grpc::new(server.0.clone());
    grpc.ready().await.unwrap();
    let path = format!("/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/{method}").parse().unwrap();
    grpc.unary(Request::new(request), path, ProstCodec::default()).await.map(tonic::Response::into_inner)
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

#[track_caller]
fn assert_beyond<T: std::fmt::Debug>(limit: &str, result: Result<T, Status>) {
    let status = result.unwrap_err();
    assert!(status.code() == Code::OutOfRange && status.message().contains(limit), "{status}");
}

#[tokio::test]
async fn an_id_over_the_limit_is_refused_by_every_call_that_takes_one() {
    let server = Server::from_yaml(TUNED).await;
    let (long, limit) = ("\u{1}".repeat(4097), "limit of 4096 bytes");
    for method in ["NodeGroupTargetSize", "NodeGroupNodes", "NodeGroupTemplateNodeInfo", "NodeGroupGetOptions"] {
        assert_beyond(limit, call::<_, ()>(&server, method, long.clone()).await);
    }
    assert_beyond(limit, server.increase(&long, 1).await);
    assert_beyond(limit, server.decrease(&long, -1).await);
    assert_beyond(limit, server.delete(&long, [real("a")]).await);
    assert_beyond(limit, server.delete("plain", [real(&long)]).await);
    for node in [real(&long), proto::ExternalGrpcNode { name: long.clone(), ..real("a") }] {
        let request = proto::PricingNodePriceRequest { node: Some(node), ..Default::default() };
        assert_beyond(limit, server.rpc().pricing_node_price(request).await);
    }
    let health = HealthClient::new(server.0.clone()).check(HealthCheckRequest { service: long }).await;
    assert_beyond("4096 bytes", health);
    assert_eq!(server.increase(&"a".repeat(4096), 1).await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
async fn no_node_is_too_odd_to_be_asked_about() {
    let server = Server::from_yaml(TUNED).await;
    assert_eq!(server.group_for(real(&"a".repeat(1 << 20))).await, None);
    let many = || (0..20_000).map(|n| (n.to_string(), String::new())).collect();
    let crowded = proto::ExternalGrpcNode { labels: many(), annotations: many(), ..real("sim://sim/plain-1") };
    assert_eq!(server.group_for(crowded).await.as_deref(), Some("plain"));
}

#[tokio::test]
async fn a_delete_may_name_as_many_nodes_as_a_group_holds_and_no_more() {
    let server = Server::from_yaml(TUNED).await;
    let nodes = |count| vec![real("sim://sim/plain-1"); count];
    assert_beyond("limit of 100000 nodes", server.delete("plain", nodes(100_001)).await);
    assert_eq!(server.target("plain").await, 2);
    server.delete("plain", nodes(100_000)).await.unwrap();
    assert_eq!(server.target("plain").await, 1);
}

#[tokio::test]
async fn a_made_up_node_is_known_among_other_annotations() {
    let server = Server::from_yaml("clouds: [{provider: sim, groups: [{name: a, min: 1, max: 1}]}]").await;
    let mut node = made_up("sim://sim/a-1", "unregistered");
    node.annotations.extend(["a", "z"].map(|key| (key.to_owned(), "other".to_owned())));
    // A real node could not take the group below its min.
    server.delete("a", [node]).await.unwrap();
}

#[tokio::test]
async fn a_pod_with_too_many_parts_is_refused_in_either_generation() {
    let server = Server::from_yaml(TUNED).await;
    let amounts = |count| (0..count).map(|n: u32| (n.to_string(), k8s::Quantity::default())).collect();
    let containers = |count| vec![k8s::Container::default(); count];
    let asking = |resources| vec![k8s::Container { resources: Some(resources), ..Default::default() }];
    let (none, too_many) = (k8s::PodSpec::default, "limit of 10000 containers and resources");
    for (spec, limit) in [
        (k8s::PodSpec { containers: containers(5001), init_containers: containers(5000), ..none() }, too_many),
        (k8s::PodSpec { overhead: amounts(10_001), ..none() }, too_many),
        (
            k8s::PodSpec {
                containers: asking(k8s::ResourceRequirements { limits: amounts(5000), requests: amounts(5000) }),
                ..none()
            },
            too_many,
        ),
        (k8s::PodSpec { overhead: [("a".repeat(4097), k8s::Quantity::default())].into(), ..none() }, "4096 bytes"),
    ] {
        let pod = k8s::Pod { metadata: None, spec: Some(spec) };
        let new = proto::PricingPodPriceRequest { pod_bytes: pod.encode_to_vec(), ..Default::default() };
        let old = proto::PricingPodPriceRequest { pod: Some(pod), ..Default::default() };
        for request in [old, new] {
            assert_beyond(limit, server.rpc().pricing_pod_price(request).await);
        }
    }
}

#[tokio::test]
async fn a_second_message_in_one_call_is_refused() {
    let server = Server::from_yaml(TUNED).await;
    let mut grpc = Grpc::new(server.0.clone());
    grpc.ready().await.unwrap();
    let twice = Request::new(futures::stream::iter(["plain", "plain"].map(String::from)));
    let path = "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/NodeGroupNodes".parse().unwrap();
    let status = grpc.client_streaming(twice, path, ProstCodec::<_, ()>::default()).await.unwrap_err();
    assert!(status.code() == Code::InvalidArgument && status.message().contains("one whole"), "{status}");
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
        let options =
            proto::NodeGroupAutoscalingOptionsRequest { id: id.clone(), defaults: Some(defaults.encode_to_vec()) };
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
        // What no longer fits under the max stays in the target, as failed, until it is deleted.
        let target = server.target("plain").await;
        let failed = server.instances("plain").await.iter().filter(|instance| instance.error.is_some()).count();
        assert!((0..=9 + failed as i32).contains(&target), "{target} with {failed} failed");
    }
    assert!(!server.log().contains("panic"));
}

#[tokio::test]
async fn a_list_of_failed_launches_stays_within_what_the_client_takes() {
    let server = Server::from_yaml("clouds: [{provider: sim, groups: [{name: a, max: 50000, stock: 1}, {name: b, max: 100000, stock: 1, zone: z}]}]").await;
    for (group, delta, all_fit) in [("a", 50_000, true), ("b", 100_000, false)] {
        server.increase(group, delta).await.unwrap();
        let count =
            async || server.metric("outrigger_group_launch_failures_total", &[&format!("group=\"{group}\"")]).await;
        until("the launches have failed", async || count().await == Some(f64::from(delta - 1))).await;
        // This client has gRPC's default limit, as the autoscaler's does.
        let listed = server.instances(group).await;
        assert_eq!((listed.len() == delta as usize, listed[0].id.starts_with("sim://")), (all_fit, true));
        assert!(listed[1].error.as_ref().unwrap().error_message.ends_with("machines"));
        assert!(listed[1..].iter().all(|instance| instance.error.as_ref().unwrap().error_code == "OutOfStock"));
    }
}

#[tokio::test]
async fn a_ping_is_answered_even_if_no_call_follows() {
    const SETTINGS: u8 = 4;
    const PING: u8 = 6;
    const ANSWER: u8 = 1;
    let frame = |kind, flags, body: &[u8]| [&[0, 0, body.len() as u8, kind, flags, 0, 0, 0, 0], body].concat();
    let server = Server::from_yaml(TUNED).await;
    let mut stream = TcpStream::connect(&server.address).await.unwrap();
    stream.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await.unwrap();

    for (kind, body) in [(SETTINGS, &b""[..]), (PING, b"first..."), (PING, b"second..")] {
        stream.write_all(&frame(kind, 0, body)).await.unwrap();
        let (answer, mut heard) = (frame(kind, ANSWER, body), Vec::new());
        while !heard.ends_with(&answer) {
            heard.push(stream.read_u8().await.unwrap());
        }
        // The server's own ping, after a long silence, would push out an answer that was stuck.
        assert!(!heard.windows(2).any(|pair| pair == [PING, 0]) || kind == SETTINGS, "{heard:?}");
    }
}
