//! The machines that the cloud lists, or has just told us of.

use std::collections::HashSet;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::{Event, Life, WriteId, counting::count};
use crate::{
    cloud::{Failure, Instance, InstanceId, InstanceState},
    fleet::timing::{JOINED, READ_LAG, REMEMBER_GONE},
};

/// An `IndexMap`, so that lists and seeded runs come out in the same order every time.
pub type ById<T> = IndexMap<InstanceId, T>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Creating,
    Running,
    Deleting,
}

/// Whether a node is real, or else why the autoscaler built a fake one from an id in our list. The later the kind, the
/// more signs of life call its delete off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeKind {
    Real,
    OtherFake,
    Unregistered,
    CreateError,
}

#[derive(Default)]
pub struct Machines {
    listed: ById<Machine>,
    /// The listed ones that have a failure, so that counting them does not take a walk through all.
    failed: Vec<InstanceId>,
    /// Those that left lately, and when. One that a stale read hid comes back with what we knew of it.
    departed: ById<(Instant, Machine)>,
    /// Listed ones that the cloud's last list lacked.
    missing: ById<Missing>,
    /// How many entries of that list could not be read.
    unreadable: u32,
    /// That list lacked a machine that a launch has just named, or alone had us take one for gone, because we were
    /// deleting it or the size fell with it.
    may_lack_some: bool,
    /// The latest `new_since` of those that stay and have not failed.
    newest: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Missing {
    /// Since a read that ended at this time.
    Since(Instant),
    /// It went missing as an entry became unreadable, so it may be that entry.
    Unreadable,
}

#[derive(Clone)]
pub struct Machine {
    /// As a real node spelled it, if one has.
    pub id: InstanceId,
    pub phase: Phase,
    pub failure: Option<Failure>,
    pub life: Life,
    last_seen_as_node: Option<Instant>,
    /// When it came or, once it has, when it joined. Not set for one that was running when we first read the group.
    new_since: Option<Instant>,
    /// It came of an increase that we were asked for, and has neither run nor failed yet.
    asked_for: bool,
    has_run: bool,
    /// Its delete counts as done, and reads that begin from this time must not list it as staying.
    going_from: Option<Instant>,
    /// The write whose answer named it, and whether a read has listed it since.
    announced: Option<(WriteId, bool)>,
}

/// What a list has shown of launches.
#[derive(Default)]
pub struct News {
    /// Each with whether we were asked for the machine.
    pub failures: Vec<(Failure, bool)>,
    /// Machines that we were asked for, and that left before they ran, with no word on why.
    pub lost: u32,
}

/// What it takes to judge whether a machine that a list lacks has gone.
pub struct Absence<'a> {
    pub is_trusted: bool,
    pub began: Instant,
    pub size_fell_by: u32,
    pub unreadable: u32,
    pub is_being_deleted: &'a dyn Fn(&InstanceId) -> bool,
    /// Whether its delete is wanted, accepted or not.
    pub is_to_be_deleted: &'a dyn Fn(&InstanceId) -> bool,
    pub is_recent: &'a dyn Fn(WriteId) -> bool,
}

impl Machine {
    fn new(id: InstanceId, asked_for: bool, life: Life) -> Self {
        let (phase, failure) = (Phase::Running, None);
        let new_since = (!life.is_inherited).then_some(life.since);
        Self {
            id,
            phase,
            failure,
            life,
            new_since,
            last_seen_as_node: None,
            asked_for,
            has_run: false,
            going_from: None,
            announced: None,
        }
    }

    pub fn is_announced(&self) -> bool {
        self.announced.is_some()
    }

    pub fn has_joined(&self, now: Instant) -> bool {
        self.last_seen_as_node.is_some_and(|seen| now < seen + JOINED)
    }

    /// Whether the autoscaler's reason for deleting it, which it does without draining, no longer holds.
    pub fn is_spared_as(&self, kind: NodeKind, now: Instant) -> bool {
        match kind {
            NodeKind::Real | NodeKind::OtherFake => false,
            NodeKind::Unregistered => self.has_joined(now),
            NodeKind::CreateError => self.phase == Phase::Running || self.has_joined(now),
        }
    }

