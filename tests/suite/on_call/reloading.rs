//! A configuration that changes while the server runs.

use std::{fs, os::unix::fs::symlink};

use rustix::process::Signal;
use serde_json::{Value, json};
use tonic::Code;

use super::{row, sim};
use crate::support::{Server, made_up, real, until};

fn with_override(fields: Value) -> String {
    let mut config = sim(json!([{"name": "a", "min": 1, "max": 8, "size": 3, "stock": 4}]));
    config["overrides"] = json!([fields]);
    config["overrides"][0]["group"] = json!("a");
    config.to_string()
}

async fn bounds(server: &Server) -> (i32, i32) {
    let group = server.group("a").await;
    (group.min_size, group.max_size)
}

#[tokio::test]
async fn overridden_bounds_bind_requests_and_stay_inside_the_clouds() {
    let server = Server::from_yaml(&with_override(json!({}))).await;
    let machines = server.running("a", 3).await;

    server.reconfigure(&with_override(json!({"min": 3, "max": 4, "labels": {"new": "yes"}}))).await;
    server.event("a", "bounds-changed", "from 1:8 to 3:4").await;
    assert_eq!((bounds(&server).await, server.template("a").await.unwrap().labels["new"].as_str()), ((3, 4), "yes"));
    assert!(server.increase("a", 2).await.unwrap_err().message().contains("max of 4"));
    assert!(server.delete("a", [real(&machines[0])]).await.unwrap_err().message().contains("min of 3"));

    server.reconfigure(&with_override(json!({"min": 0, "max": 20}))).await;
    server.event("a", "warning", "within 1:8, so 1:8 is used").await;
    assert_eq!(bounds(&server).await, (1, 8));
    assert!(!server.template("a").await.unwrap().labels.contains_key("new"));
}

#[tokio::test]
async fn a_paused_group_neither_grows_nor_shrinks_but_its_failures_can_be_cleared() {
    let server = Server::from_yaml(&with_override(json!({}))).await;
    let machines = server.running("a", 3).await;
    server.increase("a", 2).await.unwrap();
    let failed = server.failed("a", 1).await;

    server.reconfigure(&with_override(json!({"paused": true}))).await;
    server.event("a", "paused", "").await;
    assert_eq!((bounds(&server).await, server.metric("outrigger_group_paused", &[]).await), ((5, 5), Some(1.0)));
    for refused in [
        server.increase("a", 1).await,
        server.delete("a", [real(&machines[0])]).await,
        server.delete("a", [made_up(&machines[1], "unregistered")]).await,
    ] {
        let status = refused.unwrap_err();
        assert!(status.code() == Code::FailedPrecondition && status.message().contains("paused"), "{status}");
    }
    server.clean_up("a", &failed).await.unwrap();
    server.running("a", 4).await;

    server.reconfigure(&with_override(json!({"paused": false}))).await;
    server.event("a", "resumed", "").await;
    assert!(row(&server, "a").await["hold"].is_object(), "the hold was lost");
    server.delete("a", [real(&machines[0])]).await.unwrap();
}

#[tokio::test]
async fn a_bad_file_is_refused_whole_and_the_last_good_one_stays() {
    let good = with_override(json!({"max": 4}));
    let server = Server::from_yaml(&good).await;
    let mut twins: Value = serde_json::from_str(&with_override(json!({"max": 5}))).unwrap();
    twins["clouds"][0]["groups"] = json!([{"name": "a", "max": 1}, {"name": "A", "max": 1}]);

    for (bad, cause) in [
        (with_override(json!({"max": 5, "colour": "red"})), "colour"),
        (with_override(json!({"min": 6, "max": 5})), "line 1: min 6 is above max 5"),
        (twins.to_string(), "two groups are named"),
        (String::new(), "is empty"),
    ] {
        server.reconfigure(&bad).await;
        server.event("", "reload-refused", cause).await;
        server.until_logged(cause).await;
        assert!(server.command(&["groups"]).await.stdout.contains(cause));
        assert_eq!((bounds(&server).await, server.metric("outrigger_config_refused", &[]).await), ((1, 4), Some(1.0)));
    }
    fs::remove_file(server.config_file()).unwrap();
    server.event("", "reload-refused", "is missing").await;

    server.reconfigure(&good).await;
    assert_eq!(server.metric("outrigger_config_refused", &[]).await, Some(0.0));
    assert_eq!(server.metric("outrigger_config_reload_failures_total", &[]).await, Some(5.0));
}

