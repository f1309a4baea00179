//! The calls that the autoscaler makes, in few words.

use std::collections::BTreeMap;

use prost::Message;
use tonic::{
    Status,
    transport::{Channel, Endpoint},
};

pub use super::proto::instance_status::InstanceState::{
    InstanceCreating as Creating, InstanceDeleting as Deleting, InstanceRunning as Running,
};
use super::{
    eventually, k8s,
    proto::{self, cloud_provider_client::CloudProviderClient, instance_status::InstanceState},
};

pub const OUT_OF_RESOURCES: i32 = 1;
pub const OTHER: i32 = 99;

/// A node that has joined the cluster.
pub fn real(id: &str) -> proto::ExternalGrpcNode {
    proto::ExternalGrpcNode { provider_id: id.into(), name: "node".into(), ..Default::default() }
}

/// The node that the autoscaler makes up for a listed id, as `unregistered` or `create-error`.
pub fn made_up(id: &str, reason: &str) -> proto::ExternalGrpcNode {
    let annotations = [("k8s.io/cluster-autoscaler/fake-node-reason".into(), reason.into())].into();
    proto::ExternalGrpcNode { name: id.into(), annotations, ..real(id) }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Instance {
    pub id: String,
    pub state: InstanceState,
    pub error: Option<proto::InstanceErrorInfo>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Template {
    pub labels: BTreeMap<String, String>,
    /// As `key=value:Effect`.
    pub taints: Vec<String>,
    pub capacity: BTreeMap<String, String>,
    pub allocatable: BTreeMap<String, String>,
    pub bytes: Vec<u8>,
}

#[derive(Clone)]
pub struct Client(pub Channel);

impl Client {
    pub fn plaintext(address: &str) -> Self {
        let uri = if address.starts_with("unix:") { address.to_owned() } else { format!("http://{address}") };
        Self(Endpoint::from_shared(uri).unwrap().connect_lazy())
    }

    pub fn rpc(&self) -> CloudProviderClient<Channel> {
        CloudProviderClient::new(self.0.clone())
    }

    pub async fn groups(&self) -> Vec<proto::NodeGroup> {
        self.rpc().node_groups(proto::NodeGroupsRequest {}).await.unwrap().into_inner().node_groups
    }

    pub async fn group_ids(&self) -> Vec<String> {
        self.groups().await.into_iter().map(|group| group.id).collect()
    }

    pub async fn group(&self, id: &str) -> proto::NodeGroup {
        self.groups().await.into_iter().find(|group| group.id == id).unwrap_or_else(|| panic!("{id} is not listed"))
    }

    pub async fn group_for(&self, node: proto::ExternalGrpcNode) -> Option<String> {
        let reply = self.rpc().node_group_for_node(proto::NodeGroupForNodeRequest { node: Some(node) }).await;
        Some(reply.unwrap().into_inner().node_group.unwrap().id).filter(|id| !id.is_empty())
    }

    /// Begins a loop, which makes this connection an autoscaler's.
    pub async fn refresh(&self) {
        self.rpc().refresh(proto::RefreshRequest {}).await.unwrap();
    }

    /// Asks about a node as an autoscaler does, which shows that it has joined.
    pub async fn joins(&self, node: proto::ExternalGrpcNode) -> Option<String> {
        self.refresh().await;
        self.group_for(node).await
    }

    pub async fn target(&self, id: &str) -> i32 {
        let reply = self.rpc().node_group_target_size(proto::NodeGroupTargetSizeRequest { id: id.into() }).await;
        reply.unwrap().into_inner().target_size
    }

    pub async fn increase(&self, id: &str, delta: i32) -> Result<(), Status> {
        let request = proto::NodeGroupIncreaseSizeRequest { id: id.into(), delta };
        self.rpc().node_group_increase_size(request).await.map(drop)
    }

    pub async fn decrease(&self, id: &str, delta: i32) -> Result<(), Status> {
        let request = proto::NodeGroupDecreaseTargetSizeRequest { id: id.into(), delta };
        self.rpc().node_group_decrease_target_size(request).await.map(drop)
    }

    pub async fn delete(
        &self,
        id: &str,
        nodes: impl IntoIterator<Item = proto::ExternalGrpcNode>,
    ) -> Result<(), Status> {
        let request = proto::NodeGroupDeleteNodesRequest { id: id.into(), nodes: nodes.into_iter().collect() };
        self.rpc().node_group_delete_nodes(request).await.map(drop)
    }

    /// Deletes failed launches as the autoscaler does.
    pub async fn clean_up(&self, id: &str, failed: &[Instance]) -> Result<(), Status> {
        self.delete(id, failed.iter().map(|instance| made_up(&instance.id, "create-error"))).await
    }

    /// Every use also checks that no instance is listed without a state.
    pub async fn instances(&self, id: &str) -> Vec<Instance> {
        let reply = self.rpc().node_group_nodes(proto::NodeGroupNodesRequest { id: id.into() }).await;
        let convert = |instance: proto::Instance| {
            let status = instance.status.unwrap();
            assert_ne!(status.instance_state(), InstanceState::Unspecified, "{} has no state", instance.id);
            Instance { id: instance.id, state: status.instance_state(), error: status.error_info }
        };
        reply.unwrap().into_inner().instances.into_iter().map(convert).collect()
    }

    /// Waits until the group lists `count` instances, all running, and gives their ids.
    pub async fn running(&self, id: &str, count: usize) -> Vec<String> {
        eventually(&format!("{id} lists just {count} running machines"), async || {
            let instances = self.instances(id).await;
            let settled = instances.len() == count && instances.iter().all(|instance| instance.state == Running);
            settled.then(|| instances.into_iter().map(|instance| instance.id).collect())
        })
        .await
    }

    /// Waits until `count` of the group's instances carry an error, and gives those.
    pub async fn failed(&self, id: &str, count: usize) -> Vec<Instance> {
        eventually(&format!("{id} lists {count} failed launches"), async || {
            let mut instances = self.instances(id).await;
            instances.retain(|instance| instance.error.is_some());
            (instances.len() == count).then_some(instances)
        })
        .await
    }

    /// Every use also checks that both wire generations carry the same node. A stand-in counts as no template.
    pub async fn template(&self, id: &str) -> Result<Template, Status> {
        let request = proto::NodeGroupTemplateNodeInfoRequest { id: id.into() };
        let reply = self.rpc().node_group_template_node_info(request).await?.into_inner();
        let node = k8s::Node::decode(reply.node_bytes.as_slice()).unwrap();
        assert_eq!(reply.node_info.as_ref(), Some(&node));
        let (metadata, spec, status) = (node.metadata.unwrap(), node.spec.unwrap(), node.status.unwrap());
        if let Some(cause) = metadata.annotations.get("outrigger/no-template") {
            assert_eq!(status.allocatable["pods"].string(), "0", "a pod fits the stand-in");
            return Err(Status::unimplemented(cause));
        }
        let amounts = |resources: BTreeMap<String, k8s::Quantity>| {
            resources.into_iter().map(|(name, amount)| (name, amount.string.unwrap())).collect()
        };
        Ok(Template {
            labels: metadata.labels,
            taints: spec.taints.iter().map(|t| format!("{}={}:{}", t.key(), t.value(), t.effect())).collect(),
            capacity: amounts(status.capacity),
            allocatable: amounts(status.allocatable),
            bytes: reply.node_bytes,
        })
    }

    /// The group's options, given defaults that are all zero.
    pub async fn options(&self, id: &str) -> Option<proto::NodeGroupAutoscalingOptions> {
        let request = proto::NodeGroupAutoscalingOptionsRequest { id: id.into(), defaults: Some(Default::default()) };
        let reply = self.rpc().node_group_get_options(request).await.unwrap().into_inner();
        reply.node_group_autoscaling_options.map(|options| Message::decode(options.as_slice()).unwrap())
    }
}