    fn update(&mut self, state: InstanceState, news: &mut News, now: Instant) {
        self.announced.iter_mut().for_each(|(_, was_listed)| *was_listed = true);
        let had_failed = self.failure.is_some();
        (self.phase, self.failure) = match state {
            InstanceState::Creating => (Phase::Creating, None),
            InstanceState::Running => (Phase::Running, None),
            InstanceState::Deleting => (Phase::Deleting, None),
            InstanceState::FailedUnlessItRan(_) if self.has_run || self.last_seen_as_node.is_some() => {
                (Phase::Running, None)
            }
            InstanceState::Failed(failure) | InstanceState::FailedUnlessItRan(failure) => {
                (Phase::Creating, Some(failure))
            }
            InstanceState::Unchanged => return,
        };
        match (self.phase, self.failure.clone()) {
            (Phase::Running, _) => (self.has_run, self.asked_for) = (true, false),
            (Phase::Deleting, _) => news.lost += u32::from(std::mem::take(&mut self.asked_for)),
            (Phase::Creating, Some(failure)) if !had_failed && !self.has_joined(now) => {
                news.failures.push((failure, std::mem::take(&mut self.asked_for)));
            }
            (Phase::Creating, _) if !self.has_run => _ = self.new_since.get_or_insert(now),
            (Phase::Creating, _) => {}
        }
    }

    /// What there is to report now that a read has listed it.
    fn review(&mut self, absence: &Absence<'_>, now: Instant) -> Option<Event> {
        if self.phase != Phase::Deleting
            && self.going_from.take_if(|from| *from <= absence.began).is_some()
            && !(absence.is_to_be_deleted)(&self.id)
        {
            let cause =
                "the cloud accepted the delete or showed the machine as going, but it is still there".to_owned();
            return Some(Event::DeleteAbandoned { id: self.id.clone(), cause });
        }
        match self.phase {
            Phase::Creating => None,
            Phase::Deleting => self.leaves(),
            Phase::Running => {
                if absence.is_trusted {
                    self.life.expect_to_leave((absence.is_to_be_deleted)(&self.id));
                }
                self.life.runs(&self.id, now)
            }
        }
    }

    /// One that never ran is a failed launch, not a loss.
    fn leaves(&mut self) -> Option<Event> {
        self.life.leaves(&self.id).filter(|_| self.has_run)
    }
}