#[tokio::test]
async fn a_swapped_link_is_followed_and_a_hangup_reads_the_file_too() {
    let folder = tempfile::tempdir().unwrap();
    let publish = |version: &str, max: u32| {
        let [files, next, current] = [version, "..next", "..data"].map(|name| folder.path().join(name));
        fs::create_dir(&files).unwrap();
        fs::write(files.join("outrigger.yaml"), with_override(json!({"max": max}))).unwrap();
        symlink(version, &next).unwrap();
        fs::rename(next, current).unwrap();
    };
    publish("..1", 4);
    let path = folder.path().join("outrigger.yaml");
    symlink("..data/outrigger.yaml", &path).unwrap();
    let server = Server::spawn(None, &["--config", path.to_str().unwrap()], &[]).await.ready().await;

    publish("..2", 6);
    server.event("", "reloaded", "changed overrides").await;
    until("the new max holds", async || bounds(&server).await == (1, 6)).await;
    server.signal(Signal::HUP);
    server.event("", "reloaded", "no change").await;
}

#[tokio::test]
async fn a_cloud_is_added_and_a_max_lowered_in_mid_scale_up_and_nothing_is_lost() {
    let mut config = sim(json!([{"name": "a", "max": 8, "size": 1}]));
    config["clouds"][0]["apiLatency"] = json!("3s");
    let server = Server::start(&config, &[]).await;
    let first = server.running("a", 1).await;
    server.increase("a", 4).await.unwrap();

    config["clouds"][0]["groups"][0]["max"] = json!(9);
    config["overrides"] = json!([{"group": "a", "max": 2}]);
    config["clouds"]
        .as_array_mut()
        .unwrap()
        .push(json!({"provider": "sim", "name": "new", "groups": [{"name": "b", "max": 1}]}));
    server.reconfigure(&config.to_string()).await;
    server.event("", "reloaded", "changed overrides, changed the entry sim, added the entry new").await;

    assert_eq!(server.running("a", 5).await[..1], first);
    assert_eq!((bounds(&server).await, server.group_ids().await), ((0, 2), vec!["a".into(), "new/b".into()]));
    assert_eq!(server.metric("outrigger_group_machines_launched_total", &[r#"group="a""#]).await, Some(4.0));
}

#[tokio::test]
async fn a_server_that_could_read_no_cloud_becomes_ready_once_the_file_is_mended() {
    let config = sim(json!([{"name": "far", "max": 1, "fault": "unreachable"}]));
    let server = Server::spawn(Some(&config.to_string()), &[], &[]).await;
    server.reconfigure("clouds: [{provider: sim, name: other, groups: [{name: a, max: 1}]}]").await;
    let server = server.ready().await;
    assert_eq!(server.group_ids().await, ["other/a"]);
    assert_eq!(server.metric("outrigger_cloud_up", &[r#"cloud="sim""#]).await, None);
}

#[tokio::test]
async fn a_name_that_comes_to_mean_another_group_gets_a_new_ledger() {
    let mut config = sim(json!([{"name": "a", "max": 8, "size": 1, "stock": 1}]));
    let server = Server::start(&config, &[]).await;
    let old = server.running("a", 1).await;
    server.increase("a", 1).await.unwrap();
    server.failed("a", 1).await;

    config["clouds"][0]["account"] = json!("other");
    server.reconfigure(&config.to_string()).await;
    until("the other account's group is served", async || {
        server.group_for(real("sim://other/a-1")).await.is_some() && bounds(&server).await == (0, 8)
    })
    .await;
    assert_eq!((server.target("a").await, server.group_for(real(&old[0])).await), (1, None));
}

#[tokio::test]
async fn after_a_rename_a_part_of_an_id_means_the_live_group_and_an_override_left_behind_is_told_of() {
    let mut config: Value = serde_json::from_str(&with_override(json!({"paused": true}))).unwrap();
    let server = Server::start(&config, &[]).await;
    config["clouds"][0]["name"] = json!("eu");
    server.reconfigure(&config.to_string()).await;
    server.event("a", "gone", "").await;
    server.event("", "warning", "the override for \"a\" matches no group").await;
    assert!(server.command(&["groups"]).await.stdout.contains("the override for \"a\" matches no group"));
    assert_eq!(server.json(&["release", "a"]).await["group"], "eu/a");
    assert_eq!(server.json(&["events", "a"]).await[0]["group"], "eu/a");
}

#[tokio::test]
async fn entries_that_trade_groups_raise_no_alarm_and_a_group_that_returns_is_found_again() {
    let with = |first: &str, second: &str| {
        let entry = |name, group| json!({"provider": "sim", "name": name, "account": "one", "groups": [{"name": group, "max": 1}]});
        json!({"clouds": [entry("x", first), entry("y", second)]}).to_string()
    };
    let server = Server::from_yaml(&with("a", "b")).await;
    for (first, second) in [("b", "a"), ("a", "b")] {
        server.reconfigure(&with(first, second)).await;
        until("both are served", async || server.group_ids().await == [format!("x/{first}"), format!("y/{second}")])
            .await;
    }
    let events = server.json(&["events", "x/a"]).await;
    let kinds: Vec<_> = events.as_array().unwrap().iter().map(|event| &event["kind"]).collect();
    assert_eq!(kinds, ["found", "dropped", "gone", "found"]);
    assert!(!server.command(&["events"]).await.stdout.contains("contested"));

    server.reconfigure(&with("a", "a")).await;
    server.event("x/a", "contested", "").await;
    server.reconfigure(&with("a", "b")).await;
    server.event("x/a", "contest-ended", "").await;
}

#[tokio::test]
async fn a_template_that_cannot_be_rebuilt_or_finished_says_so() {
    let mut config = sim(json!([{"name": "a", "max": 1}]));
    let server = Server::start(&config, &[]).await;
    config["clouds"][0]["groups"][0] =
        json!({"name": "a", "max": 1, "cpu": 16, "kubeEnv": "AUTOSCALER_ENV_VARS: os=plan9"});
    server.reconfigure(&config.to_string()).await;
    server.event("a", "template-failed", "MalformedKubeEnv").await;
    assert_eq!(server.template("a").await.unwrap().capacity["cpu"], "2");
    assert!(server.command(&["groups"]).await.stdout.contains("a: it keeps its last template"));

    config["overrides"] = json!([{"group": "a", "resources": {"cpu": 0}}]);
    server.reconfigure(&config.to_string()).await;
    server.event("a", "template-failed", "its cpu is not known").await;
}

#[tokio::test]
async fn a_value_that_changes_only_as_text_is_taken_up() {
    let config = |value| format!("clouds: [{{provider: sim, groups: [{{name: a, max: 1, labels: {{v: {value}}}}}]}}]");
    let server = Server::from_yaml(&config("1.1")).await;
    for value in ["1.10", "1e3", "1000.0", "true", "True"] {
        server.reconfigure(&config(value)).await;
        until(value, async || server.template("a").await.unwrap().labels["v"] == value).await;
    }
}

#[tokio::test]
async fn half_of_a_file_is_not_taken_up_while_it_is_being_written() {
    let whole = "clouds: [{provider: sim, groups: [{name: a, max: 5}]}]\noverrides: [{group: a, paused: true}]\n";
    let server = Server::from_yaml(&format!("refreshInterval: 1s\n{whole}")).await;
    let rounds = async || server.metric("outrigger_cloud_refreshes_total", &[]).await.unwrap();
    std::fs::write(server.config_file(), format!("refreshInterval: 1s\n{}", whole.lines().next().unwrap())).unwrap();
    let before = rounds().await;
    until("the half has been read more than once", async || rounds().await >= before + 3.0).await;
    server.reconfigure(&format!("refreshInterval: 2s\n{whole}")).await;
    assert_eq!(server.metric("outrigger_config_reloads_total", &[]).await, Some(1.0));
    assert_eq!(server.metric("outrigger_group_paused", &[]).await, Some(1.0));
}
