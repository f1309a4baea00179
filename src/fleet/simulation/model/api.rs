//! The model cloud as a backend: calls that take time, fail, land late and show the past.

use std::{collections::HashSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};
use uuid::Uuid;

use super::{Ask, Kind, MAX, Read, Request, State, World, world::stockout};
use crate::{
    cloud::{
        Accepted, Bounds, Cloud, CloudError, ErrorKind, FailedLaunch, GroupHandle, GroupState, Growth, Idle, Instance,
        InstanceId, InstanceState, Launches, Listing, Observation, Order, Progress, Reading, Style, departure,
    },
    fleet::simulation::referee::SETTLED,
    node::{Quantity, Template, resource},
};

/// How long a call that gets no answer takes to fail.
const TIMEOUT: Duration = Duration::from_secs(20);

/// One server's way into the world.
#[derive(Clone)]
pub struct Model {
    world: Arc<Mutex<World>>,
    pub server: usize,
    told: Arc<Mutex<Told>>,
    garbling: Arc<Mutex<Garbling>>,
}

/// Kept for each client, since after a reload the old one's reads cannot vouch for what the new one selects.
#[derive(Default)]
struct Garbling {
    last: Option<Instant>,
    /// How many reads have begun and ended since then.
    whole_reads: u32,
}

/// What a server's reads have told it.
#[derive(Default)]
struct Told {
    size: u32,
    machines: HashSet<InstanceId>,
}

impl Model {
    pub fn new(kind: Kind, min: u32, size: u32, seed: u64) -> Self {
        let world = World::new(kind, min, size, fastrand::Rng::with_seed(seed));
        Self { world: Arc::new(Mutex::new(world)), server: 0, told: Arc::default(), garbling: Arc::default() }
    }

    pub fn for_server(&self, server: usize) -> Self {
        Self { server, told: Arc::default(), ..self.new_client() }
    }

    pub fn new_client(&self) -> Self {
        Self { garbling: Arc::default(), ..self.clone() }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.world.lock();
        world.catch_up();
        world
    }

    async fn travel(&self) {
        let time = {
            let mut world = self.world();
            let share = 0.5 + world.random.f64() / 2.0;
            world.faults.latency.mul_f64(share)
        };
        sleep(time).await;
    }

    fn stall(&self) -> Duration {
        let world = &mut *self.world();
        Duration::from_secs(if world.chance(world.faults.stall) { world.random.u64(1..15) } else { 0 })
    }

    /// Some losses are noticed at once, as a reset connection, and others only by the timeout.
    async fn lost(&self) -> CloudError {
        if self.world().random.bool() {
            sleep(TIMEOUT).await;
        }
        CloudError::new(ErrorKind::Unknown, "Lost", "")
    }

    async fn call<T>(&self, act: impl FnOnce(&mut World) -> Result<T, CloudError>) -> Result<T, CloudError> {
        self.travel().await;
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
                (!world.chance(world.faults.lose_reply)).then_some(answer)
            }
        };
        let Some(answer) = answer else { return Err(self.lost().await) };
        self.travel().await;
        answer
    }

    /// A request that has left goes on by itself, even if its sender dies.
    async fn send(&self, request: Request) -> Result<Accepted, CloudError> {
        let (model, sent) = (self.clone(), request.clone());
        let lateness = {
            let world = &mut *self.world();
            assert!(!std::mem::take(&mut world.faults.panic_in_next_write), "told to panic");
            world.referee.sent(&request);
            let most = SETTLED.saturating_sub(world.faults.lag);
            world.chance(world.faults.land_late).then(|| most.mul_f64(world.random.f64() * 0.99))
        };
        let answer = if let Some(lateness) = lateness {
            let (_calling, call_ended) = oneshot::channel::<()>();
            tokio::spawn(async move {
                call_ended.await.ok();
                sleep(lateness).await;
                let mut world = model.world();
                world.referee.counts.late_writes += u64::from(world.apply(&sent).is_ok());
            });
            Err(self.lost().await)
        } else {
            tokio::spawn(async move { model.call(|world| world.apply(&sent)).await }).await.unwrap()
        };
        self.world().referee.answered(&request, answer.as_ref().err());
        answer
    }

    /// The handle keeps what was true, so the referee holds the fleet to that.
    fn garble(&self, mut found: Option<Observation>, began: Instant) -> Option<Observation> {
        let (world, told, garbling) = (&mut *self.world(), &mut *self.told.lock(), &mut *self.garbling.lock());
        let state = &mut found.as_mut()?.state;
        let instances = state.instances.as_mut()?;
        garbling.whole_reads += u32::from(Some(began) > garbling.last);
        if garbling.whole_reads < 3 || !world.chance(world.faults.garble) {
            (told.size, told.machines) = (state.size, instances.iter().map(|it| it.id.clone()).collect());
            return found;
        }
        (garbling.last, garbling.whole_reads) = (Some(Instant::now()), 0);
        let staying = instances.iter().filter(|it| it.state != InstanceState::Deleting).count() as u32;
        let low_size = state.size.min(staying) / 2;
        match world.random.u8(0..3) {
            0 if staying > 0 && low_size != told.size => state.size = low_size,
            // No client could miss a machine that it has never been told of.
            1 => instances.retain(|it| !told.machines.contains(&it.id) || world.random.bool()),
            _ => return None,
        }
        found
    }

    fn observe(&self, world: &mut World, began: Instant) -> Observation {
        let mut shown = State::clone(&world.replica());
        if world.kind.has_operations() {
            shown.machines = world.replica().machines.clone();
        }
        world.referee.was_shown(self.server, &shown);
        let style = match world.kind {
            Kind::Size => Style::default(),
            Kind::Launched => Style { growth: Growth::Launched { batch: 2 }, ..Style::default() },
            Kind::SizeUnderEtag => Style { growth: Growth::Conditional, delete_batch: 10, delete_is_repeatable: true },
            Kind::SizeByOperation => Style { growth: Growth::Absolute, delete_batch: 10, delete_is_repeatable: true },
            Kind::Named => Style { growth: Growth::Named { batch: 2 }, delete_batch: 2, delete_is_repeatable: true },
        };
        let instances = shown.machines.iter().map(|it| Instance { id: it.id.clone(), state: it.state.clone() });
        let state = GroupState {
            resource: "g".into(),
            bounds: Bounds { min: world.min, max: MAX },
            size: shown.size,
            instances: Some(instances.collect()),
            style,
            zones: ["a", "b"]
                .into_iter()
                .filter(|_| world.kind == Kind::Launched)
                .map(|zone| (zone.into(), 0))
                .collect(),
            floor: (!world.kind.has_operations()).then_some(world.min),
            launches: world.kind.has_operations().then(Launches::default),
            ..GroupState::default()
        };
        Observation {
            state,
            handle: Arc::new(Handle { model: self.clone(), read: Mutex::new(Arc::new(Read { began, shown })) }),
        }
    }
}

