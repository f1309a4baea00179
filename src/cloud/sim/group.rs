//! One simulated group and its machines.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Api,
    config::{GroupConfig, Shortage},
};
use crate::{
    cloud::{
        Accepted, Bounds, CloudError, FailedLaunch, Failure, FailureKind, GroupHandle, GroupState, Growth, Instance,
        InstanceId, InstanceState, Observation, Style,
    },
    node::Template,
};

pub struct Group {
    config: GroupConfig,
    /// Also the start of its machines' ids.
    resource: String,
    /// Machines take as long to shut down.
    boot_time: Duration,
    api: Api,
    pool: Mutex<Pool>,
}

#[derive(Default)]
struct Pool {
    size: u32,
    /// Each with the time at which it has booted.
    live: Vec<(InstanceId, Instant)>,
    /// Each with the time at which it is gone.
    leaving: Vec<(InstanceId, Instant)>,
    launched: u64,
    failed_launches: u64,
}

impl Group {
    pub fn new(cloud: &str, config: GroupConfig, boot_time: Duration, api: Api) -> Self {
        let pool = Mutex::new(Pool { size: config.size(), ..Pool::default() });
        let group = Self { resource: format!("sim://{cloud}/{}", config.name), config, boot_time, api, pool };
        group.converge(&mut group.pool.lock(), Instant::now());
        group
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    /// Launches what the stock allows or, like any cloud whose size has fallen below its machines, picks victims.
    fn converge(&self, pool: &mut Pool, done_at: Instant) {
        let possible = pool.size.min(self.config.stock.unwrap_or(u32::MAX)) as usize;
        while pool.live.len() < possible {
            pool.launched += 1;
            pool.live.push((format!("{}-{}", self.resource, pool.launched).into(), done_at));
        }
        let victims = pool.live.drain(..pool.live.len() - possible);
        pool.leaving.extend(victims.map(|(id, _)| (id, done_at)));
        pool.failed_launches += u64::from(possible < pool.size as usize);
    }

    pub fn observe(self: &Arc<Self>) -> Observation {
        let (mut pool, now) = (self.pool.lock(), Instant::now());
        pool.leaving.retain(|(_, gone_at)| now < *gone_at);
        let live = pool.live.iter().map(|(id, booted_at)| Instance {
            id: id.clone(),
            state: if now < *booted_at { InstanceState::Creating } else { InstanceState::Running },
        });
        let leaving = pool.leaving.iter().map(|(id, _)| Instance { id: id.clone(), state: InstanceState::Deleting });
        let failed_launch = (pool.live.len() < pool.size as usize).then(|| FailedLaunch {
            id: pool.failed_launches.to_string(),
            age: Duration::ZERO,
            failure: self.shortage(),
        });
        let state = GroupState {
            resource: self.resource.clone(),
            bounds: Bounds { min: self.config.min, max: self.config.max },
            size: pool.size,
            instances: live.chain(leaving).collect(),
            style: Style { growth: Growth::Absolute, delete_batch: 100, delete_is_repeatable: true },
            floor: Some(self.config.min),
            failed_launch,
            ..GroupState::default()
        };
        Observation { state, handle: self.clone() }
    }

    fn shortage(&self) -> Failure {
        let (machine_type, zone) = (self.config.machine_type(), self.config.zone());
        match self.config.shortage {
            Shortage::Stockout => Failure::new(
                FailureKind::Stockout,
                "OutOfStock",
                &format!("{zone} has no more {machine_type} machines"),
            ),
            Shortage::Quota => {
                Failure::new(FailureKind::Limit, "QuotaExceeded", &format!("the quota of {machine_type} is used up"))
            }
            Shortage::Misconfigured => {
                Failure::new(FailureKind::Other, "InvalidConfiguration", "the group's image does not exist")
            }
        }
    }
}

#[async_trait]
impl GroupHandle for Group {
    async fn template(&self) -> Result<Template, CloudError> {
        super::template::build(&self.config)
    }

    async fn resize(&self, size: u32, _request: Uuid) -> Result<Accepted, CloudError> {
        let act = || {
            if size > self.config.max {
                return Err(CloudError::refused(
                    "AboveMax",
                    &format!("{size} is above the max of {}", self.config.max),
                ));
            }
            let mut pool = self.pool.lock();
            pool.size = size;
            self.converge(&mut pool, Instant::now() + self.boot_time);
            Ok(Accepted::default())
        };
        self.api.call("resize", act).await
    }

    async fn delete(&self, instances: &[InstanceId], _request: Uuid) -> Result<Accepted, CloudError> {
        let act = || {
            let (pool, done_at) = (&mut *self.pool.lock(), Instant::now() + self.boot_time);
            for (id, _) in pool.live.extract_if(.., |(id, _)| instances.contains(id)) {
                pool.size -= 1;
                pool.leaving.push((id, done_at));
            }
            self.converge(pool, done_at);
            Ok(Accepted::default())
        };
        self.api.call("delete", act).await
    }
}
