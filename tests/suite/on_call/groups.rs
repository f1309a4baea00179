//! `groups`, `nodes` and `release`.

use serde_json::json;
use tonic::Code;

use super::{row, sim};
use crate::support::{Server, proto, real, until};

fn sold_out(name: &str, machine_type: &str) -> serde_json::Value {
    json!({"name": name, "max": 5, "machineType": machine_type, "stock": 0, "spot": true})
}

#[tokio::test]
async fn a_failure_still_shows_once_the_autoscaler_has_cleared_it() {
    let server = Server::start(&sim(json!([sold_out("a", "m"), sold_out("twin", "m")])), &[]).await;
    server.increase("a", 2).await.unwrap();
    server.clean_up("a", &server.failed("a", 2).await).await.unwrap();

    let group = row(&server, "a").await;
    for (key, value) in json!({
        "min": 0, "max": 0, "target": 0, "running": 0, "creating": 0, "failed": 0, "deleting": 0,
        "configuredMax": 5, "machineTypes": ["m"], "zones": ["zone-a"], "spot": true, "notOffered": null,
    })
    .as_object()
    .unwrap()
    {
        assert_eq!(group.get(key), Some(value), "{key}");
    }
    assert_eq!((&group["lastFailure"]["code"], &group["hold"]["causedBy"]), (&json!("OutOfStock"), &json!("a")));
    assert!(group["lastFailureAgeSeconds"].is_u64() && group["note"].as_str().unwrap().starts_with("held until"));
    assert_eq!(row(&server, "twin").await["hold"]["causedBy"], "a");

    let table = server.command(&["groups"]).await.stdout;
    for told in ["0:5", "spot", "held, OutOfStock", "a: last failure", "twin: held until", "(met by a)"] {
        assert!(table.contains(told), "{told}:\n{table}");
    }
}

#[tokio::test]
async fn a_release_lifts_the_holds_that_the_group_caused_and_no_other() {
    let groups = json!([sold_out("a", "m"), sold_out("twin", "m"), sold_out("other", "x")]);
    let server = Server::start(&sim(groups), &[]).await;
    for id in ["a", "other"] {
        server.increase(id, 1).await.unwrap();
        server.clean_up(id, &server.failed(id, 1).await).await.unwrap();
        server.written(id).await;
    }
    assert_eq!(server.increase("twin", 1).await.unwrap_err().code(), Code::ResourceExhausted);

    let ran = server.command(&["release", "a"]).await;
    assert!(ran.ok && ran.stdout.contains("released a, twin") && ran.stdout.contains("back-off"), "{ran:?}");
    let maxes: Vec<_> = server.groups().await.into_iter().map(|group| (group.id, group.max_size)).collect();
    assert_eq!(maxes, [("a".into(), 5), ("other".into(), 0), ("twin".into(), 5)]);
    server.event("twin", "hold-ended", "lifted by 127.0.0.1").await;
    assert!(server.command(&["release", "a"]).await.stdout.contains("a was not held"));

    // A group that was held for another's sake frees only itself.
    server.increase("twin", 1).await.unwrap();
    server.failed("twin", 1).await;
    assert_eq!(server.json(&["release", "a"]).await["released"], json!(["a"]));
    assert!(row(&server, "twin").await["hold"].is_object());
}

#[tokio::test]
async fn a_unique_part_of_an_id_names_a_group_and_an_ambiguous_one_changes_nothing() {
    let mut config =
        sim(json!([sold_out("gpu", "a"), sold_out("gpu-large", "b"), sold_out("web-1", "c"), sold_out("web-2", "d")]));
    config["clouds"][0]["name"] = json!("eu");
    let server = Server::start(&config, &[]).await;
    server.increase("eu/web-1", 1).await.unwrap();
    server.failed("eu/web-1", 1).await;

    for (part, id) in [("eu/gpu", "eu/gpu"), ("gpu", "eu/gpu"), ("LARGE", "eu/gpu-large"), ("b-2", "eu/web-2")] {
        assert_eq!(server.json(&["release", part]).await["group"], id);
    }
    for command in ["release", "nodes", "template", "events"] {
        let ran = server.command(&[command, "web"]).await;
        assert!(!ran.ok && ran.stderr.contains("eu/web-1, eu/web-2"), "{ran:?}");
        let ran = server.command(&[command, "db"]).await;
        assert!(!ran.ok && ran.stderr.contains("no group \"db\""), "{ran:?}");
        assert!(!server.command(&[command, ""]).await.ok);
    }
    assert!(row(&server, "eu/web-1").await["hold"].is_object());
}

