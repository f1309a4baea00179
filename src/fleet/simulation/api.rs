//! The model cloud as a backend: calls that take time, fail, and show the past.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::world::{self, Kind, MAX, State, World, stockout};
use crate::{
    cloud::{
        Accepted, Bounds, Cloud, CloudError, ErrorKind, FailedLaunch, GroupHandle, GroupState, Growth, Instance,
        InstanceId, InstanceState, Listing, Observation, Operation, Progress, Reading, Style,
    },
    node::{Quantity, Template, resource},
};

/// How long a call that gets no answer takes to fail.
const TIMEOUT: Duration = Duration::from_secs(20);

/// A cloud with one group, called `g`.
#[derive(Clone)]
pub struct Model {
    world: Arc<Mutex<World>>,
    /// The answers that a cloud with request ids gives again.
    answered: Arc<Mutex<HashMap<Uuid, Accepted>>>,
}

impl Model {
    pub fn new(kind: Kind, min: u32, size: u32, seed: u64) -> Self {
        let world = World::new(kind, min, size, fastrand::Rng::with_seed(seed));
        Self { world: Arc::new(Mutex::new(world)), answered: Arc::default() }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.world.lock();
        world.catch_up();
        world
    }

    async fn call<T>(&self, act: impl FnOnce(&mut World) -> Result<T, CloudError>) -> Result<T, CloudError> {
        let latency = || {
            let mut world = self.world();
            let share = 0.5 + world.random.f64() / 2.0;
            sleep(world.faults.latency.mul_f64(share))
        };
        latency().await;
        let answer = {
            let world = &mut *self.world();
            world.referee.counts.calls += 1;
            if let Some(error) = &world.faults.outage {
                Some(Err(error.clone()))
            } else if world.chance(world.faults.throttle) {
                let retry_after = world.chance(0.3).then(|| Duration::from_secs(world.random.u64(1..90)));
                Some(Err(CloudError::new(ErrorKind::Throttled { retry_after }, "Throttled", "")))
            } else if world.chance(world.faults.lose_request) {
                None
            } else {
                let answer = act(world);
                world.record(Instant::now());
                (!world.chance(world.faults.lose_reply)).then_some(answer)
            }
        };
        // Some losses are noticed at once, as a reset connection, and others only by the timeout.
        let times_out = answer.is_none() && self.world().random.bool();
        if times_out { sleep(TIMEOUT) } else { latency() }.await;
        answer.unwrap_or_else(|| Err(CloudError::new(ErrorKind::Unknown, "Lost", "")))
    }

    fn observe(&self, world: &mut World) -> Observation {
        let (moment, shown) = world.replica();
        let (list_moment, listed) =
            if world.kind == Kind::Absolute { (moment, shown.clone()) } else { world.replica() };
        let (moment, shown) =
            (moment.min(list_moment), State { machines: listed.machines.clone(), ..(*shown).clone() });
        let style = match world.kind {
            Kind::Absolute => Style::default(),
            Kind::Operation => Style { growth: Growth::Absolute, delete_batch: 10, delete_is_repeatable: true },
            Kind::Named => Style { growth: Growth::Named { batch: 2 }, delete_batch: 2, delete_is_repeatable: true },
        };
        let state = GroupState {
            resource: "g".into(),
            bounds: Bounds { min: world.min, max: MAX },
            size: shown.size,
            instances: shown
                .machines
                .iter()
                .map(|it| Instance { id: it.id.clone(), state: it.state.clone() })
                .collect(),
            style,
            floor: (world.kind == Kind::Absolute).then_some(world.min),
            launching: shown.launching,
            failed_launch: shown.failed_at.map(|at| FailedLaunch {
                id: format!("{at:?}"),
                age: at.elapsed(),
                failure: stockout(),
            }),
            ..GroupState::default()
        };
        Observation { state, handle: Arc::new(Handle { model: self.clone(), moment, shown }) }
    }
}

#[async_trait]
impl Cloud for Model {
    async fn list(&self) -> Result<Listing, CloudError> {
        let groups = self.read("g").await?.map(|observation| ("g".to_owned(), Ok(observation)));
        Ok(Listing { groups: groups.into_iter().collect(), ..Listing::default() })
    }

