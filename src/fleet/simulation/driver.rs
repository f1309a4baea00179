//! Plays an erratic autoscaler, other people and bad luck; then lets things calm down and compares us with the cloud.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    Faults, Kind, Model,
    calls::Calls,
    checks::{Placeholders, check_list, difference_from_cloud, stuck_delete},
    model::sometimes,
    referee::{Caller, Referee, Verdict},
    server::Server,
    state::MAX,
};
use crate::fleet::{Listed, Phase, Requester};

const STEPS: u32 = 80;

/// By then a delete that the cloud will not make has been given up.
const GIVE_UP: Duration = Duration::from_mins(12);

/// Longer than a server watches its writes, and longer than any promise lives.
const SHORTEST_CALM: Duration = Duration::from_mins(4);
const LONGEST_CALM: Duration = Duration::from_mins(22);

/// How long after a leader's end its lease passes to another.
const LEASE: Duration = Duration::from_secs(15);

/// A leader makes at least this many loops.
const SHORTEST_LEAD: u32 = 5;

/// The chances of what may happen at each step.
struct Luck {
    outsiders: f64,
    evictions: f64,
    updates: f64,
    stockouts: f64,
    denials: f64,
    false_zeros: f64,
    restarts: f64,
    autoscaler_restarts: f64,
    failovers: f64,
    edits: f64,
    drops: f64,
    people: f64,
}

struct Driver {
    leader: Server,
    standby: Option<Server>,
    /// How many loops the leader has made.
    loops: u32,
    last_loop: Instant,
    servers_started: usize,
    luck: Luck,
    random: fastrand::Rng,
    calls: u64,
    /// For each group, a list that may be old. An autoscaler's successor may name the same machines again.
    cached: Vec<Vec<Listed>>,
    placeholders: Vec<Placeholders>,
}

impl Luck {
    fn random(random: &mut fastrand::Rng) -> Self {
        let mut sometimes = |most| sometimes(random, most);
        let failovers = sometimes(0.08);
        Self {
            outsiders: sometimes(0.08),
            evictions: sometimes(0.08),
            updates: sometimes(0.1),
            stockouts: sometimes(0.2),
            denials: sometimes(0.02),
            false_zeros: sometimes(0.04),
            restarts: sometimes(0.08),
            autoscaler_restarts: sometimes(0.1),
            failovers,
            edits: sometimes(0.15),
            drops: sometimes(0.05),
            // A person who writes through one replica while another leads is a second writer, as the outsiders are.
            people: if failovers > 0.0 { 0.0 } else { sometimes(0.3) },
        }
    }
}

fn random_group(name: &'static str, kind: Kind, keeps_history: bool, random: &mut fastrand::Rng) -> Model {
    let min = random.u32(0..4);
    let size = if random.u8(0..4) == 0 { 0 } else { min + random.u32(0..6) };
    let model = Model::named(name, kind, min.min(size), size, random.u64(..));
    let mut world = model.world();
    (world.faults, world.referee.history) = (Faults::random(random), keeps_history.then(Vec::new));
    if let Some(most) = kind.long_lag() {
        world.faults.lag = Duration::from_secs_f64(sometimes(random, most.as_secs_f64()));
    }
    if kind.is_aws() {
        world.protect([0.0, 0.0, 0.7, 1.0][random.usize(..4)]);
    }
    drop(world);
    model
}

/// How many times longer things take with a group whose launches are slow.
fn slowness(models: &[Model]) -> u32 {
    if models.iter().any(|model| model.world().kind == Kind::Sizeless) { 3 } else { 1 }
}

