//! Asks a running server, and gives its answers as plain data. It makes no call that changes anything.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use prost::Message;
use serde::Serialize;
use serde_json::{Value, json};
use tonic::{
    Status,
    transport::{Certificate, Channel, ClientTlsConfig, Identity},
};

use super::{
    MAX_MESSAGE_BYTES, instances, k8s,
    proto::{self, cloud_provider_client::CloudProviderClient, instance_status::InstanceState},
};
use crate::{cloud::plain_text, text_file};

const TIMEOUT: Duration = Duration::from_secs(10);

pub struct ClientTls {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub ca: PathBuf,
    pub server_name: Option<String>,
}

#[derive(Serialize)]
pub struct GroupSummary {
    pub id: String,
    pub min: i32,
    pub max: i32,
    pub target: i32,
    pub running: usize,
    pub creating: usize,
    pub failed: usize,
    pub deleting: usize,
    /// Why the bounds are not the configured ones.
    pub note: Option<String>,
}

#[derive(Serialize)]
pub struct InstanceSummary {
    pub id: String,
    pub state: &'static str,
    pub error: Option<LaunchError>,
}

#[derive(Serialize)]
pub struct LaunchError {
    pub code: String,
    pub message: String,
    pub class: &'static str,
}

/// A Kubernetes Node, as `kubectl get -o json` would show it.
pub type NodeDocument = Value;

pub struct Client {
    address: String,
    rpc: CloudProviderClient<Channel>,
}

impl Client {
    pub async fn connect(address: &str, tls: Option<ClientTls>) -> anyhow::Result<Self> {
        let scheme = if tls.is_some() { "https" } else { "http" };
        let host = if address.starts_with(':') { "127.0.0.1" } else { "" };
        let endpoint = Channel::from_shared(format!("{scheme}://{host}{address}"));
        let mut endpoint = endpoint.with_context(|| format!("{address:?} is not HOST:PORT"))?;
        if let Some(tls) = tls {
            let mut config = ClientTlsConfig::new()
                .ca_certificate(Certificate::from_pem(text_file::read(&tls.ca)?))
                .identity(Identity::from_pem(text_file::read(&tls.cert)?, text_file::read(&tls.key)?));
            if let Some(name) = tls.server_name {
                config = config.domain_name(name);
            }
            endpoint = endpoint.tls_config(config).context("cannot use the TLS files")?;
        }
        let channel = endpoint.connect_timeout(TIMEOUT).timeout(TIMEOUT).connect().await;
        let channel = channel.map_err(|error| anyhow!("cannot reach {address}: {}", anyhow!(error).root_cause()))?;
        let rpc = CloudProviderClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Ok(Self { address: address.to_owned(), rpc })
    }

    pub async fn groups(&mut self) -> anyhow::Result<Vec<GroupSummary>> {
        let reply = self.rpc.node_groups(proto::NodeGroupsRequest {}).await;
        let mut summaries = Vec::new();
        for group in self.take(reply)?.node_groups {
            let reply =
                self.rpc.node_group_target_size(proto::NodeGroupTargetSizeRequest { id: group.id.clone() }).await;
            let (target, instances) = (self.take(reply)?.target_size, self.instances(&group.id).await?);
            let count = |state| instances.iter().filter(|it| it.state == state && it.error.is_none()).count();
            let note = group.debug.strip_prefix(&group.id).and_then(|rest| rest.split_once("; "));
            summaries.push(GroupSummary {
                min: group.min_size,
                max: group.max_size,
                target,
                running: count("running"),
                creating: count("creating"),
                failed: instances.iter().filter(|instance| instance.error.is_some()).count(),
                deleting: count("deleting"),
                note: note.map(|(_, note)| note.to_owned()),
                id: group.id,
            });
        }
        Ok(summaries)
    }

    pub async fn instances(&mut self, group: &str) -> anyhow::Result<Vec<InstanceSummary>> {
        let reply = self.rpc.node_group_nodes(proto::NodeGroupNodesRequest { id: group.to_owned() }).await;
        Ok(self.take(reply)?.instances.into_iter().map(summarise).collect())
    }

    pub async fn template(&mut self, group: &str) -> anyhow::Result<NodeDocument> {
        let request = proto::NodeGroupTemplateNodeInfoRequest { id: group.to_owned() };
        let reply = self.rpc.node_group_template_node_info(request).await;
        let reply = self.take(reply)?;
        Ok(to_document(reply.node_info.map_or_else(|| k8s::Node::decode(reply.node_bytes.as_slice()), Ok)?))
    }

    fn take<T>(&self, reply: Result<tonic::Response<T>, Status>) -> anyhow::Result<T> {
        reply.map(tonic::Response::into_inner).map_err(|status| match std::error::Error::source(&status) {
            // The server did not say this; the connection broke.
            Some(_) => {
                let cause = anyhow!(status).root_cause().to_string();
                anyhow!("{} gave no answer: {cause}. If it uses TLS, check the --tls flags", self.address)
            }
            None => anyhow!("{}", plain_text(status.message())),
        })
    }
}

fn summarise(instance: proto::Instance) -> InstanceSummary {
    let status = instance.status.unwrap_or_default();
    let state = match status.instance_state() {
        InstanceState::InstanceRunning => "running",
        InstanceState::InstanceCreating => "creating",
        InstanceState::InstanceDeleting => "deleting",
        InstanceState::Unspecified => "unknown",
    };
    let error = status.error_info.map(|error| LaunchError {
        class: if error.instance_error_class == instances::OUT_OF_RESOURCES { "out-of-resources" } else { "other" },
        code: error.error_code,
        message: error.error_message,
    });
    InstanceSummary { id: instance.id, state, error }
}

fn to_document(node: k8s::Node) -> NodeDocument {
    let (metadata, status) = (node.metadata.unwrap_or_default(), node.status.unwrap_or_default());
    let amounts = |amounts: BTreeMap<String, k8s::Quantity>| -> BTreeMap<_, _> {
        amounts.into_iter().map(|(name, amount)| (name, amount.string)).collect()
    };
    let taints = node.spec.unwrap_or_default().taints.into_iter();
    let taints = taints.map(|taint| json!({"key": taint.key(), "value": taint.value(), "effect": taint.effect()}));
    let conditions = status.conditions.iter().map(|it| json!({"type": it.r#type(), "status": it.status()}));
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": metadata.name, "labels": metadata.labels},
        "spec": {"taints": taints.collect::<Vec<_>>()},
        "status": {
            "capacity": amounts(status.capacity),
            "allocatable": amounts(status.allocatable),
            "conditions": conditions.collect::<Vec<_>>(),
        },
    })
}
