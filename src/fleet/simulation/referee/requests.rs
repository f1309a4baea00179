//! What one server has been asked to do, and may therefore write. All of it lapses.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use super::{Caller, SETTLED};
use crate::cloud::InstanceId;

#[derive(Default)]
pub struct Requests {
    /// An increase may be sent for this long, not counting the wait after a start.
    pub increase_life: Duration,
    /// For each machine that may be added, when that lapses. Soonest first.
    increases: Vec<Instant>,
    /// When each machine was asked for that no autoscaler asked for.
    by_hand: Vec<Instant>,
    /// The calls that have named each machine.
    deletes: HashMap<InstanceId, Vec<(u64, Caller)>>,
}

impl Requests {
    pub fn increase_accepted(&mut self, machines: u32, caller: Caller, waits_since: Option<Instant>) {
        let may_send = waits_since.map_or(Instant::now(), |since| Instant::now().max(since + SETTLED));
        self.increases.extend((0..machines).map(|_| may_send + self.increase_life));
        self.increases.sort_unstable();
        self.by_hand.extend((0..machines).filter(|_| caller == Caller::Person).map(|_| Instant::now()));
    }

    /// A run of launches keeps the rest of its increase alive, and so does a wait that begins anew.
    pub fn keep_increases(&mut self, live_at: Instant, from: Instant) {
        let live = self.increases.iter_mut().filter(|until| live_at <= **until);
        live.for_each(|until| *until = (*until).max(from + self.increase_life));
    }

    pub fn may_add(&self, sent: Instant) -> u32 {
        self.increases.iter().filter(|until| sent <= **until).count() as u32
    }

    /// Gives how many of the machines nobody had asked for.
    pub fn spend(&mut self, machines: u32, sent: Instant) -> u32 {
        let (lapsed, paid) = (self.increases.partition_point(|until| *until < sent), machines.min(self.may_add(sent)));
        self.increases.drain(lapsed..lapsed + paid as usize);
        machines - paid
    }

    /// From now on, only what a person has asked for may be sent.
    pub fn autoscaler_gone(&mut self) {
        let by_hand = self.by_hand.iter().filter(|asked| asked.elapsed() < 3 * self.increase_life).count();
        self.increases.iter_mut().rev().skip(by_hand).for_each(|until| *until = Instant::now().min(*until));
        self.deletes.values_mut().for_each(|calls| calls.retain(|(_, caller)| *caller == Caller::Person));
    }

    pub fn delete_asked(&mut self, id: &InstanceId, call: u64, caller: Caller) {
        self.deletes.entry(id.clone()).or_default().push((call, caller));
    }

    pub fn withdraw_delete(&mut self, id: &InstanceId, call: u64) {
        self.deletes.entry(id.clone()).or_default().retain(|(other, _)| *other != call);
    }

    /// Pods may come back to a machine that is reported as staying.
    pub fn reported_as_staying(&mut self, id: &InstanceId) {
        self.deletes.remove(id);
    }

    pub fn may_delete(&self, id: &InstanceId) -> bool {
        self.deletes.get(id).is_some_and(|calls| !calls.is_empty())
    }
}
