//! Writes to one scale set.

use std::sync::Arc;

use async_trait::async_trait;
use uuid::Uuid;

use super::{account::Account, errors, limits::SetLimits, operation::Monitor, scale_set::ScaleSet, template};
use crate::{
    cloud::{Accepted, CloudError, ErrorKind, GroupHandle, InstanceId, Progress, Quiet},
    node::Template,
};

pub struct Group {
    pub account: Arc<Account>,
    pub limits: Arc<SetLimits>,
    /// As the read showed it, ETag and all.
    pub set: ScaleSet,
}

#[async_trait]
impl GroupHandle for Group {
    async fn template(&self) -> Result<Template, CloudError> {
        let (Account { client, machine_types, assumptions, .. }, blueprint) = (&*self.account, &self.set.blueprint);
        let machines = machine_types.find(client, &blueprint.region, &blueprint.vm_sizes).await;
        Ok(template::build(blueprint, &machines, assumptions))
    }

    fn quiet(&self) -> Quiet {
        self.account.client.quiet(&self.set, &self.limits)
    }

    async fn resize(&self, size: u32, _request: Uuid) -> Result<Accepted, CloudError> {
        self.account.client.set_capacity(&self.set, size, &self.limits).await
    }

    async fn delete(&self, instances: &[InstanceId], _request: Uuid) -> Result<Accepted, CloudError> {
        let names = instances.iter().map(|id| self.name_of(id)).collect::<Result<Vec<_>, _>>()?;
        let delete = |force| self.account.client.delete_vms(&self.set, &names, force, &self.limits);
        let force = self.account.force_delete && !self.set.on_dedicated_hosts;
        match delete(force).await {
            // Isolated sizes refuse to be forced, and nothing in the set or its SKU says that a size is one.
            Err(error)
                if force && matches!(error.kind, ErrorKind::Refused(_)) && error.code() == errors::NOT_ALLOWED =>
            {
                delete(false).await
            }
            outcome => outcome,
        }
    }

    async fn progress(&self, operation: &str) -> Result<Progress, CloudError> {
        self.account.client.progress(&Monitor::from_handle(operation)?).await
    }
}

impl Group {
    /// Another set's id must never be cut down to its number.
    fn name_of(&self, id: &InstanceId) -> Result<String, CloudError> {
        self.set.vm(id.as_str()).map(|vm| vm.name.to_owned()).ok_or_else(|| {
            CloudError::refused("ForeignInstance", &format!("{id:?} is not a VM of scale set {}", self.set.name))
        })
    }
}