    async fn read(&self, _: &str) -> Reading {
        self.call(|world| Ok((!world.faults.gone).then(|| self.observe(world)))).await
    }
}

struct Handle {
    model: Model,
    moment: Instant,
    shown: State,
}

impl Handle {
    /// `act` gives the machines that it created and those that it began to delete.
    async fn write(
        &self,
        request: Uuid,
        act: impl FnOnce(&mut World) -> Result<[Vec<InstanceId>; 2], CloudError>,
    ) -> Result<Accepted, CloudError> {
        let accept = |world: &mut World| {
            assert!(!std::mem::take(&mut world.faults.panic_in_next_write), "told to panic");
            if let Some(answer) = self.model.answered.lock().get(&request).filter(|_| world.kind == Kind::Named) {
                return Ok(answer.clone());
            }
            if world.chance(world.faults.refuse) {
                return Err(CloudError::refused("Refused", ""));
            }
            let [instances, deletes] = act(world)?;
            world.referee.counts.writes += 1;
            let operation = (world.kind != Kind::Absolute).then(|| {
                let ends = Instant::now() + Duration::from_secs(world.random.u64(1..45));
                world.operations.push(world::Operation {
                    ends,
                    progress: Progress::Running { retry_after: None },
                    deletes,
                });
                Operation { handle: (world.operations.len() - 1).to_string(), retry_after: None }
            });
            self.model
                .answered
                .lock()
                .insert(request, Accepted { operation: operation.clone(), instances: instances.clone() });
            Ok(Accepted { operation, instances })
        };
        self.model.call(accept).await
    }
}

#[async_trait]
impl GroupHandle for Handle {
    async fn template(&self) -> Result<Template, CloudError> {
        let mut template = Template::default();
        template.set_resource(resource::CPU, Quantity::from_units(2));
        template.set_resource(resource::MEMORY, Quantity::from_gib(8));
        self.model.call(|_| Ok(template)).await
    }

    async fn resize(&self, size: u32, request: Uuid) -> Result<Accepted, CloudError> {
        let act = |world: &mut World| {
            if world.kind == Kind::Operation && world.state.etag != self.shown.etag {
                return Err(CloudError::new(ErrorKind::NotApplied, "PreconditionFailed", ""));
            }
            if world.kind == Kind::Absolute && !(world.min..=MAX).contains(&size) {
                return Err(CloudError::refused("OutOfBounds", ""));
            }
            world.referee.resized(&world.state, size, &self.shown, (self.moment, world.faults.lag));
            world.state.set_size(size);
            Ok(Default::default())
        };
        self.write(request, act).await
    }

    async fn create(&self, count: u32, _: &[InstanceId], request: Uuid) -> Result<Accepted, CloudError> {
        let act = |world: &mut World| {
            world.referee.created(count);
            world.state.set_size(world.state.size + count);
            Ok([(0..count).map(|_| world.add_machine(InstanceState::Creating)).collect(), Vec::new()])
        };
        self.write(request, act).await
    }

    async fn delete(&self, instances: &[InstanceId], request: Uuid) -> Result<Accepted, CloudError> {
        let act = |world: &mut World| {
            let is_listed = |id: &InstanceId| world.state.machines.iter().any(|machine| machine.id == *id);
            if world.kind != Kind::Named && !instances.iter().all(is_listed) {
                return Err(CloudError::new(ErrorKind::NotFound, "NotFound", ""));
            }
            if world.kind == Kind::Absolute && world.state.size <= world.min {
                return Err(CloudError::refused("BelowMin", ""));
            }
            let mut deleted = Vec::new();
            for machine in world.state.machines.iter_mut().filter(|machine| instances.contains(&machine.id)) {
                let was_going =
                    std::mem::replace(&mut machine.state, InstanceState::Deleting) == InstanceState::Deleting;
                if !was_going || world.kind == Kind::Absolute {
                    world.referee.deleted(&machine.id, was_going);
                    deleted.push(machine.id.clone());
                }
            }
            world.state.set_size(world.state.size.saturating_sub(deleted.len() as u32));
            Ok([Vec::new(), deleted])
        };
        self.write(request, act).await
    }

    async fn progress(&self, operation: &str) -> Result<Progress, CloudError> {
        self.model.call(|world| Ok(world.operations[operation.parse::<usize>().unwrap()].progress.clone())).await
    }
}
