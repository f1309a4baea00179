//! Plays an erratic autoscaler, other people and bad luck; then lets things calm down and compares us with the cloud.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::{
    Faults, Kind, Model,
    checks::{Placeholders, check_convergence, check_list},
    model::sometimes,
    referee::{SETTLED, Verdict},
    server::Server,
    state::MAX,
};
use crate::{
    cloud::InstanceId,
    fleet::{Doomed, Listed, NodeKind, Phase, ledger::placeholder_group},
};

const STEPS: u32 = 80;

/// Longer than any promise lives.
const CALM: Duration = Duration::from_mins(22);

/// How long after a leader's end its lease passes to another.
const LEASE: Duration = Duration::from_secs(15);

/// A leader makes at least this many loops.
const SHORTEST_LEAD: u32 = 5;

struct Driver {
    leader: Server,
    standby: Option<Server>,
    /// When the leader became that, and how many loops it has made since.
    lead: (Instant, u32),
    servers_started: usize,
    random: fastrand::Rng,
    calls: u64,
    /// The autoscaler acts on a list that may be old.
    cached: Vec<Listed>,
    placeholders: Placeholders,
}

pub async fn run(seed: u64) -> Verdict {
    let mut random = fastrand::Rng::with_seed(seed);
    let min = random.u32(0..4);
    let model = Model::new(Kind::of(seed), min, min + random.u32(0..6), random.u64(..));
    model.world().faults = Faults::random(&mut random);
    let [outsiders, evictions, updates, restarts, failovers, stockouts, edits, drops] =
        [0.08, 0.08, 0.1, 0.08, 0.08, 0.2, 0.15, 0.05].map(|most| sometimes(&mut random, most));
    let mut driver = Driver {
        leader: Server::start(model.clone(), &mut random).await,
        standby: None,
        lead: (Instant::now(), 0),
        servers_started: 1,
        random,
        calls: 0,
        cached: Vec::new(),
        placeholders: Placeholders::default(),
    };
    if failovers > 0.0 {
        driver.standby = Some(driver.start_server().await);
    }

    for _ in 0..STEPS {
        sleep(Duration::from_millis(driver.random.u64(0..100).pow(2))).await;
        if driver.random.f64() < restarts {
            driver = driver.restart().await;
        } else if driver.random.f64() < failovers && driver.lead.1 >= SHORTEST_LEAD {
            driver = driver.fail_over().await;
        }
        driver.refresh().await;
        driver.reload(edits, drops).await;
        driver.disturb(outsiders, evictions, updates, stockouts);
        driver.request().await;
        driver.check_list();
    }
    driver.standby = None;
    model.world().calm_down();
    sleep(CALM).await;
    driver.check_list();
    check_convergence(&driver.leader.fleet, &driver.leader.group(), &mut model.world());
    model.world().referee.verdict()
}

impl Driver {
    async fn start_server(&mut self) -> Server {
        self.servers_started += 1;
        Server::start(self.leader.model.for_server(self.servers_started - 1), &mut self.random).await
    }

    async fn restart(mut self) -> Self {
        let model = self.leader.model.for_server(self.servers_started);
        drop(self.leader);
        model.world().referee.counts.restarts += 1;
        model.world().referee.note(format_args!("the server restarts"));
        sleep(Duration::from_secs(self.random.u64(1..10))).await;
        self.leader = Server::start(model, &mut self.random).await;
        (self.servers_started, self.lead) = (self.servers_started + 1, (Instant::now(), 0));
        self
    }

    /// The leader's pod dies. If its server has nothing to send, only its autoscaler may die, and it stands by.
    async fn fail_over(mut self) -> Self {
        let Some(standby) = self.standby.take() else { return self };
        let old = std::mem::replace(&mut self.leader, standby);
        if self.random.bool() && !old.group().inspect(|ledger, _| ledger.has_promises()) {
            self.placeholders.forget_listed();
            self.standby = Some(old);
        } else {
            drop(old);
            self.standby = Some(self.start_server().await);
        }
        self.leader.model.world().referee.counts.failovers += 1;
        self.leader.model.world().referee.note(format_args!("server {} will take over", self.leader.model.server));
        sleep(LEASE).await;
        (self.lead, self.cached) = ((Instant::now(), 0), Vec::new());
        self
    }

    async fn refresh(&mut self) {
        let Server { model, fleet, .. } = &self.leader;
        if self.lead.1 == 0 {
            model.world().referee.mandate(model.server).leads_since = Some(Instant::now());
        }
        self.lead.1 += 1;
        fleet.refresh(None).await;
    }

