//! One simulated group and its machines.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::config::{Config, Fault, GroupConfig, Shortage};
use crate::cloud::{
    Activity, Bounds, CloudError, ErrorKind, FailedLaunch, Failure, FailureKind, GroupState, GrowBy, Habits, Instance,
    InstanceId, InstanceState, Launching, Lowering, MachineList, Meter, Notes, RequestId, Restrictions, SharedLimit,
    Size,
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
    pub launch_time: Duration,
    read_lag: Duration,
    pub keeps_size: bool,
    pub launches: bool,
    parallel: u32,
    cpu_limit: Option<u32>,
    pub api: Api,
}

pub struct Machine {
    pub id: InstanceId,
    pub start: Arc<Start>,
}

/// What the machines that were started together have in common.
pub struct Start {
    pub launch: Option<RequestId>,
    /// When reads begin to show them, and when they have booted.
    listed: Instant,
    booted: Instant,
}

#[derive(Clone)]
pub struct Api {
    pub latency: Duration,
    pub meter: Meter,
}

pub struct Pool {
    pub setup: Arc<Setup>,
    /// With no size, how many machines it has.
    pub size: u32,
    pub live: Vec<Machine>,
    /// Each with when reads begin to show it as leaving, and when they no longer show it.
    leaving: Vec<(Machine, Instant, Instant)>,
    launched: u64,
    failed_launches: u64,
    /// Machines that the cloud picked and removed because the size fell below them.
    victims: Vec<InstanceId>,
    pub writes: u64,
}

impl Setup {
    pub fn new(cloud: &Config, group: &GroupConfig, api: &Api) -> Self {
        let keeps_size = cloud.keeps_size != Some(false);
        Self {
            config: group.clone(),
            boot_time: cloud.boot_time.unwrap_or(Duration::from_secs(1)),
            launch_time: cloud.launch_time,
            read_lag: cloud.read_lag,
            keeps_size,
            launches: !keeps_size || cloud.grow_by == Some(GrowBy::Launch),
            parallel: cloud.parallel.unwrap_or(1),
            cpu_limit: cloud.cpu_limit,
            api: api.clone(),
        }
    }