impl Machines {
    /// The machine, and its id as the cloud spells it.
    pub fn get(&self, id: &InstanceId) -> Option<(&InstanceId, &Machine)> {
        self.listed.get_key_value(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Machine> {
        self.listed.values()
    }

    pub fn failed(&self) -> impl Iterator<Item = &Machine> {
        self.failed.iter().filter_map(|id| self.listed.get(id))
    }

    /// Whether it is listed, and not as being deleted.
    pub fn is_staying(&self, id: &InstanceId) -> bool {
        self.listed.get(id).is_some_and(|machine| machine.phase != Phase::Deleting)
    }

    /// Entries that could not be read count too, or their capacity would look free.
    pub fn staying(&self, is_to_be_deleted: impl Fn(&InstanceId) -> bool) -> u32 {
        let known =
            self.listed.iter().filter(|(id, machine)| machine.phase != Phase::Deleting && !is_to_be_deleted(id));
        let hidden = self.missing.values().filter(|missing| matches!(missing, Missing::Unreadable));
        count(known).saturating_add(self.unreadable.saturating_sub(count(hidden)))
    }

    /// When the newest machine came, or its node joined.
    pub fn newest(&self) -> Option<Instant> {
        self.newest
    }

    /// How many have come since then that no write's answer has named.
    pub fn unnamed_since(&self, time: Instant) -> u32 {
        count(self.iter().filter(|machine| !machine.is_announced() && machine.life.since >= time))
    }

    pub fn any_in_question(&self) -> bool {
        self.missing.values().any(|missing| matches!(missing, Missing::Since(_)))
    }

    /// Whether every machine that the last list lacked was known to be leaving, or was missing from two.
    pub fn is_list_sure(&self) -> bool {
        !self.any_in_question() && !self.may_lack_some
    }

    pub fn has_just_lost(&self, id: &InstanceId) -> bool {
        self.departed.contains_key(id)
    }

    /// The ids that a new machine must not get.
    pub fn names_taken(&self) -> Vec<InstanceId> {
        self.listed.keys().chain(self.departed.keys()).cloned().collect()
    }

    pub fn forget_departed(&mut self, now: Instant) {
        self.departed.retain(|_, (left, _)| now < *left + REMEMBER_GONE);
    }

    /// Notes that the autoscaler asked about a real node, and how that node spells its id.
    pub fn note_joined(&mut self, id: &InstanceId, now: Instant) {
        let Some(machine) = self.listed.get_mut(id) else { return };
        if machine.last_seen_as_node.replace(now).is_none() && machine.new_since.is_some() {
            (machine.new_since, self.newest) = (Some(now), Some(now));
        }
        if machine.id.as_str() != id.as_str() {
            machine.id = id.clone();
        }
        // Its node has joined before any read has listed it.
        if matches!(machine.announced, Some((_, false))) {
            (machine.phase, machine.asked_for) = (Phase::Running, false);
        }
    }

    pub fn expect_gone(&mut self, id: &InstanceId, from: Instant) {
        let machine = self.listed.get_mut(id).or(self.departed.get_mut(id).map(|(_, machine)| machine));
        machine.into_iter().for_each(|machine| machine.going_from = Some(from));
    }

    pub fn life_of(&mut self, id: &InstanceId) -> Option<&mut Life> {
        self.listed.get_mut(id).map(|machine| &mut machine.life)
    }

    /// Lists the machines that the answer to a write has named, before any read shows them.
    /// `requests` are the times when they were asked for.
    pub fn announce(
        &mut self,
        ids: &[InstanceId],
        write: WriteId,
        requests: Vec<Instant>,
        now: Instant,
        events: &mut Vec<Event>,
    ) {
        let mut requests = requests.into_iter();
        for id in ids {
            let was_listed = self.listed.contains_key(id);
            let index = self.admit(id.clone(), true, |_, _| Life::asked_for(requests.next(), now), events);
            let machine = &mut self.listed[index];
            machine.announced = Some((write, was_listed));
            if !was_listed {
                (machine.phase, self.newest) = (Phase::Creating, Some(now));
            }
        }
    }

    /// Stops expecting the machines of a write that did not succeed. Gives how many had never shown up.
    pub fn retract(&mut self, write: WriteId, now: Instant, events: &mut Vec<Event>) -> u32 {
        self.remove(now, events, |_, machine| {
            let announced = machine.announced.take_if(|(by, _)| *by == write);
            announced.is_some_and(|(_, was_listed)| !was_listed) && machine.last_seen_as_node.is_none()
        })
    }

    /// Takes in a read's list. New machines count as `asked_for` or not, and answer `requests` in order. The first
    /// read has none to answer.
    pub fn update(
        &mut self,
        instances: Vec<Instance>,
        asked_for: bool,
        requests: Option<Vec<Instant>>,
        absence: &Absence<'_>,
        now: Instant,
        events: &mut Vec<Event>,
    ) -> News {
        let (mut news, mut shown) = (News::default(), vec![false; self.listed.len()]);
        let mut requests = requests.map(Vec::into_iter);
        let mut begin_life = |id: &InstanceId, events: &mut Vec<Event>| {
            let Some(asked) = requests.as_mut().map(Iterator::next) else { return Life::inherited(now) };
            events.extend(asked.is_none().then(|| Event::Came(id.clone())));
            Life::asked_for(asked, now)
        };
        for Instance { id, state } in instances {
            // One that is back after so long was not hidden by a stale read. A warm pool has launched it again.
            if let Some((_, machine)) = self.departed.get_mut(&id).filter(|(left, _)| *left + 3 * READ_LAG < now) {
                machine.going_from = None;
            }
            let index = self.admit(id, asked_for, &mut begin_life, events);
            shown.resize(self.listed.len(), false);
            shown[index] = true;
            self.listed[index].update(state, &mut news, now);
            events.extend(self.listed[index].review(absence, now));
        }
        let absent = self.listed.keys().zip(shown).filter(|(_, is_shown)| !is_shown).map(|(id, _)| id.clone());
        let gone = self.sort_out_absent(absent.collect(), absence, now);
        events.extend(self.listed.iter_mut().filter(|(id, _)| gone.contains(*id)).filter_map(|(_, it)| it.leaves()));
        news.lost += self.remove(now, events, |id, _| gone.contains(id));
        let failed = self.listed.iter().filter(|(_, machine)| machine.failure.is_some());
        self.failed = failed.map(|(id, _)| id.clone()).collect();
        let staying = self.iter().filter(|machine| machine.phase != Phase::Deleting && machine.failure.is_none());
        self.newest = staying.filter_map(|machine| machine.new_since).max();
        news
    }

    /// Gives those of the machines that a list lacked which have really gone, and notes the rest as missing.
    fn sort_out_absent(&mut self, absent: Vec<InstanceId>, absence: &Absence<'_>, now: Instant) -> HashSet<InstanceId> {
        let was_leaving = |id: &InstanceId| !self.is_staying(id) || (absence.is_being_deleted)(id);
        let (mut gone, mut unexpected): (Vec<_>, Vec<_>) = absent.into_iter().partition(was_leaving);
        let is_announced = |machine: &Machine| machine.announced.is_some_and(|(write, _)| (absence.is_recent)(write));
        let lacks_announced = unexpected.extract_if(.., |id| self.listed.get(id).is_some_and(is_announced)).count() > 0;

        let size_agrees = count(&unexpected) <= absence.size_fell_by;
        let first_seen_as =
            if absence.unreadable > self.unreadable { Missing::Unreadable } else { Missing::Since(now) };
        let earlier = std::mem::take(&mut self.missing);
        (self.unreadable, self.may_lack_some) =
            (absence.unreadable, lacks_announced || gone.iter().any(|id| self.is_staying(id)));
        for id in unexpected {
            let (missing, is_confirmed) = match earlier.get(&id) {
                Some(&Missing::Since(ended)) => (Missing::Since(ended), ended <= absence.began),
                Some(Missing::Unreadable) if absence.unreadable > 0 => (Missing::Unreadable, false),
                _ => (first_seen_as, false),
            };
            if absence.is_trusted && (is_confirmed || size_agrees) {
                self.may_lack_some |= !is_confirmed;
                gone.push(id);
            } else {
                self.missing.insert(id, missing);
            }
        }
        gone.into_iter().collect()
    }

    pub fn clear(&mut self, now: Instant, events: &mut Vec<Event>) {
        (self.missing, self.unreadable) = Default::default();
        self.remove(now, events, |_, _| true);
    }

    /// Lists a machine unless it is listed, and gives its index.
    fn admit(
        &mut self,
        id: InstanceId,
        asked_for: bool,
        begin_life: impl FnOnce(&InstanceId, &mut Vec<Event>) -> Life,
        events: &mut Vec<Event>,
    ) -> usize {
        self.listed.get_index_of(&id).unwrap_or_else(|| {
            let known = self.departed.swap_remove(&id).map(|(_, machine)| machine);
            events.push(Event::Claimed(id.clone()));
            let machine = known.unwrap_or_else(|| Machine::new(id.clone(), asked_for, begin_life(&id, events)));
            self.listed.insert_full(id, machine).0
        })
    }

    /// Gives how many of those removed were launches that we were asked for.
    fn remove(
        &mut self,
        now: Instant,
        events: &mut Vec<Event>,
        chosen: impl FnMut(&InstanceId, &mut Machine) -> bool,
    ) -> u32 {
        let mut asked_for = 0;
        for (id, machine) in self.listed.extract_if(.., chosen) {
            asked_for += u32::from(machine.asked_for);
            events.push(Event::Released(id.clone()));
            self.departed.insert(id, (now, machine));
        }
        asked_for
    }
}
