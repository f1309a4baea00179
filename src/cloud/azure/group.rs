//! Writes to one scale set.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{
    account::Account,
    api::{errors, limits::SetLimits, operation::Monitor, scale_set::ScaleSet},
    template,
};
use crate::{
    cloud::{
        Accepted, CloudError, ErrorKind, GroupHandle, InstanceId, Launch, Operation, Progress, Quiet, RequestId, Resize,
    },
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

    fn launcher(&self) -> Option<&dyn Launch> {
        None
    }

    fn sizer(&self) -> Option<&dyn Resize> {
        Some(self)
    }

    async fn delete(&self, instances: &[InstanceId], _request: RequestId) -> Result<Accepted, CloudError> {
        let names = instances.iter().map(|id| self.name_of(id)).collect::<Result<Vec<_>, _>>()?;
        let delete = |force| self.account.client.delete_vms(&self.set, &names, force, &self.limits);
        let force = self.account.force_delete && !self.set.on_dedicated_hosts;
        let started = match delete(force).await {
            // Isolated sizes refuse to be forced, and nothing in the set or its SKU says that a size is one.
            Err(error)
                if force && matches!(error.kind, ErrorKind::Refused(_)) && error.code() == errors::NOT_ALLOWED =>
            {
                delete(false).await
            }
            outcome => outcome,
        };
        Ok(self.accepted(started?))
    }
}

#[async_trait]
impl Resize for Group {
    async fn resize(&self, size: u32, _request: RequestId) -> Result<Accepted, CloudError> {
        Ok(self.accepted(self.account.client.set_capacity(&self.set, size, &self.limits).await?))
    }
}

struct Running {
    account: Arc<Account>,
    monitor: Monitor,
}

#[async_trait]
impl Operation for Running {
    async fn progress(&self) -> Result<Progress, CloudError> {
        self.account.client.progress(&self.monitor).await
    }

    fn retry_after(&self) -> Option<Duration> {
        self.monitor.retry_after
    }
}

impl Group {
    fn accepted(&self, monitor: Option<Monitor>) -> Accepted {
        let operation = monitor.map(|monitor| Arc::new(Running { account: self.account.clone(), monitor }) as _);
        Accepted { operation, ..Accepted::default() }
    }

    /// Another set's id must never be cut down to its number.
    fn name_of(&self, id: &InstanceId) -> Result<String, CloudError> {
        self.set.vm(id.as_str()).map(|vm| vm.name.to_owned()).ok_or_else(|| {
            CloudError::refused("ForeignInstance", &format!("{id:?} is not a VM of scale set {}", self.set.name))
        })
    }
}
