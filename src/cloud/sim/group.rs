//! One simulated group and its machines.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::config::{Fault, GroupConfig, Shortage};
use crate::cloud::{
    Accepted, Bounds, CloudError, ErrorKind, FailedLaunch, Failure, FailureKind, GroupState, GrowBy, Growth, Instance,
    InstanceId, InstanceState, Launches, Lowering, Meter, Style,
};

pub struct Group {
    /// Also the start of its machines' ids.
    pub resource: String,
    pub pool: Mutex<Pool>,
}

pub struct Setup {
    pub config: GroupConfig,
    /// Machines take as long to shut down.
    pub boot_time: Duration,
    pub grow_by: GrowBy,
    pub api: Api,
}

#[derive(Clone)]
pub struct Api {
    pub latency: Duration,
    pub meter: Meter,
}

pub struct Pool {
    pub setup: Arc<Setup>,
    pub size: u32,
    /// Each with the time at which it has booted.
    pub live: Vec<(InstanceId, Instant)>,
    /// Each with the time at which it is gone.
    pub leaving: Vec<(InstanceId, Instant)>,
    launched: u64,
    failed_launches: u64,
    /// Machines that the cloud picked and removed because the size fell below them.
    victims: Vec<InstanceId>,
    pub writes: u64,
    /// A repeat gets the same answer.
    pub last_launch: Option<(Uuid, Accepted)>,
}

impl Api {
    /// The call takes effect half-way through its time, as if it had to travel there and back.
    pub async fn call<T>(
        &self,
        name: &'static str,
        act: impl FnOnce() -> Result<T, CloudError>,
    ) -> Result<T, CloudError> {
        let travel = async || {
            if !self.latency.is_zero() {
                sleep(self.latency / 2).await;
            }
        };
        let request = async {
            travel().await;
            let result = act();
            travel().await;
            result
        };
        self.meter.call(name, &[], request).await
    }
}

impl Group {
    pub fn new(resource: String, setup: Arc<Setup>) -> Self {
        let (size, (live, leaving, victims)) = (setup.config.size(), Default::default());
        let mut pool =
            Pool { setup, size, live, leaving, launched: 0, failed_launches: 0, victims, writes: 0, last_launch: None };
        pool.converge(&resource, Instant::now());
        Self { resource, pool: Mutex::new(pool) }
    }

    pub fn set_up(&self, setup: &Arc<Setup>) {
        let mut pool = self.pool.lock();
        let old = std::mem::replace(&mut pool.setup, setup.clone());
        if (old.config.stock, old.config.fault) != (setup.config.stock, setup.config.fault) {
            pool.converge(&self.resource, Instant::now() + setup.boot_time);
        }
    }

    pub fn state(&self) -> Result<GroupState, CloudError> {
        let (mut pool, now) = (self.pool.lock(), Instant::now());
        pool.check_reachable()?;
        pool.leaving.retain(|(_, gone_at)| now < *gone_at);
        let live = pool.live.iter().map(|(id, booted_at)| Instance {
            id: id.clone(),
            state: if now < *booted_at { InstanceState::Creating } else { InstanceState::Running },
        });
        let leaving = pool.leaving.iter().map(|(id, _)| Instance { id: id.clone(), state: InstanceState::Deleting });
        let failed = (pool.live.len() < pool.size as usize && !pool.has(Fault::Stalled)).then(|| FailedLaunch {
            id: pool.failed_launches.to_string(),
            age: Duration::ZERO,
            failure: pool.shortage(),
        });
        let (growth, why_growth) = match pool.setup.grow_by {
            GrowBy::Launch => (Growth::Launched { batch: 100 }, "growBy says so"),
            GrowBy::Resize => (Growth::Conditional, "growBy is not launch"),
        };
        let config = &pool.setup.config;
        Ok(GroupState {
            resource: self.resource.clone(),
            bounds: Bounds { min: config.min, max: config.max },
            size: pool.size,
            instances: Some(live.chain(leaving).collect()),
            style: Style { growth, delete_batch: 100, delete_is_repeatable: true },
            why_growth,
            zones: vec![(config.zone().to_owned(), pool.live.len() as u32)],
            lowering: Lowering::DownTo(config.min),
            launches: Some(Launches { failed, ..Launches::default() }),
            unfit: pool
                .has(Fault::Unfit)
                .then(|| Failure::new(FailureKind::Other, "Unfit", "it has the fault unfit; remove that")),
            ..GroupState::default()
        })
    }

    /// The only way to see what the cloud itself holds, since it lives inside the server.
    pub fn log_state(&self) {
        if tracing::enabled!(tracing::Level::DEBUG) {
            let pool = self.pool.lock();
            let (group, size, writes, victims) =
                (pool.setup.config.name.clone(), pool.size, pool.writes, pool.victims.clone());
            let machines: Vec<_> = pool.live.iter().map(|(id, _)| id.clone()).collect();
            drop(pool);
            tracing::debug!(group, size, ?machines, ?victims, writes, "the simulated cloud holds");
        }
    }
}

impl Pool {
    pub fn has(&self, fault: Fault) -> bool {
        self.setup.config.fault == Some(fault)
    }

    pub fn check_reachable(&self) -> Result<(), CloudError> {
        if self.has(Fault::Unreachable) {
            return Err(CloudError::new(ErrorKind::NotApplied, "Unreachable", "the connection was refused"));
        }
        Ok(())
    }

    pub fn stock(&self) -> u32 {
        self.setup.config.stock.unwrap_or(u32::MAX)
    }

    /// Launches what the stock allows or, like any cloud whose size has fallen below its machines, picks victims.
    pub fn converge(&mut self, resource: &str, done_at: Instant) {
        let possible = self.size.min(self.stock()) as usize;
        while self.live.len() < possible && !self.has(Fault::Stalled) {
            self.launched += 1;
            self.live.push((format!("{resource}-{}", self.launched).into(), done_at));
        }
        let above_size = self.live.len().saturating_sub(self.size as usize);
        self.victims.extend(self.live[..above_size].iter().map(|(id, _)| id.clone()));
        let gone = self.live.drain(..self.live.len().saturating_sub(possible));
        self.leaving.extend(gone.map(|(id, _)| (id, done_at)));
        self.failed_launches += u64::from(possible < self.size as usize);
    }

    pub fn shortage(&self) -> Failure {
        let config = &self.setup.config;
        let (machine_type, zone) = (config.machine_type(), config.zone());
        match config.shortage {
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
