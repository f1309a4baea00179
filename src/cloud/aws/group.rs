//! Writes to one group. AWS has no request ids for them, and no operations to follow.

use std::sync::Arc;

use async_trait::async_trait;
use uuid::Uuid;

use super::{Account, activities::Listed, errors, provider_id, state, template::Blueprint, weights::Weight};
use crate::{
    cloud::{Accepted, CloudError, ErrorKind, GroupHandle, InstanceId, Launches, Quiet},
    node::Template,
};

pub struct Group {
    pub account: Arc<Account>,
    pub name: String,
    pub weight: Option<Weight>,
    pub blueprint: Blueprint,
    pub listed: Listed,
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
        let quiet = self.account.client.quiet();
        Quiet { growth: quiet, deletes: quiet }
    }

    async fn resize(&self, size: u32, _: Uuid) -> Result<Accepted, CloudError> {
        let capacity = self.weight.ok_or_else(state::unequal_weights)?.units_of(size);
        let capacity =
            capacity.ok_or_else(|| CloudError::refused("TooLarge", "the size is beyond what AWS can count"))?;
        self.account.client.set_desired_capacity(&self.name, capacity).await?;
        Ok(Accepted::default())
    }

    async fn delete(&self, instances: &[InstanceId], _: Uuid) -> Result<Accepted, CloudError> {
        let instance = match instances {
            [id] => provider_id::instance_of(id),
            _ => None,
        };
        let instance = instance.ok_or_else(|| CloudError::refused("InvalidRequest", "expected one EC2 instance"))?;
        self.confirm_counted(&instance).await?;
        self.account.client.terminate(&instance).await?;
        Ok(Accepted::default())
    }
}

impl Group {
    /// A terminate names no group, and lowers the size even for a machine that has just stopped counting towards it.
    /// AWS would then remove a second machine of its own choosing.
    async fn confirm_counted(&self, instance: &str) -> Result<(), CloudError> {
        let membership = self.account.client.membership(instance).await.map_err(|mut error| {
            if matches!(error.kind, ErrorKind::Unknown | ErrorKind::NotFound) {
                error.kind = ErrorKind::NotApplied;
            }
            error
        })?;
        // The look-up may trail a launch. If the instance is really gone, the terminate says so and changes nothing.
        let Some(membership) = membership else { return Ok(()) };
        let group = membership.auto_scaling_group_name().unwrap_or_default();
        let lifecycle = membership.lifecycle_state().unwrap_or_default();
        if group == self.name && state::fills_capacity(lifecycle) {
            return Ok(());
        }
        Err(errors::not_found(&format!("{instance} is now {lifecycle} in {group}, and was left alone")))
    }
}
