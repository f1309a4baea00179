//! Sees what a user could: requests, answers, events, and what the cloud is sent and holds.
//!
//! As a write is [`sending`], it must be right for what its read showed and for the server's [`requests`]. Nothing is
//! pardoned there. If it does harm as it is [`landing`] all the same, it must have crossed a change that its read could
//! not show, and the cloud must have picked its [`victims`] too soon for the server to mend that. In the end, all
//! [`promises`] must have been kept.
//!
//! The limits here are written out again, and not taken from the fleet, so that loosening the fleet's fails a run.

mod counts;
mod landing;
mod promises;
mod requests;
mod sending;
mod victims;

use std::{
    collections::{HashMap, HashSet},
    fmt,
    time::Duration,
};

use tokio::time::Instant;
use uuid::Uuid;

pub use self::counts::Counts;
use self::{promises::Promises, requests::Requests, victims::Excuse};
use super::{
    request::Ask,
    state::{Kind, SLOW_LAUNCH, State},
};
use crate::{cloud::InstanceId, fleet::Listed};

/// This long after a call has ended, its write has landed or never will, and every read shows it.
pub const SETTLED: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Verdict {
    pub violations: Vec<String>,
    pub counts: Counts,
    pub history: Vec<String>,
}

/// Who changed the size.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Author {
    Server(usize),
    /// Another writer, or the cloud itself.
    Outside,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Caller {
    Autoscaler,
    /// With one call to a connection, as grpcurl.
    Person,
}

struct Change {
    author: Author,
    by: i64,
    at: Instant,
}

/// What is known of the requests that share one id.
struct Write {
    server: usize,
    ask: Ask,
    /// When the last of them ended with no word on its outcome.
    lost_at: Option<Instant>,
    /// How many size changes there had been when the last of them landed.
    landed_at: Option<usize>,
    /// Its group could grow by name as it was first sent.
    could_launch: bool,
}

/// What is known of one server.
#[derive(Default)]
pub struct Server {
    pub requests: Requests,
    /// How many machines it has been asked for.
    asked: usize,
    /// The machines that its launches have made, each with whether it has listed it.
    launched: HashMap<InstanceId, bool>,
    /// When it started, or last took over.
    leads_since: Option<Instant>,
    /// When it may last have begun its start-up wait.
    waits_since: Option<Instant>,
    /// When its latest answered read began.
    read: Option<Instant>,
    /// When it last heard of, or gave up on, a write that can leave more machines than the size.
    risky_write: Option<Instant>,
    last_launch: Option<Instant>,
    /// A launch was refused, though not for a shortage, or the size did not seem to follow one.
    cannot_launch: bool,
    /// Until when it could not have raised the size, for no fault of its own.
    hindered_until: Option<Instant>,
    /// Neither an autoscaler nor a person is using it.
    is_deserted: bool,
}

pub struct Referee {
    pub counts: Counts,
    pub promises: Promises,
    /// Kept only if it is to be shown.
    pub history: Option<Vec<String>>,
    group: &'static str,
    kind: Kind,
    started: Instant,
    violations: Vec<String>,
    leader: usize,
    servers: HashMap<usize, Server>,
    writes: HashMap<Uuid, Write>,
    changes: Vec<Change>,
    /// One for each machine by which a read may be wrong through no fault of a server's, and since when.
    spare_excuses: Vec<(Author, Instant)>,
    /// One for each machine above what the size allows.
    excuses: Vec<Excuse>,
    /// Until when no read could tell the machines that a write has left above the size from someone else's.
    is_muddled_until: Option<Instant>,
    surged_at: Option<Instant>,
    garbled_at: Option<Instant>,
    /// Machines that began to leave without being named.
    taken: HashSet<InstanceId>,
    /// The servers that have sent a delete of each machine.
    deletes_sent: HashMap<InstanceId, Vec<usize>>,
}

impl Referee {
    pub fn new(group: &'static str, kind: Kind) -> Self {
        Self {
            counts: Counts::default(),
            promises: Promises::default(),
            history: None,
            group,
            kind,
            started: Instant::now(),
            violations: Vec::new(),
            leader: 0,
            servers: HashMap::new(),
            writes: HashMap::new(),
            changes: Vec::new(),
            spare_excuses: Vec::new(),
            excuses: Vec::new(),
            is_muddled_until: None,
            surged_at: None,
            garbled_at: None,
            taken: HashSet::new(),
            deletes_sent: HashMap::new(),
        }
    }