pub async fn run(seed: u64, keeps_history: bool) -> Verdict {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut models = vec![random_group("m", Kind::of(seed), keeps_history, &mut random)];
    if random.u8(0..5) == 0 {
        models.push(random_group("n", Kind::of(random.u64(..)), keeps_history, &mut random));
    }
    let mut driver = Driver {
        leader: Server::start(&models, 0, &mut random).await,
        standby: None,
        loops: 0,
        last_loop: Instant::now(),
        servers_started: 1,
        luck: Luck::random(&mut random),
        random,
        calls: 0,
        cached: models.iter().map(|_| Vec::new()).collect(),
        placeholders: models.iter().map(|_| Placeholders::default()).collect(),
    };
    if driver.luck.failovers > 0.0 {
        driver.standby = Some(driver.start_server(&models).await);
    }
    for _ in 0..STEPS * slowness(&models[..1]).min(2) {
        sleep(Duration::from_millis(driver.random.u64(0..100).pow(2))).await;
        driver = driver.change_of_lead().await;
        driver.refresh().await;
        driver.reload().await;
        models.iter().for_each(|model| driver.disturb(model));
        driver.request().await;
        driver.check_lists();
    }
    driver.calm_down().await;
    let mut verdict = Verdict::default();
    models.iter().for_each(|model| model.world().referee.add_to(&mut verdict));
    verdict.history.sort_by(|one, other| one[..8].cmp(&other[..8]));
    verdict
}

impl Driver {
    fn chance(&mut self, of: f64) -> bool {
        self.random.f64() < of
    }

    async fn start_server(&mut self, models: &[Model]) -> Server {
        self.servers_started += 1;
        Server::start(models, self.servers_started - 1, &mut self.random).await
    }

    async fn change_of_lead(mut self) -> Self {
        if self.chance(self.luck.restarts) {
            return self.restart().await;
        }
        if self.chance(self.luck.failovers) && self.loops >= SHORTEST_LEAD {
            self.fail_over().await;
        } else if self.chance(self.luck.autoscaler_restarts) && self.loops > 0 {
            self.leader.tell(|referee, _| referee.counts.autoscaler_restarts += 1);
            self.leader.lose_autoscaler();
            sleep(Duration::from_secs(self.random.u64(1..8))).await;
            self.leader.tell(Referee::autoscaler_came);
        }
        self
    }

    async fn restart(mut self) -> Self {
        let models = self.leader.models.clone();
        self.leader.tell(|referee, _| {
            referee.counts.restarts += 1;
            referee.promises.server_killed();
            referee.note(format_args!("the server restarts"));
        });
        drop(self.leader);
        sleep(Duration::from_secs(self.random.u64(1..10))).await;
        self.leader = Server::start(&models, self.servers_started, &mut self.random).await;
        (self.servers_started, self.loops) = (self.servers_started + 1, 0);
        self
    }

    /// The leading autoscaler dies. Its server may live on, with whatever it has yet to send.
    async fn fail_over(&mut self) {
        let Some(standby) = self.standby.take() else { return };
        let mut old = std::mem::replace(&mut self.leader, standby);
        old.lose_autoscaler();
        self.placeholders.iter_mut().for_each(Placeholders::forget_listed);
        let (models, survivor) = (old.models.clone(), self.random.bool().then_some(old));
        self.standby = Some(match survivor {
            Some(old) => old,
            None => self.start_server(&models).await,
        });
        self.leader.tell(|referee, server| {
            referee.counts.failovers += 1;
            referee.note(format_args!("server {server} will take over"));
        });
        sleep(LEASE).await;
        self.leader.tell_events();
        self.loops = 0;
    }

    async fn refresh(&mut self) {
        if self.loops == 0 {
            self.leader.tell(Referee::autoscaler_came);
            self.leader.tell(Referee::takes_over);
        } else if self.last_loop.elapsed() > LEASE {
            self.leader.tell(Referee::may_wait_again);
        }
        (self.loops, self.last_loop) = (self.loops + 1, Instant::now());
        self.leader.fleet.refresh(&self.leader.autoscaler, None).await;
    }

    async fn reload(&mut self) {
        if self.chance(self.luck.edits) {
            self.leader.edit(&mut self.random);
        } else if self.chance(self.luck.drops) {
            let successor = self.random.bool().then_some(self.servers_started);
            self.servers_started += 1;
            self.leader.drop_and_select(successor, &mut self.random).await;
        }
    }

