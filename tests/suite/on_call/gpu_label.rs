//! The one label that marks GPU nodes.

use serde_json::json;

use super::{row, sim};
use crate::support::{Server, proto};

#[tokio::test]
async fn a_gpu_group_without_the_label_in_force_is_named() {
    let groups = json!([
        {"name": "bare", "max": 1, "gpus": 1},
        {"name": "marked", "max": 1, "gpus": 1, "labels": {"a.io/card": "yes"}},
        {"name": "plain", "max": 1},
    ]);
    let mut config = sim(groups);
    config["gpuLabel"] = json!("a.io/card");
    let server = Server::start(&config, &[]).await;
    for (group, lacks) in [("bare", 1.0), ("marked", 0.0), ("plain", 0.0)] {
        let label = format!(r#"group="{group}""#);
        assert_eq!(server.metric("outrigger_group_lacks_gpu_label", &[&label]).await, Some(lacks), "{group}");
    }
    assert!(row(&server, "bare").await["warnings"][0].as_str().unwrap().contains("a.io/card"));
    let ran = crate::support::run(&["check", "--config", server.config_file().to_str().unwrap()]).await;
    assert!(!ran.ok && ran.stdout.contains("problem: bare: its nodes have GPUs but not"), "{ran:?}");
}

#[tokio::test]
async fn the_label_is_one_that_just_the_gpu_groups_have() {
    let gpus = json!({"nvidia.com/gpu": 1});
    let group = |name, labels| json!({"name": name, "max": 1, "labels": labels});
    let mut config = sim(json!([
        group("big-a", json!({"a.io/gpu-kind": "x", "b.io/gpu": "x", "c.io/accelerator": "x", "pool": "a"})),
        group("big-b", json!({"b.io/gpu": "y", "c.io/accelerator": "y", "pool": "b"})),
        group("plain", json!({"b.io/gpu": "none"})),
    ]));
    config["overrides"] = json!([{"group": "big-*", "resources": gpus}]);
    let server = Server::start(&config, &[]).await;
    assert_eq!(server.rpc().gpu_label(proto::GpuLabelRequest {}).await.unwrap().into_inner().label, "c.io/accelerator");
}