    pub fn note(&mut self, what: fmt::Arguments<'_>) {
        if let Some(history) = &mut self.history {
            history.push(format!("{:8.2} {}: {what}", self.started.elapsed().as_secs_f64(), self.group));
        }
    }

    pub fn violation(&mut self, what: fmt::Arguments<'_>) {
        self.note(format_args!("VIOLATION: {what}"));
        self.violations.push(what.to_string());
    }

    pub fn add_to(&mut self, verdict: &mut Verdict) {
        verdict.violations.append(&mut self.violations);
        verdict.history.extend(self.history.take().unwrap_or_default());
        verdict.counts += self.counts.clone();
    }

    pub fn server(&mut self, server: usize) -> &mut Server {
        let server = self.servers.entry(server).or_default();
        server.requests.increase_life = if self.kind == Kind::Sizeless { SLOW_LAUNCH } else { Duration::from_secs(60) };
        server
    }

    /// Notes a server's first `Refresh` as the leader's.
    pub fn takes_over(&mut self, server: usize) {
        self.leader = server;
        self.server(server).leads_since = Some(Instant::now());
        self.may_wait_again(server);
    }

    /// A server may begin its start-up wait anew after a long pause, and when a group that was dropped comes back.
    pub fn may_wait_again(&mut self, server: usize) {
        self.hindered(server, SETTLED);
        let (now, server) = (Instant::now(), self.server(server));
        server.waits_since = Some(now);
        server.requests.keep_increases(now, now + SETTLED);
    }

    pub fn autoscaler_came(&mut self, server: usize) {
        self.server(server).is_deserted = false;
        self.hindered(server, Duration::ZERO);
    }

    pub fn autoscaler_gone(&mut self, server: usize) {
        self.note(format_args!("the autoscaler of server {server} has gone"));
        self.promises.autoscaler_gone();
        let server = self.server(server);
        server.is_deserted = true;
        server.requests.autoscaler_gone();
    }

    /// For a server that has ended, or whose ledger of this group has.
    pub fn server_ended(&mut self, server: usize) {
        self.hindered(server, Duration::from_hours(24));
    }

    pub fn was_read(&mut self, server: usize, began: Instant) {
        let server = self.server(server);
        server.read = server.read.max(Some(began));
    }

    pub fn was_shown(&mut self, server: usize, shown: &State) {
        // Someone who lowers the size just after a server's first launch makes it look as if it had not followed.
        let server = self.server(server);
        let has_just_launched = server.last_launch.is_some_and(|at| at.elapsed() < 3 * SETTLED);
        if has_just_launched && shown.counted() > shown.size {
            (server.cannot_launch, server.risky_write) = (true, Some(Instant::now()));
        }
    }

    pub fn increase_accepted(&mut self, server: usize, machines: u32, caller: Caller) {
        let Server { read, leads_since, waits_since, .. } = *self.server(server);
        if read < leads_since {
            self.violation(format_args!("an increase was accepted on data from before the server took over"));
        }
        self.server(server).requests.increase_accepted(machines, caller, waits_since);
        self.server(server).asked += machines as usize;
        self.promises.increase(machines, caller);
    }

    /// With no size, nothing but an increase makes a placeholder, and none may stand beside its own machine.
    pub fn was_listed(&mut self, server: usize, listed: &[Listed]) {
        let Some(server) = self.servers.get_mut(&server).filter(|_| self.kind == Kind::Sizeless) else { return };
        listed.iter().for_each(|it| _ = server.launched.get_mut(&it.id).map(|was_listed| *was_listed = true));
        // One that was taken away may have left a failed launch in its place.
        let has_stayed = |id| !self.taken.contains(id) && !self.deletes_sent.contains_key(id);
        let machines = server.launched.iter().filter(|(id, was_listed)| **was_listed && has_stayed(*id)).count();
        let (counted, asked) = (machines + listed.iter().filter(|it| it.is_placeholder()).count(), server.asked);
        if counted > asked {
            self.violation(format_args!("{asked} machines were asked for, and {counted} counted"));
        }
    }

    /// The answer was an error, so the machine may not go, unless its delete had been sent by then.
    pub fn delete_refused(&mut self, server: usize, id: &InstanceId, call: u64) {
        if !self.deletes_sent.get(id).is_some_and(|servers| servers.contains(&server)) {
            self.server(server).requests.withdraw_delete(id, call);
        }
    }
}
