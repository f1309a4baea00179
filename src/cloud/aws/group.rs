//! Writes to one group. Only a launch has a request id, and AWS has no operations to follow.

use std::sync::Arc;

use async_trait::async_trait;
use uuid::Uuid;

use super::{
    account::Account, activities::Listed, errors, growth, state, template::Blueprint, terminate::terminate,
    weights::Weight,
};
use crate::{
    cloud::{Accepted, CloudError, GroupHandle, InstanceId, Launches, Order, Quiet},
    node::Template,
};

pub struct Group {
    pub account: Arc<Account>,
    pub name: String,
    pub weight: Option<Weight>,
    pub blueprint: Blueprint,
    pub listed: Listed,
    pub grows_by_name: bool,
}

#[async_trait]
impl GroupHandle for Group {
    async fn template(&self) -> Result<Template, CloudError> {
        self.blueprint.build(&self.account).await
    }

    async fn launches(&self) -> Result<Launches, CloudError> {
        Ok(self.listed.launches(&self.account.client.activities(&self.name).await?))
    }

    fn quiet(&self) -> Quiet {
        let (reads, writes) = self.account.client.quiet();
        Quiet { growth: if self.grows_by_name { writes } else { reads.max(writes) }, deletes: reads.max(writes) }
    }

    async fn resize(&self, size: u32, _: Uuid) -> Result<Accepted, CloudError> {
        self.account.client.set_desired_capacity(&self.name, self.units_of(size)?).await?;
        Ok(Accepted::default())
    }

    async fn create(&self, order: &Order, request: Uuid) -> Result<Accepted, CloudError> {
        let (capacity, zone) = (self.units_of(order.count)?, order.zone.as_deref());
        let reply = self.account.client.launch(&self.name, capacity, zone, request).await;
        growth::outcome(&reply.map_err(errors::of_launch_call)?, order)
    }

    async fn delete(&self, instances: &[InstanceId], _: Uuid) -> Result<Accepted, CloudError> {
        terminate(&self.account.client, &self.name, instances, self.grows_by_name).await
    }
}

impl Group {
    fn units_of(&self, machines: u32) -> Result<i32, CloudError> {
        let units = self.weight.ok_or_else(state::unequal_weights)?.units_of(machines);
        units.ok_or_else(|| CloudError::refused("TooLarge", "the size is beyond what AWS can count"))
    }
}