    /// The usual ones, with its own delays on top.
    fn habits(&self) -> Habits {
        let usual = Habits::default();
        Habits {
            read_lag: usual.read_lag + self.read_lag,
            lands_within: usual.lands_within + self.read_lag + self.launch_time,
            launch_time: usual.launch_time + self.launch_time,
            writes_at_once: self.parallel as usize,
            delete_batch: 100,
            delete_is_repeatable: true,
        }
    }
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
        let mut pool = Pool { setup, size, live, leaving, launched: 0, failed_launches: 0, victims, writes: 0 };
        pool.converge(&resource, None);
        let start = Arc::new(Start { launch: None, listed: Instant::now(), booted: Instant::now() });
        pool.live.iter_mut().for_each(|machine| machine.start = start.clone());
        Self { resource, pool: Mutex::new(pool) }
    }

    pub fn set_up(&self, setup: &Arc<Setup>) {
        let mut pool = self.pool.lock();
        let old = std::mem::replace(&mut pool.setup, setup.clone());
        if (old.config.stock, old.config.fault) != (setup.config.stock, setup.config.fault) {
            pool.converge(&self.resource, None);
        }
    }

    pub fn state(&self) -> Result<GroupState, CloudError> {
        let (mut pool, now) = (self.pool.lock(), Instant::now());
        pool.check_reachable()?;
        pool.leaving.retain(|(_, _, gone)| now < *gone);
        let Setup { config, keeps_size, launches, launch_time, cpu_limit, .. } = &*pool.setup;
        let all = pool.live.iter().map(|it| (it, false)).chain(pool.leaving.iter().map(|it| (&it.0, it.1 <= now)));
        let instances = all.filter(|(machine, _)| machine.start.listed <= now).map(|(machine, is_leaving)| {
            let staying = if now < machine.start.booted { InstanceState::Creating } else { InstanceState::Running };
            let state = if is_leaving { InstanceState::Deleting } else { staying };
            Instance { id: machine.id.clone(), state, launch: machine.start.launch.map(Into::into) }
        });
        let zones = vec![(config.zone().to_owned(), pool.live.len() as u32)];
        let unfit = Failure::new(FailureKind::Other, "Unfit", "it has the fault unfit; remove that");
        let each = config.cpus().as_f64().ceil() as u64;
        let shared_limit =
            cpu_limit.map(|most| SharedLimit { name: "the entry's CPUs".into(), most: most.into(), each });
        let why_growth = match (keeps_size, launches) {
            (false, _) => "it keeps no size",
            (true, true) => "growBy says so",
            (true, false) => "growBy is not launch",
        };
        Ok(GroupState {
            resource: self.resource.clone(),
            bounds: Bounds { min: config.min, max: config.max },
            machines: Some(MachineList { instances: instances.collect(), ..MachineList::default() }),
            size: keeps_size.then(|| pool.kept_size()),
            launching: launches.then(|| Launching {
                batch: 100,
                zones,
                answers_at_once: launch_time.is_zero(),
                is_sent_once: false,
            }),
            habits: pool.setup.habits(),
            restrictions: Restrictions {
                unfit: pool.has(Fault::Unfit).then_some(unfit),
                shared_limit,
                ..Restrictions::default()
            },
            notes: Notes { why_growth, ..Notes::default() },
            ..GroupState::default()
        })
    }

    /// The only way to see what the cloud itself holds, since it lives inside the server.
    pub fn log_state(&self) {
        if tracing::enabled!(tracing::Level::DEBUG) {
            let pool = self.pool.lock();
            let (group, size, writes, victims) =
                (pool.setup.config.name.clone(), pool.size, pool.writes, pool.victims.clone());
            let machines: Vec<_> = pool.live.iter().map(|machine| machine.id.clone()).collect();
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

    fn kept_size(&self) -> Size {
        let is_short = self.live.len() < self.size as usize && !self.has(Fault::Stalled);
        let failed =
            FailedLaunch { id: self.failed_launches.to_string(), age: Duration::ZERO, failure: self.shortage() };
        Size {
            machines: self.size,
            is_conditional: !self.setup.launches,
            is_fallback: true,
            lowering: Lowering::DownTo(self.setup.config.min),
            activity: Some(Activity { failed: is_short.then_some(failed), ..Activity::default() }),
            ..Size::default()
        }
    }

    /// Launches what the stock allows or, like any cloud whose size has fallen below its machines, picks victims.
    pub fn converge(&mut self, resource: &str, launch: Option<RequestId>) {
        let (possible, listed) = (self.size.min(self.stock()) as usize, Instant::now() + self.setup.read_lag);
        let start = Arc::new(Start { launch, listed, booted: listed + self.setup.boot_time });
        while self.live.len() < possible && !self.has(Fault::Stalled) {
            self.launched += 1;
            let id = format!("{resource}-{}", self.launched).into();
            self.live.push(Machine { id, start: start.clone() });
        }
        let above_size = self.live.len().saturating_sub(self.size as usize);
        self.victims.extend(self.live[..above_size].iter().map(|machine| machine.id.clone()));
        let mut too_many = 0..self.live.len().saturating_sub(possible);
        self.remove(|_| too_many.next().is_some());
        self.failed_launches += u64::from(possible < self.size as usize);
        if !self.setup.keeps_size {
            self.size = self.live.len() as u32;
        }
    }

    /// Gives how many were chosen.
    pub fn remove(&mut self, mut chosen: impl FnMut(&Machine) -> bool) -> u32 {
        let (shown, before) = (Instant::now() + self.setup.read_lag, self.live.len());
        let gone = self.live.extract_if(.., |machine| chosen(machine));
        self.leaving.extend(gone.map(|machine| (machine, shown, shown + self.setup.boot_time)));
        (before - self.live.len()) as u32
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