    fn disturb(&mut self, model: &Model) {
        let mut world = model.world();
        if self.chance(self.luck.outsiders) {
            let size = (world.state.size + self.random.u32(0..7)).saturating_sub(3).clamp(world.min, MAX);
            world.resize_externally(size);
        }
        if self.chance(self.luck.evictions) {
            world.evict();
        }
        if self.chance(self.luck.updates) && world.kind != Kind::Sizeless {
            world.roll();
        }
        // Where the size counts machines that are being deleted, the list alone cannot tell what it is.
        if self.chance(self.luck.false_zeros) && world.kind == Kind::SizeUnderEtag && !world.faults.lowers_size_last {
            world.referee.sizes_read_as_zero();
            world.faults.false_zero_until = Some(Instant::now() + Duration::from_secs(15));
        }
        world.faults.sold_out ^= self.chance(self.luck.stockouts);
        world.faults.denies_launches ^= self.chance(self.luck.denials);
    }

    async fn request(&mut self) {
        self.leader.tell_events();
        let (index, is_person) = (self.random.usize(..self.cached.len()), self.chance(self.luck.people));
        // Now and then, a call names the other group's machines.
        let named = if self.chance(0.05) { self.cached.len() - 1 - index } else { index };
        if self.chance(0.7) {
            self.cached[index] = self.leader.group(&self.leader.models[index]).instances();
        }
        self.calls += 1;
        let (server, person) = (&self.leader, Requester::default());
        let (requester, caller) =
            if is_person { (&person, Caller::Person) } else { (&server.autoscaler, Caller::Autoscaler) };
        let (model, number, random) = (&server.models[index], self.calls, &mut self.random);
        Calls { server, model, requester, caller, number, random }.make_one(&self.cached[named]).await;
        server.fleet.hang_up(&person);
    }

    fn check_lists(&mut self) {
        self.leader.tell_events();
        for (model, placeholders) in self.leader.models.iter().zip(&mut self.placeholders) {
            let (group, referee) = (self.leader.group(model), &mut model.world().referee);
            let listed = check_list(&group, placeholders, referee);
            referee.was_listed(model.server, &listed);
            let requests = &mut referee.server(model.server).requests;
            listed.iter().filter(|it| it.phase != Phase::Deleting).for_each(|it| requests.reported_as_staying(&it.id));
        }
    }

    async fn calm_down(&mut self) {
        self.standby = None;
        let models = self.leader.models.clone();
        models.iter().for_each(|model| model.world().end_faults());
        let given_up_by = Instant::now() + GIVE_UP * slowness(&models);
        while let Some((model, id)) = models.iter().find_map(|it| Some((it, stuck_delete(&self.leader, it)?))) {
            if given_up_by < Instant::now() {
                model.world().referee.violation(format_args!("the delete of {id:?} is never given up"));
                break;
            }
            sleep(Duration::from_secs(30)).await;
        }
        models.iter().for_each(|model| model.world().free_machines());

        // Failed launches also lapse by themselves, which takes longer.
        let (began, cleans_up) = (Instant::now(), self.chance(0.8));
        sleep(SHORTEST_CALM / 2).await;
        for model in models.iter().filter(|_| cleans_up) {
            let (server, caller, random) = (&self.leader, Caller::Autoscaler, &mut self.random);
            let mut calls = Calls { server, model, requester: &server.autoscaler, caller, number: 0, random };
            calls.clean_up(&server.group(model).instances()).await;
        }
        sleep(SHORTEST_CALM / 2).await;
        while began.elapsed() < LONGEST_CALM * slowness(&models)
            && models.iter().any(|it| difference_from_cloud(&self.leader, it).is_some())
        {
            sleep(Duration::from_mins(1)).await;
        }
        self.check_lists();
        for model in &models {
            let (difference, world) = (difference_from_cloud(&self.leader, model), &mut *model.world());
            difference.inspect(|difference| world.referee.violation(format_args!("{difference}")));
            world.referee.check_promises(&world.state);
        }
    }
}