    async fn reload(&mut self, edits: f64, drops: f64) {
        if self.random.f64() < edits {
            self.leader.edit(&mut self.random);
        } else if self.random.f64() < drops {
            let successor = self.random.bool().then_some(self.servers_started);
            self.servers_started += 1;
            self.leader.drop_and_select(successor, &mut self.random).await;
            (self.lead.0, self.cached) = (Instant::now(), Vec::new());
        }
    }

    fn disturb(&mut self, outsiders: f64, evictions: f64, updates: f64, stockouts: f64) {
        let mut world = self.leader.model.world();
        if self.random.f64() < outsiders {
            let size = (world.state.size + self.random.u32(0..7)).saturating_sub(3).clamp(world.min, MAX);
            world.resize_externally(size);
        }
        if self.random.f64() < evictions {
            world.evict();
        }
        if self.random.f64() < updates {
            world.roll();
        }
        world.faults.sold_out ^= self.random.f64() < stockouts;
    }

    async fn request(&mut self) {
        let group = self.leader.group();
        if self.random.f64() < 0.7 {
            self.cached = group.instances();
        }
        let amount = self.random.u32(1..4);
        match self.random.u32(0..10) {
            0..3 => {
                let answer = group.increase(amount);
                let referee = &mut self.leader.model.world().referee;
                referee.note(format_args!("increase by {amount}: {answer:?}, target {}", group.target()));
                if answer.is_ok() {
                    referee.increase_accepted(self.leader.model.server, amount);
                }
            }
            3..6 => self.delete(NodeKind::Real, amount, |listed| listed.phase != Phase::Creating).await,
            6..8 => self.delete(NodeKind::CreateError, MAX, |listed| listed.failure.is_some()).await,
            8 => self.delete(NodeKind::Unregistered, 1, |_| true).await,
            _ => {
                group.decrease(amount).unwrap();
                self.leader.model.world().referee.note(format_args!("decrease by {amount}, target {}", group.target()));
            }
        }
    }

    /// An autoscaler waits minutes before it repeats a delete. On AWS, a server that has only just taken over cannot
    /// tell that it is a repeat.
    fn would_repeat_the_last_servers_delete(&self, id: &InstanceId) -> bool {
        let world = self.leader.model.world();
        !world.kind.has_operations()
            && self.lead.0.elapsed() < SETTLED
            && world.referee.last_to_send_delete(id).is_some_and(|server| server != self.leader.model.server)
    }

    async fn delete(&mut self, kind: NodeKind, most: u32, fits: impl Fn(&Listed) -> bool) {
        let chosen = self.cached.iter().filter(|it| fits(it) && !self.would_repeat_the_last_servers_delete(&it.id));
        let mut nodes: Vec<_> = chosen.map(|it| Doomed { id: it.id.clone(), kind }).collect();
        self.random.shuffle(&mut nodes);
        nodes.truncate(most as usize);
        if nodes.is_empty() {
            return;
        }
        self.calls += 1;
        let Server { model, fleet, .. } = &self.leader;
        for node in &nodes {
            // Some turn out to be serving as nodes, and naming those in a clean-up does not count.
            let is_serving = kind != NodeKind::Real
                && self.random.f64() < 0.2
                && placeholder_group(node.id.as_str()).is_none()
                && fleet.note_joined(&node.id, "node").is_some();
            if !is_serving {
                model.world().referee.mandate(model.server).delete_asked(&node.id, self.calls);
            }
        }
        // Many callers hang up before the answer.
        let (group, patience) = (self.leader.group(), Duration::from_secs(self.random.u64(0..2) * 5));
        let answer = timeout(patience, group.delete(&nodes, None)).await.ok();
        let (ids, referee): (Vec<_>, _) = (nodes.iter().map(|node| &node.id).collect(), &mut model.world().referee);
        referee.note(format_args!("delete {kind:?} {ids:?}: {answer:?}, target {}", group.target()));
        for id in ids {
            if matches!(answer, Some(Err(_))) && referee.last_to_send_delete(id) != Some(model.server) {
                referee.mandate(model.server).withdraw_delete(id, self.calls);
            }
        }
    }

    fn check_list(&mut self) {
        let (group, model) = (self.leader.group(), &self.leader.model);
        let referee = &mut model.world().referee;
        check_list(&group, &mut self.placeholders, referee);
        for staying in group.instances().iter().filter(|listed| listed.phase != Phase::Deleting) {
            referee.mandate(model.server).reported_as_staying(&staying.id);
        }
    }
}
