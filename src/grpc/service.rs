//! The handlers. Each parses its request, asks the fleet, and converts the answer.
//!
//! They see only those names, labels and annotations that `limits.rs` lets through.

use std::{sync::Arc, time::Duration};

use prost::Message;
use tonic::{Request, Response, Status};
use tracing::{info, warn};

use super::{
    instances, pricing,
    proto::{self, cloud_provider_server::CloudProvider},
    status, wire,
};
use crate::{
    cloud::InstanceId,
    fleet::{Doomed, Fleet, Group, Prices, Refusal},
};

type Answer<T> = Result<Response<T>, Status>;

pub struct Service {
    pub fleet: Arc<Fleet>,
    pub prices: Option<Prices>,
    pub gpu_label: String,
    pub gpu_types: Vec<&'static str>,
}

impl Service {
    fn group(&self, id: &str) -> Result<Arc<Group>, Status> {
        if id.is_empty() {
            return Err(status::missing("id"));
        }
        self.fleet.group(id).ok_or_else(|| status::unknown_group(id))
    }

    fn prices(&self) -> Result<&Prices, Status> {
        self.prices.as_ref().ok_or_else(|| Status::unimplemented("the configuration has no prices"))
    }
}

/// Leaves time for the reply to arrive. A timeout would end the loop, or untaint nodes that are about to go.
fn patience<T>(request: &Request<T>) -> Option<Duration> {
    wire::timeout_of(request.metadata()).map(|timeout| timeout / 4 * 3)
}

/// Logs how a request to change a group was answered.
fn answer<T: Default>(group: &Group, request: &str, count: usize, result: Result<(), Refusal>) -> Answer<T> {
    match result {
        Ok(()) => {
            info!(group = group.id(), request, count, target_size = group.target(), "accepted a request");
            Ok(Response::new(T::default()))
        }
        Err(refusal) => {
            let status = status::refused(group.id(), &refusal);
            warn!(group = group.id(), request, count, cause = status.message(), "refused a request");
            Err(status)
        }
    }
}

#[tonic::async_trait]
impl CloudProvider for Service {
    async fn node_groups(&self, _: Request<proto::NodeGroupsRequest>) -> Answer<proto::NodeGroupsResponse> {
        let node_groups = self.fleet.groups().iter().map(|group| wire::to_group(group)).collect();
        Ok(Response::new(proto::NodeGroupsResponse { node_groups }))
    }

    async fn node_group_for_node(
        &self,
        request: Request<proto::NodeGroupForNodeRequest>,
    ) -> Answer<proto::NodeGroupForNodeResponse> {
        let node = request.into_inner().node.ok_or_else(|| status::missing("node"))?;
        let group = self.fleet.group_for(&InstanceId::from(node.provider_id.as_str()), wire::kind_of(&node));
        let node_group = Some(group.map(|group| wire::to_group(&group)).unwrap_or_default());
        Ok(Response::new(proto::NodeGroupForNodeResponse { node_group }))
    }

    async fn pricing_node_price(
        &self,
        request: Request<proto::PricingNodePriceRequest>,
    ) -> Answer<proto::PricingNodePriceResponse> {
        let price = pricing::node_price(self.prices()?, &self.fleet, request.into_inner())?;
        Ok(Response::new(proto::PricingNodePriceResponse { price }))
    }

    async fn pricing_pod_price(
        &self,
        request: Request<proto::PricingPodPriceRequest>,
    ) -> Answer<proto::PricingPodPriceResponse> {
        let price = pricing::pod_price(self.prices()?, request.into_inner())?;
        Ok(Response::new(proto::PricingPodPriceResponse { price }))
    }

    async fn gpu_label(&self, _: Request<proto::GpuLabelRequest>) -> Answer<proto::GpuLabelResponse> {
        Ok(Response::new(proto::GpuLabelResponse { label: self.gpu_label.clone() }))
    }

    async fn get_available_gpu_types(
        &self,
        _: Request<proto::GetAvailableGpuTypesRequest>,
    ) -> Answer<proto::GetAvailableGpuTypesResponse> {
        let gpu_types = self.gpu_types.iter().map(|name| ((*name).to_owned(), wire::nothing())).collect();
        Ok(Response::new(proto::GetAvailableGpuTypesResponse { gpu_types }))
    }

