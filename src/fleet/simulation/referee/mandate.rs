//! What one server has been asked to do, and may therefore write. All of it lapses.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use super::SETTLED;
use crate::cloud::InstanceId;

/// An increase may be sent for this long, not counting the wait after a start.
const INCREASE_LIFE: Duration = Duration::from_secs(60);

/// Capacity may be restored for a minute after the server learns that it was given back, which can take a while.
const RESTORE_LIFE: Duration = Duration::from_mins(3);

#[derive(Default)]
pub struct Mandate {
    /// When it started, or last took over.
    pub leads_since: Option<Instant>,
    /// A read soon after a launch of its own showed more machines than the size.
    pub saw_launches_above_size: bool,
    /// One of the model's two zones has refused a launch since the last increase.
    pub has_one_zone_left: bool,
    increases: Credit,
    given_back: Credit,
    /// What is left after a size that could have been an increase or a restore. It may yet be the other.
    either: Credit,
    /// The calls that have named each machine.
    deletes: HashMap<InstanceId, Vec<u64>>,
}

/// One lapse time for each machine that may be added, soonest first.
#[derive(Default)]
struct Credit(Vec<Instant>);

impl Credit {
    fn grant(&mut self, machines: u32, until: Instant) {
        self.0.extend((0..machines).map(|_| until));
        self.0.sort_unstable();
    }

    fn at(&self, time: Instant) -> u32 {
        self.0.iter().filter(|until| time <= **until).count() as u32
    }

    /// Gives how much could not be paid.
    fn spend(&mut self, machines: u32, time: Instant) -> u32 {
        let (lapsed, paid) = (self.0.partition_point(|until| *until < time), machines.min(self.at(time)));
        self.0.drain(lapsed..lapsed + paid as usize);
        machines - paid
    }
}

impl Mandate {
    pub fn increase_accepted(&mut self, machines: u32) {
        let may_send = self.leads_since.map_or(Instant::now(), |since| Instant::now().max(since + SETTLED));
        self.increases.grant(machines, may_send + INCREASE_LIFE);
        self.has_one_zone_left = false;
    }

    /// A run of launches keeps the rest of its increase alive.
    pub fn heard_of_launch(&mut self, sent: Instant) {
        let live = self.increases.0.iter_mut().filter(|until| sent <= **until);
        live.for_each(|until| *until = (*until).max(Instant::now() + INCREASE_LIFE));
    }

    pub fn was_shown(&mut self, above_size: u32) {
        self.saw_launches_above_size |= above_size > 0 && self.given_back.at(Instant::now()) > 0;
    }

    pub fn gave_back(&mut self, machines: u32) {
        self.given_back.grant(machines, Instant::now() + RESTORE_LIFE);
    }

    /// What was given back may be restored only for machines that a read showed `above_size`.
    pub fn may_add(&self, above_size: u32, sent: Instant) -> u32 {
        let either = self.either.at(sent);
        (self.increases.at(sent) + either).max((self.given_back.at(sent) + either).min(above_size))
    }

    /// Gives how many of the machines nobody had asked for.
    pub fn spend(&mut self, machines: u32, above_size: u32, sent: Instant) -> u32 {
        let restored = if machines <= above_size { machines.min(self.given_back.at(sent)) } else { 0 };
        self.given_back.spend(restored, sent);
        let unpaid = self.increases.spend(machines, sent);
        self.either.grant(restored.saturating_sub(unpaid), Instant::now() + RESTORE_LIFE);
        self.either.spend(unpaid.saturating_sub(restored), sent)
    }

    pub fn delete_asked(&mut self, id: &InstanceId, call: u64) {
        self.deletes.entry(id.clone()).or_default().push(call);
    }

    pub fn withdraw_delete(&mut self, id: &InstanceId, call: u64) {
        self.deletes.entry(id.clone()).or_default().retain(|other| *other != call);
    }

    /// Pods may come back to a machine that is reported as staying.
    pub fn reported_as_staying(&mut self, id: &InstanceId) {
        self.deletes.remove(id);
    }

    pub fn may_delete(&self, id: &InstanceId) -> bool {
        self.deletes.get(id).is_some_and(|calls| !calls.is_empty())
    }
}