#[tokio::test]
async fn nodes_have_their_names_and_ages() {
    let server = Server::start(&sim(json!([{"name": "a", "max": 5, "size": 1, "stock": 2}])), &[]).await;
    server.increase("a", 2).await.unwrap();
    server.failed("a", 1).await;
    server.joins(proto::ExternalGrpcNode { name: "node-7".into(), ..real("sim://sim/a-2") }).await.unwrap();

    let nodes = server.json(&["nodes", "a"]).await;
    let facts = |n: usize| (nodes[n]["node"].as_str(), nodes[n]["ageSeconds"].is_u64(), nodes[n]["isOlder"] == true);
    assert_eq!([0, 1, 2].map(facts), [(None, true, true), (Some("node-7"), true, false), (None, false, false)]);
    assert!(server.command(&["nodes", "a"]).await.stdout.contains("node-7"));
}

#[tokio::test]
async fn what_the_autoscaler_cannot_use_is_shown_with_the_cause() {
    let entry = |name: &str, groups| json!({"provider": "sim", "name": name, "account": "one", "groups": groups});
    let both = json!({"name": "both", "max": 1});
    let own = json!([
        both,
        {"name": "unfit", "max": 1, "fault": "unfit"},
        {"name": "far", "max": 1, "fault": "unreachable"},
        {"name": "blank", "max": 1, "cpu": 0},
    ]);
    let server = Server::start(&json!({"clouds": [entry("x", own), entry("y", json!([both]))]}), &[]).await;

    assert_eq!(server.group_ids().await, ["x/blank", "x/unfit"]);
    let table = server.command(&["groups"]).await.stdout;
    for told in [
        "x/both: not offered to the autoscaler: contested: the entry y",
        "x/unfit: pinned at its size",
        "x/blank: no template, so it cannot grow from zero: IncompleteTemplate: its cpu",
        "cloud x cannot be read: x/far: Unreachable",
    ] {
        assert!(table.contains(told), "{told}:\n{table}");
    }
    assert!(server.command(&["groups", "-o", "json"]).await.stderr.contains("cloud x cannot be read"));
    let ran = server.command(&["template", "blank"]).await;
    assert!(!ran.ok && ran.stderr.contains("x/blank has no template"), "{ran:?}");
    assert_eq!(server.metric("outrigger_group_has_template", &["x/blank"]).await, Some(0.0));
    assert_eq!(server.metric("outrigger_group_template_missing", &["IncompleteTemplate"]).await, Some(1.0));
}

#[tokio::test]
async fn a_group_with_no_template_has_a_stand_in_until_it_has_a_node() {
    let server = Server::start(&sim(json!([{"name": "blank", "max": 1, "size": 1, "cpu": 0}])), &[]).await;
    let ask = async || {
        let request = proto::NodeGroupTemplateNodeInfoRequest { id: "blank".into() };
        server.rpc().node_group_template_node_info(request).await
    };
    let node = ask().await.unwrap().into_inner().node_info.unwrap();
    assert_eq!(node.status.unwrap().allocatable["pods"].string(), "0");
    assert!(node.metadata.unwrap().annotations["outrigger/no-template"].contains("its cpu is not known"));

    server.joins(real("sim://sim/blank-1")).await.unwrap();
    assert_eq!(ask().await.unwrap_err().code(), Code::Unimplemented);
}

#[tokio::test]
async fn a_server_that_is_not_ready_says_why() {
    let config = sim(json!([{"name": "far", "max": 1, "fault": "unreachable"}]));
    let server = Server::spawn(Some(&config.to_string()), &[], &[]).await;
    server.event("far", "read-failed", "the connection was refused").await;
    for command in [&["groups"][..], &["nodes", "far"]] {
        until("the command gives the cause", async || {
            let ran = server.command(command).await;
            !ran.ok && ran.stderr.contains("not ready; sim: Unreachable")
        })
        .await;
    }
}

#[tokio::test]
async fn a_question_from_a_probe_changes_nothing_and_groups_says_that_no_autoscaler_has_called() {
    let server = Server::start(&sim(json!([{"name": "a", "max": 5, "size": 1}])), &[]).await;
    for (is_autoscaler, node) in [(false, json!(null)), (true, json!("node"))] {
        if is_autoscaler {
            server.refresh().await;
        }
        assert_eq!(server.group_for(real("sim://sim/a-1")).await.as_deref(), Some("a"));
        assert_eq!(server.json(&["nodes", "a"]).await[0]["node"], node);
        assert_eq!(server.command(&["groups"]).await.stdout.contains("no autoscaler has called"), !is_autoscaler);
    }
}