#[async_trait]
impl Cloud for Model {
    async fn list(&self, _: &Idle) -> Result<Listing, CloudError> {
        let groups = self.read("g").await?.map(|observation| ("g".to_owned(), Ok(observation)));
        Ok(Listing { groups: groups.into_iter().collect(), ..Listing::default() })
    }

    async fn read(&self, _: &str) -> Reading {
        let began = Instant::now();
        let found = self.call(|world| Ok((!world.faults.gone).then(|| self.observe(world, began)))).await?;
        sleep(self.stall()).await;
        self.world().referee.was_read(self.server, began);
        Ok(self.garble(found, began))
    }
}

struct Handle {
    model: Model,
    read: Mutex<Arc<Read>>,
}

impl Handle {
    async fn write(&self, id: Uuid, ask: Ask) -> Result<Accepted, CloudError> {
        let (server, read) = (self.model.server, self.read.lock().clone());
        self.model.send(Request { server, id, ask, sent: Instant::now(), read }).await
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

    /// From here on, the referee takes these launches for part of what the read showed.
    async fn launches(&self) -> Result<Launches, CloudError> {
        let later = self.model.call(|world| Ok(world.replica())).await?;
        sleep(self.model.stall()).await;
        let mut read = self.read.lock();
        let unlisted = later.machines.iter().filter(|it| it.counts() && read.shown.machine(&it.id).is_none());
        let under_way = later.launching + unlisted.count() as u32;
        let shown = State { launching: under_way, launches_begun: later.launches_begun, ..read.shown.clone() };
        *read = Arc::new(Read { began: read.began, shown });
        let failed = |at: Instant| FailedLaunch { id: format!("{at:?}"), age: at.elapsed(), failure: stockout() };
        Ok(Launches { under_way, may_be_more: false, failed: later.failed_at.map(failed) })
    }

    async fn resize(&self, size: u32, request: Uuid) -> Result<Accepted, CloudError> {
        sleep(self.model.stall()).await;
        departure::clear()?;
        self.write(request, Ask::Resize(size)).await
    }

    async fn create(&self, order: &Order, request: Uuid) -> Result<Accepted, CloudError> {
        self.write(request, Ask::Create(order.count)).await
    }

    async fn delete(&self, instances: &[InstanceId], request: Uuid) -> Result<Accepted, CloudError> {
        // The AWS backend first looks whether the machine still counts, and that look can lag as well.
        let looks_first = !self.model.world().kind.has_operations();
        if looks_first && self.model.world().replica().machine(&instances[0]).is_some_and(|it| !it.counts()) {
            return Err(CloudError::new(ErrorKind::NotFound, "NotFound", ""));
        }
        self.write(request, Ask::Delete(instances.to_vec())).await
    }

    async fn progress(&self, operation: &str) -> Result<Progress, CloudError> {
        self.model.call(|world| Ok(world.operations[operation.parse::<usize>().unwrap()].progress.clone())).await
    }
}
