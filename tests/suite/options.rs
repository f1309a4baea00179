//! A group's own options, as each generation of autoscalers is told them.

use prost::Message;
use serde_json::{Value, json};
use tonic::Code;

use crate::{
    protocol::{TUNED, call},
    support::{Server, real},
};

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
    #[prost(bool, tag = "6")]
    zero_or_max: bool,
    /// No release has these yet.
    #[prost(message, tag = "11")]
    later_duration: Option<Span>,
    #[prost(string, tag = "12")]
    later_text: String,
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

/// As autoscalers from 1.35 send them.
fn usual() -> Options {
    let [new_unneeded, new_unready, new_provision] = [600, 1200, 900].map(|seconds| Some(Span(seconds)));
    Options { utilization: 0.5, gpu_utilization: 0.5, new_unneeded, new_unready, new_provision, ..Options::default() }
}

/// The group `a` has these options, and one machine that is not new.
async fn serve(options: Value) -> Server {
    let cloud = json!({"provider": "sim", "bootTime": "0s", "groups": [{"name": "a", "max": 9, "size": 1}]});
    let config =
        json!({"clouds": [cloud], "overrides": [{"group": "a", "options": options}], "refreshInterval": "100ms"});
    let server = Server::start(&config, &[]).await;
    server.joins(real("sim://sim/a-1")).await.unwrap();
    server
}

async fn ask(server: &Server, defaults: Options) -> Option<Options> {
    let OptionsResponse(it) =
        call(server, "NodeGroupGetOptions", OptionsRequest("a".into(), Some(defaults))).await.unwrap();
    it
}

#[tokio::test]
async fn options_that_equal_the_defaults_are_not_sent() {
    let server = serve(json!({"scaleDownUnneededTime": "10m", "zeroOrMaxNodeScaling": false})).await;
    assert_eq!(ask(&server, usual()).await, None);
    let sent = ask(&server, Options { new_unneeded: Some(Span(60)), ..usual() }).await;
    assert_eq!(sent.unwrap().new_unneeded, Some(Span(600)));
}

#[tokio::test]
async fn fields_that_we_do_not_know_come_back_as_they_were() {
    let server = serve(json!({"scaleDownUnneededTime": "30m"})).await;
    let sent =
        ask(&server, Options { later_duration: Some(Span(7)), later_text: "x".into(), ..usual() }).await.unwrap();
    assert_eq!((sent.later_duration, sent.later_text.as_str()), (Some(Span(7)), "x"));
}

#[tokio::test]
async fn while_a_node_is_new_an_autoscaler_that_would_lose_its_startup_time_gets_only_what_it_cannot_do_without() {
    for (options, is_sent, min) in [
        (json!({"scaleDownUnneededTime": "1m"}), false, 0),
        (json!({"scaleDownUnneededTime": "30m"}), false, 2),
        (json!({"scaleDownUtilizationThreshold": 0.1}), false, 2),
        (json!({"maxNodeProvisionTime": "5m"}), false, 0),
        (json!({"maxNodeProvisionTime": "1h", "scaleDownUnneededTime": "30m"}), true, 0),
        (json!({"zeroOrMaxNodeScaling": true}), true, 0),
    ] {
        let server = serve(options.clone()).await;
        assert!(ask(&server, usual()).await.is_some() && server.group("a").await.min_size == 0, "{options}");
        server.increase("a", 1).await.unwrap();
        server.running("a", 2).await;
        for (defaults, is_sent, min) in [
            (usual(), is_sent, min),
            (Options { later_text: "x".into(), ..usual() }, is_sent, min),
            (Options { later_duration: Some(Span(900)), ..usual() }, true, 0),
            (Options { old_unneeded: Some(Span(600_000_000_000)), ..usual() }, true, 0),
        ] {
            let told = (ask(&server, defaults.clone()).await.is_some(), server.group("a").await.min_size);
            assert_eq!(told, (is_sent, min), "{options} {defaults:?}");
        }
    }
}

#[tokio::test]
async fn an_option_that_is_always_sent_is_warned_of_once_and_all_can_be_kept_back() {
    let server = serve(json!({"zeroOrMaxNodeScaling": true})).await;
    server.refreshed().await;
    assert_eq!(server.log().matches("its zeroOrMaxNodeScaling is always sent").count(), 1);
    let quiet = Server::from_yaml(&format!("{TUNED}sendGroupOptions: false")).await;
    assert!(quiet.options("tuned").await.is_none());
}
