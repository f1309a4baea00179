//! Watches what reaches the model cloud.
//!
//! As a write is [`sending`], it must be right for what its read showed and for the server's [`mandate`]. Nothing is
//! pardoned there. If it does harm as it is [`landing`] all the same, a change that the read could not show must
//! account for every machine, and a server's own changes never do for a victim.
//!
//! The limits here are written out again, and not taken from the fleet, so that loosening the fleet's fails a run.

mod counts;
mod landing;
mod mandate;
mod sending;

use std::{collections::HashMap, fmt, time::Duration};

use tokio::time::Instant;
use uuid::Uuid;

pub use self::counts::{Cause, Counts};
use self::mandate::Mandate;
use super::{
    request::Ask,
    state::{Kind, State},
};
use crate::cloud::InstanceId;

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
    Outside(Cause),
}

/// Why the cloud is about to pick a machine and remove it.
#[derive(Clone, Copy)]
enum Excuse {
    /// Someone else lowered the size, which is their business.
    NotOurs,
    Pardoned(Cause),
}

/// What is known of the requests that share one id.
struct Write {
    server: usize,
    ask: Ask,
    /// When the last of them ended with no word on its outcome.
    lost_at: Option<Instant>,
    /// How many size changes there had been when the last of them landed.
    landed_at: Option<usize>,
    created: u32,
}

pub struct Referee {
    pub counts: Counts,
    kind: Kind,
    /// A group that grows by name has been sent a size. It gets no pardon all the same.
    has_fallen_back: bool,
    started: Instant,
    history: Vec<String>,
    violations: Vec<String>,
    mandates: HashMap<usize, Mandate>,
    /// When each server's latest answered read began.
    reads: HashMap<usize, Instant>,
    writes: HashMap<Uuid, Write>,
    size_changes: Vec<(Author, i64, Instant)>,
    /// One for each machine above what the size allows.
    excuses: Vec<Excuse>,
    /// Machines that began to leave without being named, and why.
    taken: HashMap<InstanceId, Cause>,
    /// The last server to send a delete of each machine.
    deletes_sent: HashMap<InstanceId, usize>,
}

impl Referee {
    pub fn new(kind: Kind) -> Self {
        Self {
            counts: Counts::default(),
            kind,
            has_fallen_back: false,
            started: Instant::now(),
            history: Vec::new(),
            violations: Vec::new(),
            mandates: HashMap::new(),
            reads: HashMap::new(),
            writes: HashMap::new(),
            size_changes: Vec::new(),
            excuses: Vec::new(),
            taken: HashMap::new(),
            deletes_sent: HashMap::new(),
        }
    }

    pub fn note(&mut self, what: fmt::Arguments<'_>) {
        self.history.push(format!("{:7.2} {what}", self.started.elapsed().as_secs_f64()));
    }

    pub fn violation(&mut self, what: fmt::Arguments<'_>) {
        self.note(format_args!("VIOLATION: {what}"));
        self.violations.push(what.to_string());
    }

    pub fn verdict(&mut self) -> Verdict {
        let (violations, history) = (std::mem::take(&mut self.violations), std::mem::take(&mut self.history));
        Verdict { violations, counts: self.counts.clone(), history }
    }

    pub fn mandate(&mut self, server: usize) -> &mut Mandate {
        self.mandates.entry(server).or_default()
    }

    pub fn was_read(&mut self, server: usize, began: Instant) {
        self.reads.entry(server).and_modify(|latest| *latest = began.max(*latest)).or_insert(began);
    }

    pub fn was_shown(&mut self, server: usize, shown: &State) {
        self.mandate(server).was_shown(sending::machines_above_size(shown));
    }

    pub fn increase_accepted(&mut self, server: usize, machines: u32) {
        if self.reads.get(&server).copied() < self.mandate(server).leads_since {
            self.violation(format_args!("an increase was accepted on data from before the server took over"));
        }
        self.mandate(server).increase_accepted(machines);
    }

    /// Whether the machine is leaving, and not at a server's word.
    pub fn was_taken(&self, id: &InstanceId) -> bool {
        self.taken.contains_key(id)
    }

    pub fn last_to_send_delete(&self, id: &InstanceId) -> Option<usize> {
        self.deletes_sent.get(id).copied()
    }
}
