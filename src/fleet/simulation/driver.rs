//! Plays an erratic autoscaler, other people and bad luck; then lets things calm down and compares the books.

use std::{collections::HashSet, sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use super::{
    Faults, Kind, Model,
    referee::Verdict,
    world::{MAX, Machine},
};
use crate::{
    cloud::{InstanceId, InstanceState},
    fleet::{Doomed, Fleet, Group, Listed, NodeKind, Phase, ledger::placeholder_group, tests::start_fleet},
};

const STEPS: u32 = 80;

/// Longer than any promise lives.
const CALM: Duration = Duration::from_mins(22);

struct Driver {
    model: Model,
    fleet: Fleet,
    random: fastrand::Rng,
    /// The autoscaler acts on a list that may be old.
    cached: Vec<Listed>,
    listed_placeholders: HashSet<InstanceId>,
    retired_placeholders: HashSet<InstanceId>,
}

pub async fn run(seed: u64) -> Verdict {
    let mut random = fastrand::Rng::with_seed(seed);
    let min = random.u32(0..4);
    let model = Model::new(Kind::of(seed), min, min + random.u32(0..6), random.u64(..));
    // Each trouble is absent from half of the runs, so that none can hide what another does.
    let mut sometimes = |most: f64| if random.bool() { random.f64() * most } else { 0.0 };
    model.world().faults = Faults {
        lag: Duration::from_secs_f64(sometimes(20.0)),
        latency: Duration::from_secs_f64(sometimes(2.0)),
        throttle: sometimes(0.2),
        lose_request: sometimes(0.2),
        lose_reply: sometimes(0.3),
        refuse: sometimes(0.1),
        fail_operation: sometimes(0.4),
        launch_late: sometimes(0.9),
        ..Faults::default()
    };
    let [outsiders, evictions, restarts, stockouts] = [0.08, 0.08, 0.08, 0.2].map(&mut sometimes);
    let fleet = start(&model, &mut random).await;
    let (listed_placeholders, retired_placeholders) = Default::default();
    let mut driver = Driver { model, fleet, random, cached: Vec::new(), listed_placeholders, retired_placeholders };

    for _ in 0..STEPS {
        sleep(Duration::from_millis(driver.random.u64(0..100).pow(2))).await;
        if driver.random.f64() < restarts {
            driver = driver.restart().await;
        }
        driver.disturb(outsiders, evictions, stockouts);
        driver.request().await;
        driver.check_list();
    }
    driver.model.world().faults = Faults::default();
    sleep(CALM).await;
    driver.check_list();
    driver.check_convergence();
    driver.model.world().referee.verdict()
}

async fn start(model: &Model, random: &mut fastrand::Rng) -> Fleet {
    let hold = Duration::from_secs(if random.bool() { 0 } else { 30 });
    let fleet = start_fleet([Arc::new(model.clone()) as _], hold, random.u64(..));
    fleet.ready().await;
    fleet
}

impl Driver {
    fn group(&self) -> Arc<Group> {
        self.fleet.group("g").unwrap()
    }

    async fn restart(mut self) -> Self {
        drop(self.fleet);
        self.model.world().referee.restarted();
        sleep(Duration::from_secs(self.random.u64(1..10))).await;
        self.fleet = start(&self.model, &mut self.random).await;
        self
    }

    fn disturb(&mut self, outsiders: f64, evictions: f64, stockouts: f64) {
        let mut world = self.model.world();
        if self.random.f64() < outsiders {
            let size = (world.state.size + self.random.u32(0..7)).saturating_sub(3).clamp(world.min, MAX);
            world.resize_externally(size);
        }
        if self.random.f64() < evictions {
            world.evict();
        }
        world.faults.sold_out ^= self.random.f64() < stockouts;
    }

    async fn request(&mut self) {
        let group = self.group();
        if self.random.f64() < 0.7 {
            self.cached = group.instances();
        }
        let amount = self.random.u32(1..4);
        match self.random.u32(0..10) {
            0..3 => {
                let answer = group.increase(amount);
                let referee = &mut self.model.world().referee;
                referee.note(format_args!("increase by {amount}: {answer:?}, target {}", group.target()));
                referee.increase_asked(if answer.is_ok() { amount } else { 0 });
            }
            3..6 => self.delete(NodeKind::Real, amount, |listed| listed.phase != Phase::Creating).await,
            6..8 => self.delete(NodeKind::CreateError, MAX, |listed| listed.failure.is_some()).await,
            8 => self.delete(NodeKind::Unregistered, 1, |_| true).await,
            _ => {
                group.decrease(amount).unwrap();
                self.model.world().referee.note(format_args!("decrease by {amount}, target {}", group.target()));
            }
        }
    }

    async fn delete(&mut self, kind: NodeKind, most: u32, fits: impl Fn(&Listed) -> bool) {
        let mut nodes: Vec<_> =
            self.cached.iter().filter(|it| fits(it)).map(|it| Doomed { id: it.id.clone(), kind }).collect();
        self.random.shuffle(&mut nodes);
        nodes.truncate(most as usize);
        if nodes.is_empty() {
            return;
        }
        for node in &nodes {
            // Some turn out to be serving as nodes, and naming those in a clean-up does not count.
            let is_serving = kind != NodeKind::Real
                && self.random.f64() < 0.2
                && placeholder_group(node.id.as_str()).is_none()
                && self.fleet.group_for(&node.id, NodeKind::Real).is_some();
            if !is_serving {
                self.model.world().referee.delete_asked(&node.id);
            }
        }
        // Many callers hang up before the answer.
        let (group, patience) = (self.group(), Duration::from_secs(self.random.u64(0..2) * 5));
        let answer = timeout(patience, group.delete(&nodes, None)).await.ok();
        let ids: Vec<_> = nodes.iter().map(|node| &node.id).collect();
        self.model.world().referee.note(format_args!("delete {kind:?} {ids:?}: {answer:?}, target {}", group.target()));
    }

    fn check_list(&mut self) {
        let (target, listed) = (self.group().target(), self.group().instances());
        let referee = &mut self.model.world().referee;
        // A target that had wrapped below zero would fail here too.
        let staying = listed.iter().filter(|listed| listed.phase != Phase::Deleting).count();
        if target as usize > staying {
            referee.violation(format_args!("the target of {target} is above the {staying} instances listed"));
        }
        let ids: HashSet<_> = listed.iter().map(|listed| listed.id.clone()).collect();
        if ids.len() != listed.len() {
            referee.violation(format_args!("an id is listed twice in {listed:?}"));
        }
        if let Some(reused) = listed.iter().find(|listed| self.retired_placeholders.contains(&listed.id)) {
            referee.violation(format_args!("{:?} was used again", reused.id));
        }
        self.retired_placeholders.extend(self.listed_placeholders.difference(&ids).cloned());
        self.listed_placeholders = ids.into_iter().filter(|id| placeholder_group(id.as_str()).is_some()).collect();
    }

    fn check_convergence(&self) {
        let (group, world) = (self.group(), &mut *self.model.world());
        let ours = group.instances().into_iter().map(|listed| (listed.id, listed.phase == Phase::Running));
        let theirs =
            world.state.machines.iter().map(|Machine { id, state }| (id.clone(), *state == InstanceState::Running));
        let (ours, theirs): (HashSet<_>, HashSet<_>) = (ours.collect(), theirs.collect());
        let (target, size) = (group.target(), world.state.size);
        if ours != theirs || target != size {
            world.referee.violation(format_args!("we report {target} {ours:?}, but the cloud has {size} {theirs:?}"));
        }
        if !theirs.iter().all(|(id, _)| self.fleet.group_for(id, NodeKind::Real).is_some()) {
            world.referee.violation(format_args!("a machine has no group"));
        }
        if group.inspect(|ledger, _| ledger.has_promises()) {
            world.referee.violation(format_args!("a promise is left in the ledger"));
        }
    }
}
