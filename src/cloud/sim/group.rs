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
        Accepted, Bounds, CloudError, ErrorKind, FailedLaunch, Failure, FailureKind, GroupHandle, GroupState, GrowBy,
        Growth, Instance, InstanceId, InstanceState, Launches, Observation, Order, Style,
    },
    node::Template,
};

pub struct Group {
    config: GroupConfig,
    /// Also the start of its machines' ids.
    resource: String,
    /// Machines take as long to shut down.
    boot_time: Duration,
    grow_by: GrowBy,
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
    /// Machines that the cloud picked and removed because the size fell below them.
    victims: Vec<InstanceId>,
    writes: u64,
    /// A repeat gets the same answer.
    last_launch: Option<(Uuid, Accepted)>,
}

/// The group, with the size that a read showed.
struct Handle {
    group: Arc<Group>,
    size: u32,
}

impl Group {
    pub fn new(cloud: &str, config: GroupConfig, boot_time: Duration, grow_by: GrowBy, api: Api) -> Self {
        let pool = Mutex::new(Pool { size: config.size(), ..Pool::default() });
        let group = Self { resource: format!("sim://{cloud}/{}", config.name), config, boot_time, grow_by, api, pool };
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
        for (id, _) in pool.live.drain(..pool.live.len() - possible) {
            pool.victims.push(id.clone());
            pool.leaving.push((id, done_at));
        }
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
        let failed = (pool.live.len() < pool.size as usize).then(|| FailedLaunch {
            id: pool.failed_launches.to_string(),
            age: Duration::ZERO,
            failure: self.shortage(),
        });
        let (growth, why_growth) = match self.grow_by {
            GrowBy::Launch => (Growth::Launched { batch: 100 }, "growBy says so"),
            GrowBy::Resize => (Growth::Conditional, "growBy is not launch"),
        };
        let state = GroupState {
            resource: self.resource.clone(),
            bounds: Bounds { min: self.config.min, max: self.config.max },
            size: pool.size,
            instances: Some(live.chain(leaving).collect()),
            style: Style { growth, delete_batch: 100, delete_is_repeatable: true },
            why_growth,
            zones: vec![(self.config.zone().to_owned(), pool.live.len() as u32)],
            floor: Some(self.config.min),
            launches: Some(Launches { failed, ..Launches::default() }),
            ..GroupState::default()
        };
        Observation { state, handle: Arc::new(Handle { group: self.clone(), size: pool.size }) }
    }

    /// The only way to see what the cloud itself holds, since it lives inside the server.
    pub fn log_state(&self) {
        if tracing::enabled!(tracing::Level::DEBUG) {
            let pool = self.pool.lock();
            let (size, writes, victims) = (pool.size, pool.writes, pool.victims.clone());
            let machines: Vec<_> = pool.live.iter().map(|(id, _)| id.clone()).collect();
            drop(pool);
            tracing::debug!(group = self.name(), size, ?machines, ?victims, writes, "the simulated cloud holds");
        }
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
impl GroupHandle for Handle {
    async fn template(&self) -> Result<Template, CloudError> {
        super::template::build(&self.group.config)
    }

    async fn resize(&self, size: u32, _request: Uuid) -> Result<Accepted, CloudError> {
        let group = &self.group;
        let act = || {
            let mut pool = group.pool.lock();
            pool.writes += 1;
            if size > group.config.max {
                let message = format!("{size} is above the max of {}", group.config.max);
                return Err(CloudError::refused("AboveMax", &message));
            }
            if pool.size != self.size {
                return Err(CloudError::new(
                    ErrorKind::NotApplied,
                    "Changed",
                    "the size has changed since it was read",
                ));
            }
            pool.size = size;
            group.converge(&mut pool, Instant::now() + group.boot_time);
            Ok(Accepted::default())
        };
        group.api.call("resize", act).await
    }

    async fn create(&self, order: &Order, request: Uuid) -> Result<Accepted, CloudError> {
        let group = &self.group;
        let act = || {
            let mut pool = group.pool.lock();
            pool.writes += 1;
            if let Some((_, answer)) = pool.last_launch.as_ref().filter(|(known, _)| *known == request) {
                return Ok(answer.clone());
            }
            let before = pool.live.len();
            let launched = order.count.min(group.config.stock.unwrap_or(u32::MAX).saturating_sub(before as u32));
            pool.size += launched;
            group.converge(&mut pool, Instant::now() + group.boot_time);
            let shortage = group.shortage();
            let refusal = CloudError::new(ErrorKind::Refused(shortage.kind()), shortage.code(), shortage.message());
            let answer = Accepted {
                created: pool.live.iter().skip(before).map(|(id, _)| id.clone()).collect(),
                not_created: vec![refusal; (order.count - launched) as usize],
                ..Accepted::default()
            };
            pool.last_launch = Some((request, answer.clone()));
            Ok(answer)
        };
        group.api.call("launch", act).await
    }

    async fn delete(&self, instances: &[InstanceId], _request: Uuid) -> Result<Accepted, CloudError> {
        let group = &self.group;
        let act = || {
            let (pool, done_at) = (&mut *group.pool.lock(), Instant::now() + group.boot_time);
            pool.writes += 1;
            for (id, _) in pool.live.extract_if(.., |(id, _)| instances.contains(id)) {
                pool.size -= 1;
                pool.leaving.push((id, done_at));
            }
            group.converge(pool, done_at);
            Ok(Accepted::default())
        };
        group.api.call("delete", act).await
    }
}
