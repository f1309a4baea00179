//! grpcurl, with no proto file.

use serde_json::{Value, json};

use crate::support::{Server, eventually, output_of, program};

const SERVICE: &str = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider";

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn grpcurl_drives_the_demo_by_reflection() {
    let server = Server::spawn(None, &["--demo"], &[]).await.ready().await;
    let grpcurl = async |args: &[&str]| output_of(program("grpcurl").arg("-plaintext").args(args), "").await.unwrap();
    let call = async |method: &str, request: Value| {
        let reply = grpcurl(&["-d", &request.to_string(), &server.address, &format!("{SERVICE}/{method}")]).await;
        serde_json::from_str::<Value>(&reply).unwrap()
    };
    assert_eq!(grpcurl(&[&server.address, "list", SERVICE]).await.lines().count(), 15);
    assert!(grpcurl(&[&server.address, "grpc.health.v1.Health/Check"]).await.contains("\"SERVING\""));
    assert_eq!(call("NodeGroups", json!({})).await["nodeGroups"][0]["id"], "database");
    assert!(call("GetAvailableGPUTypes", json!({})).await["gpuTypes"]["sim-gpu"].is_object());

    let database = json!({"id": "database"});
    let instance_in = async |state: &str| {
        let instance = call("NodeGroupNodes", database.clone()).await["instances"][0].take();
        (instance["status"]["instanceState"] == state).then(|| instance["id"].clone())
    };
    call("NodeGroupIncreaseSize", json!({"id": "database", "delta": 1})).await;
    assert!(instance_in("instanceCreating").await.is_some());
    let id = eventually("the machine runs", async || instance_in("instanceRunning").await).await;
    call("NodeGroupDeleteNodes", json!({"id": "database", "nodes": [{"providerID": id}]})).await;
    assert_eq!(instance_in("instanceDeleting").await, Some(id));

    let node = call("NodeGroupTemplateNodeInfo", database.clone()).await["nodeInfo"].take();
    assert_eq!(
        (&node["status"]["capacity"]["memory"]["string"], &node["spec"]["taints"][0]["key"]),
        (&json!("64Gi"), &json!("dedicated"))
    );
}