    async fn cleanup(&self, _: Request<proto::CleanupRequest>) -> Answer<proto::CleanupResponse> {
        Ok(Response::new(proto::CleanupResponse {}))
    }

    async fn refresh(&self, request: Request<proto::RefreshRequest>) -> Answer<proto::RefreshResponse> {
        self.fleet.refresh(patience(&request)).await;
        Ok(Response::new(proto::RefreshResponse {}))
    }

    async fn node_group_target_size(
        &self,
        request: Request<proto::NodeGroupTargetSizeRequest>,
    ) -> Answer<proto::NodeGroupTargetSizeResponse> {
        let target_size = wire::to_size(self.group(&request.get_ref().id)?.target());
        Ok(Response::new(proto::NodeGroupTargetSizeResponse { target_size }))
    }

    async fn node_group_increase_size(
        &self,
        request: Request<proto::NodeGroupIncreaseSizeRequest>,
    ) -> Answer<proto::NodeGroupIncreaseSizeResponse> {
        let proto::NodeGroupIncreaseSizeRequest { id, delta } = request.into_inner();
        let group = self.group(&id)?;
        if delta <= 0 {
            return Err(Status::invalid_argument(format!("delta must be positive, not {delta}")));
        }
        answer(&group, "increase", delta.unsigned_abs() as usize, group.increase(delta.unsigned_abs()))
    }

    async fn node_group_delete_nodes(
        &self,
        request: Request<proto::NodeGroupDeleteNodesRequest>,
    ) -> Answer<proto::NodeGroupDeleteNodesResponse> {
        let patience = patience(&request);
        let proto::NodeGroupDeleteNodesRequest { id, nodes } = request.into_inner();
        let group = self.group(&id)?;
        if nodes.is_empty() {
            return Err(status::missing("nodes"));
        }
        let doomed = |node: proto::ExternalGrpcNode| Doomed { kind: wire::kind_of(&node), id: node.provider_id.into() };
        let nodes: Vec<_> = nodes.into_iter().map(doomed).collect();
        answer(&group, "delete", nodes.len(), group.delete(&nodes, patience).await)
    }

    async fn node_group_decrease_target_size(
        &self,
        request: Request<proto::NodeGroupDecreaseTargetSizeRequest>,
    ) -> Answer<proto::NodeGroupDecreaseTargetSizeResponse> {
        let proto::NodeGroupDecreaseTargetSizeRequest { id, delta } = request.into_inner();
        let group = self.group(&id)?;
        if delta >= 0 {
            return Err(Status::invalid_argument(format!("delta must be negative, not {delta}")));
        }
        answer(&group, "decrease", delta.unsigned_abs() as usize, group.decrease(delta.unsigned_abs()))
    }

    async fn node_group_nodes(
        &self,
        request: Request<proto::NodeGroupNodesRequest>,
    ) -> Answer<proto::NodeGroupNodesResponse> {
        Ok(Response::new(instances::to_reply(&self.group(&request.get_ref().id)?.instances())))
    }

    async fn node_group_template_node_info(
        &self,
        request: Request<proto::NodeGroupTemplateNodeInfoRequest>,
    ) -> Answer<proto::NodeGroupTemplateNodeInfoResponse> {
        let group = self.group(&request.get_ref().id)?;
        // Any other code would end some releases' whole loop.
        let template = group.template();
        let template =
            template.map_err(|error| Status::unimplemented(format!("{} has no template: {error}", group.id())))?;
        let node = wire::to_node(&template);
        Ok(Response::new(proto::NodeGroupTemplateNodeInfoResponse {
            node_bytes: node.encode_to_vec(),
            node_info: Some(node),
        }))
    }

    async fn node_group_get_options(
        &self,
        request: Request<proto::NodeGroupAutoscalingOptionsRequest>,
    ) -> Answer<proto::NodeGroupAutoscalingOptionsResponse> {
        let proto::NodeGroupAutoscalingOptionsRequest { id, defaults } = request.into_inner();
        let node_group_autoscaling_options = match self.group(&id)?.options() {
            Some(options) => Some(wire::to_options(&options, &defaults.ok_or_else(|| status::missing("defaults"))?)),
            None => None,
        };
        Ok(Response::new(proto::NodeGroupAutoscalingOptionsResponse { node_group_autoscaling_options }))
    }
}
