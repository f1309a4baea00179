//! The writes to a simulated group.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::sleep;

use super::{
    config::Fault,
    group::{Group, Pool, Setup},
    template,
};
use crate::{
    cloud::{Accepted, CloudError, ErrorKind, GroupHandle, InstanceId, Launch, Observation, Order, RequestId, Resize},
    node::Template,
};

/// The group, with the size that a read showed.
struct Handle {
    group: Arc<Group>,
    setup: Arc<Setup>,
    size: u32,
}

pub fn observe(group: &Arc<Group>) -> Result<Observation, CloudError> {
    let (state, setup) = (group.state()?, group.pool.lock().setup.clone());
    Ok(Observation { handle: Arc::new(Handle { group: group.clone(), setup, size: state.headcount() }), state })
}

impl Handle {
    async fn write(
        &self,
        name: &'static str,
        change: impl FnOnce(&mut Pool) -> Result<Accepted, CloudError>,
    ) -> Result<Accepted, CloudError> {
        let act = || {
            let mut pool = self.group.pool.lock();
            pool.check_reachable()?;
            pool.writes += 1;
            change(&mut pool)
        };
        self.setup.api.call(name, act).await
    }
}

fn denied(what: &str) -> CloudError {
    CloudError::new(ErrorKind::Denied, "AccessDenied", &format!("the right to {what} is missing"))
}

#[async_trait]
impl GroupHandle for Handle {
    async fn template(&self) -> Result<Template, CloudError> {
        template::build(&self.setup.config)
    }

    async fn delete(&self, instances: &[InstanceId], _request: RequestId) -> Result<Accepted, CloudError> {
        let delete = |pool: &mut Pool| {
            if pool.has(Fault::DeniesDeletes) {
                return Err(denied("delete"));
            }
            pool.size -= pool.remove(|machine| instances.contains(&machine.id));
            pool.converge(&self.group.resource, None);
            Ok(Accepted::default())
        };
        self.write("delete", delete).await
    }

    fn launcher(&self) -> Option<&dyn Launch> {
        self.setup.launches.then_some(self)
    }

    fn sizer(&self) -> Option<&dyn Resize> {
        self.setup.keeps_size.then_some(self)
    }
}

#[async_trait]
impl Resize for Handle {
    async fn resize(&self, size: u32, _request: RequestId) -> Result<Accepted, CloudError> {
        let resize = |pool: &mut Pool| {
            let max = pool.setup.config.max;
            if size > max {
                return Err(CloudError::refused("AboveMax", &format!("{size} is above the max of {max}")));
            }
            if pool.size != self.size {
                return Err(CloudError::new(
                    ErrorKind::NotApplied,
                    "Changed",
                    "the size has changed since it was read",
                ));
            }
            pool.size = size;
            pool.converge(&self.group.resource, None);
            if pool.has(Fault::Stalled) {
                return Err(CloudError::new(ErrorKind::Unknown, "Timeout", "the connection broke before the answer"));
            }
            Ok(Accepted::default())
        };
        self.write("resize", resize).await
    }
}

#[async_trait]
impl Launch for Handle {
    async fn launch(&self, order: &Order, request: RequestId) -> Result<Accepted, CloudError> {
        let made = |pool: &Pool| -> Vec<_> {
            pool.live.iter().filter(|machine| machine.start.launch == Some(request)).map(|it| it.id.clone()).collect()
        };
        let launch = |pool: &mut Pool| {
            if pool.has(Fault::DeniesLaunches) {
                return Err(denied("launch"));
            }
            if made(pool).is_empty() {
                let possible = order.count.min(pool.stock().saturating_sub(pool.live.len() as u32));
                pool.size += if pool.has(Fault::Miscounts) { order.count } else { possible };
                pool.converge(&self.group.resource, Some(request));
            }
            let (created, shortage) = (made(pool), pool.shortage());
            let refusal = CloudError::new(ErrorKind::Refused(shortage.kind()), shortage.code(), shortage.message());
            let not_created = vec![refusal; (order.count as usize).saturating_sub(created.len())];
            Ok(Accepted { created, not_created, ..Accepted::default() })
        };
        let answer = self.write("launch", launch).await?;
        if !answer.created.is_empty() {
            sleep(self.setup.launch_time).await;
        }
        Ok(answer)
    }
}
