//! Metrics, logs and stopping.

use serde_json::Value;

use crate::support::{Server, real, until};

const SHORT: &str = "clouds: [{provider: sim, name: lab, bootTime: 0s, groups: [{name: a, min: 1, max: 9, stock: 2}]}]";

#[tokio::test]
async fn metrics_follow_a_failed_increase() {
    let server = Server::from_yaml(SHORT).await;
    server.increase("lab/a", 3).await.unwrap();
    server.failed("lab/a", 2).await;
    server.increase("lab/a", 1).await.unwrap_err();
    let group = r#"cloud="lab",group="lab/a""#;
    let expected: [(&str, &[&str], f64); 13] = [
        ("group_target_size", &[group], 4.0),
        ("group_min_size", &[group], 1.0),
        ("group_max_size", &[group], 2.0),
        ("group_instances", &[group, r#"state="running""#], 2.0),
        ("group_instances", &[group, r#"state="failed""#], 2.0),
        ("group_held", &[group], 1.0),
        ("group_holds_total", &[group], 1.0),
        ("group_launch_failures_total", &[group, r#"code="OutOfStock""#], 2.0),
        ("rpcs_total", &[r#"method="NodeGroupIncreaseSize",code="OK""#], 1.0),
        ("rpcs_total", &[r#"code="RESOURCE_EXHAUSTED""#], 1.0),
        ("rpc_duration_seconds_count", &["NodeGroupIncreaseSize"], 2.0),
        ("cloud_calls_total", &[r#"cloud="lab",call="resize",outcome="ok""#], 1.0),
        ("cloud_up", &[r#"cloud="lab""#], 1.0),
    ];
    for (name, labels, value) in expected {
        assert_eq!(server.metric(&format!("outrigger_{name}"), labels).await, Some(value), "{name} {labels:?}");
    }
}

#[tokio::test]
async fn each_write_leaves_one_line_that_says_what_was_asked_and_how_it_ended() {
    let mut server = Server::from_yaml(SHORT).await;
    server.increase("lab/a", 1).await.unwrap();
    let machines = server.running("lab/a", 2).await;
    server.delete("lab/a", [real(&machines[0])]).await.unwrap();
    server.terminate();
    assert!(server.exited().await.success());
    until("the log is complete", async || server.log().contains("\"stopped\"")).await;

    let log = server.log();
    let writes =
        log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|it| it["message"] == "write");
    let writes: Vec<_> =
        writes.map(|it| ["group", "asked", "outcome"].map(|key| it[key].as_str().unwrap().to_owned())).collect();
    assert_eq!(
        writes,
        [["lab/a", "resize from 1 to 2", "accepted"], ["lab/a", r#"delete ["sim://lab/a-1"]"#, "accepted"]]
    );
}
