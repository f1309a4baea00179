//! Nodes for machines that the fake already has.

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{cluster::Cluster, load};

/// The client's default of 5 requests a second would otherwise set the autoscaler's pace.
pub const UNTHROTTLED: [&str; 2] = ["--kube-client-qps=1000", "--kube-client-burst=1000"];

/// Makes each machine an empty node, labelled as EKS would, that has been Ready for an hour.
pub async fn join(cluster: &Cluster, provider_ids: &[String]) {
    let amounts = json!({"cpu": "2", "memory": "8Gi", "pods": "110"});
    let since = (Timestamp::now() - SignedDuration::from_hours(1)).to_string();
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": since});
    let create = async |id: &String| {
        let (name, mut like) = (id.rsplit('/').next().unwrap(), load::node(id));
        like.labels.insert("kubernetes.io/hostname".into(), name.into());
        let node = json!({
            "metadata": {"name": name, "labels": like.labels, "annotations": like.annotations},
            "spec": {"providerID": id},
            "status": {"capacity": amounts, "allocatable": amounts, "conditions": [ready]},
        });
        cluster.api.create("/api/v1/nodes", &node).await.unwrap();
    };
    stream::iter(provider_ids).for_each_concurrent(8, create).await;
}
