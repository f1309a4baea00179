//! The machines that the cloud lists, or has just told us of.

use std::time::Duration;

use indexmap::IndexMap;
use tokio::time::Instant;

use crate::{
    cloud::{Failure, InstanceId, InstanceState, MachineList, RequestId},
    fleet::{events::Event, timing::JOINED},
};

/// An `IndexMap`, so that lists and seeded runs come out in the same order every time.
pub type ById<T> = IndexMap<InstanceId, T, foldhash::fast::RandomState>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    Creating,
    #[default]
    Running,
    Deleting,
}

/// A node that a `DeleteNodes` call names.
#[derive(Debug, Clone)]
pub struct NamedNode {
    pub id: InstanceId,
    pub kind: NodeKind,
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
    /// By their ids as the cloud spells them.
    pub listed: ById<Machine>,
    /// Those that left lately, and when. One that a stale read hid comes back with what we knew of it.
    departed: ById<(Instant, Machine)>,
    /// How many entries of the last list could not be read.
    unreadable: u32,
    /// How many stay. Entries that could not be read count too, or their capacity would look free.
    pub staying: u32,
    /// How many of those the last list lacked.
    pub in_question: u32,
    /// The last list was the first to lack one that was on its way out. That is news enough, but a delete can fail.
    pub has_just_shrunk: bool,
    /// When the newest that stays and has not failed came, or its node joined.
    pub newest: Option<Instant>,
    /// Kept so that no request takes a walk through all.
    pub failed: Vec<InstanceId>,
    /// Those that have come to be listed, or ceased to be, for the directory.
    pub changes: Vec<(InstanceId, bool)>,
    pub events: Vec<Event>,
}

#[derive(Default)]
pub struct Machine {
    /// As a real node spelled its id, if that is another way.
    pub spelling: Option<InstanceId>,
    pub phase: Phase,
    pub failure: Option<Failure>,
    /// Not set for one that was there when we first read the group.
    pub came: Option<Instant>,
    pub node: Option<Box<str>>,
    pub origin: Option<Origin>,
    /// The launch whose answer has named it.
    pub named_by: Option<RequestId>,
    /// Why it was not in the last list, if it was not.
    pub missing: Option<Missing>,
    /// Why it has ended, or why the operation failed that was to make it. The cloud may yet take it away for that.
    cause_of_end: Option<Failure>,
    pub last_seen_as_node: Option<Instant>,
    /// When it came or, once it has, when it joined. Not set for one that was running when we first read the group.
    new_since: Option<Instant>,
    has_run: bool,
    is_loss_reported: bool,
}

/// The increase that a machine came of.
#[derive(Clone, Copy)]
pub struct Origin {
    pub asked: Instant,
    pub write: Option<RequestId>,
    /// It has yet to run, fail or be deleted, so its slot comes back if it leaves.
    pub is_awaited: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Missing {
    /// Since a read, or the answer that named it, ended at this time.
    Since(Instant),
    /// It went missing as an entry became unreadable, so it may be that entry.
    Unreadable,
}

/// What has become of a launch.
pub enum News {
    Failed {
        cause: Failure,
        was_awaited: bool,
    },
    /// Its machine was awaited, and has left.
    Lost {
        origin: Origin,
        cause: Option<Failure>,
    },
}

impl Machine {
    pub fn is_staying(&self) -> bool {
        self.phase != Phase::Deleting
    }

    pub fn may_have_gone(&self) -> bool {
        matches!(self.missing, Some(Missing::Since(_)))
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

    /// Gives its origin, if it was awaited until now.
    pub fn stop_awaiting(&mut self) -> Option<Origin> {
        self.origin.as_mut().and_then(|origin| std::mem::take(&mut origin.is_awaited).then_some(*origin))
    }

    fn update(&mut self, state: InstanceState, now: Instant) -> Option<News> {
        use InstanceState::{Creating, Deleting, Down, Failed, FailedUnlessItRan, Running, Stopped, Unchanged};
        let (had_failed, has_run) = (self.failure.is_some(), self.has_run || self.last_seen_as_node.is_some());
        (self.phase, self.failure) = match state {
            Creating => (Phase::Creating, None),
            Running | Down(_) => (Phase::Running, None),
            Deleting => (Phase::Deleting, None),
            FailedUnlessItRan(_) | Stopped(_) if has_run => (Phase::Running, None),
            Failed(cause) | FailedUnlessItRan(cause) | Stopped(cause) => (Phase::Creating, Some(cause)),
            Unchanged => (self.phase, self.failure.take()),
        };
        if self.phase == Phase::Creating && !has_run {
            self.new_since.get_or_insert(now);
        }
        let cause = self.failure.clone().filter(|_| !had_failed && !self.has_joined(now))?;
        Some(News::Failed { cause, was_awaited: self.stop_awaiting().is_some() })
    }

    fn leave(&mut self) -> Option<News> {
        self.stop_awaiting().map(|origin| News::Lost { origin, cause: self.cause_of_end.take() })
    }
}

impl Machines {
    pub fn get(&self, id: &InstanceId) -> Option<&Machine> {
        self.listed.get(id)
    }

    pub fn is_staying(&self, id: &InstanceId) -> bool {
        self.listed.get(id).is_some_and(Machine::is_staying)
    }

    /// When it left, if that was lately.
    pub fn left_at(&self, id: &InstanceId) -> Option<Instant> {
        self.departed.get(id).map(|(left, _)| *left)
    }

    /// The ids that a new machine must not get.
    pub fn names_taken(&self) -> Vec<InstanceId> {
        self.listed.keys().chain(self.departed.keys()).cloned().collect()
    }

    pub fn forget_departed(&mut self, after: Duration, now: Instant) {
        self.departed.retain(|_, (left, _)| now < *left + after);
    }

    /// Notes that the autoscaler asked about a real node: its name, and how it spells its id.
    pub fn note_joined(&mut self, id: &InstanceId, node: Option<&str>, now: Instant) {
        let Some((_, own, machine)) = self.listed.get_full_mut(id) else { return };
        if machine.last_seen_as_node.replace(now).is_none() && machine.new_since.is_some() {
            (machine.new_since, self.newest) = (Some(now), Some(now));
        }
        machine.spelling = (own.as_str() != id.as_str()).then(|| id.clone());
        if node.is_some() && machine.node.as_deref() != node {
            machine.node = node.map(Box::from);
        }
        // Its node may join before any read has listed it.
        if machine.missing.is_some() && machine.stop_awaiting().is_some() {
            machine.phase = Phase::Running;
        }
    }

    /// Lists a machine that is not listed. `origin` is asked only about one that we have never heard of.
    pub fn admit(&mut self, id: &InstanceId, came: Option<Instant>, origin: impl FnOnce() -> Option<Origin>) {
        // Left to itself, a map takes up to twice the room that it needs.
        if self.listed.len() == self.listed.capacity() {
            self.listed.reserve_exact(self.listed.len() / 16 + 1);
        }
        let known = self.departed.swap_remove(id);
        let new = || Machine { came, new_since: came, origin: origin(), ..Machine::default() };
        self.listed.insert(id.clone(), known.map_or_else(new, |(_, machine)| machine));
        self.changes.push((id.clone(), true));
    }

    /// Lists the machines that the answer to a launch has named, before any read may show them.
    pub fn announce(
        &mut self,
        by: RequestId,
        ids: &[InstanceId],
        mut fill: impl FnMut() -> Option<Origin>,
        now: Instant,
    ) {
        for id in ids {
            if !self.listed.contains_key(id) {
                self.admit(id, Some(now), &mut fill);
                (self.listed[id].phase, self.listed[id].missing) = (Phase::Creating, Some(Missing::Since(now)));
            }
            self.listed[id].named_by = Some(by);
        }
        self.recount();
    }

    /// Takes in a list, all of whose machines have been admitted. One that it lacks has gone if it was on its way
    /// out, or if a separate read lacked it too. But reads may lag behind the launch of one that `is_too_new`.
    pub fn update(
        &mut self,
        list: MachineList,
        is_too_new: impl Fn(&Machine) -> bool,
        is_named: impl Fn(&InstanceId) -> bool,
        began: Instant,
        now: Instant,
    ) -> Vec<News> {
        let (mut news, mut shown, mut gone) = (Vec::new(), vec![false; self.listed.len()], Vec::new());
        for (id, cause) in list.ended {
            let Some(machine) = self.listed.get_mut(&id) else { continue };
            // A fault before its node has joined makes it a failed launch, even if it ran.
            let is_failure = cause.is_some() && machine.last_seen_as_node.is_none() && !is_named(&id);
            if let Some(origin) = &mut machine.origin {
                origin.is_awaited = is_failure && !std::mem::replace(&mut machine.is_loss_reported, true);
            }
            (machine.phase, machine.cause_of_end) = (Phase::Deleting, cause);
        }
        for instance in list.instances {
            let Some((index, _, machine)) = self.listed.get_full_mut(&instance.id) else { continue };
            shown[index] = true;
            news.extend(machine.update(instance.state, now));
        }
        self.has_just_shrunk = self.listed.values().zip(&shown).any(|(it, is_shown)| !is_shown && !it.is_staying());
        let has_more_unreadable = list.unreadable > std::mem::replace(&mut self.unreadable, list.unreadable);
        for ((id, machine), is_shown) in self.listed.iter_mut().zip(shown) {
            let is_confirmed = matches!(machine.missing, Some(Missing::Since(ended)) if ended <= began);
            let is_gone = !is_shown && (!machine.is_staying() || (is_confirmed && !is_too_new(machine)));
            let earlier = machine.missing.filter(|missing| *missing != Missing::Unreadable || list.unreadable > 0);
            let first = if has_more_unreadable { Missing::Unreadable } else { Missing::Since(now) };
            machine.missing = (!is_shown).then_some(earlier.unwrap_or(first));
            gone.push(is_gone);
            if is_gone || !machine.is_staying() {
                news.extend(machine.leave());
                // One that never ran is a failed launch, not a loss.
                if machine.has_run && !is_named(id) && !std::mem::replace(&mut machine.is_loss_reported, true) {
                    self.events.push(Event::Lost(vec![id.clone()]));
                }
            } else if is_shown && machine.phase == Phase::Running && !std::mem::replace(&mut machine.has_run, true) {
                machine.stop_awaiting();
                self.events.extend(machine.origin.map(|it| Event::Launched(vec![(id.clone(), now - it.asked)])));
            }
        }
        let mut gone = gone.into_iter();
        self.remove(|_| gone.next() == Some(true), now);
        news
    }

    /// Takes in that a write's operation has failed. Those of its machines that are not listed never will be.
    pub fn operation_failed(&mut self, is_its: impl Fn(Origin) -> bool, cause: &Failure, now: Instant) -> Vec<News> {
        let concerned = self.listed.values_mut().filter(|it| it.origin.is_some_and(|it| it.is_awaited && is_its(it)));
        concerned.for_each(|machine| machine.cause_of_end = Some(cause.clone()));
        self.remove(|it| it.cause_of_end.is_some() && it.missing.is_some() && !it.has_run, now)
    }

    /// For a group that is gone.
    pub fn clear(&mut self, now: Instant) {
        self.unreadable = 0;
        self.remove(|_| true, now);
    }

    fn remove(&mut self, mut chosen: impl FnMut(&Machine) -> bool, now: Instant) -> Vec<News> {
        let mut news = Vec::new();
        for (id, mut machine) in self.listed.extract_if(.., |_, machine| chosen(machine)) {
            news.extend(machine.leave());
            self.changes.push((id.clone(), false));
            self.departed.insert(id, (now, machine));
        }
        self.recount();
        news
    }

    fn recount(&mut self) {
        let staying = || self.listed.values().filter(|machine| machine.is_staying());
        let hidden = staying().filter(|machine| machine.missing == Some(Missing::Unreadable)).count() as u32;
        self.staying = (staying().count() as u32).saturating_add(self.unreadable.saturating_sub(hidden));
        self.in_question = staying().filter(|machine| machine.may_have_gone()).count() as u32;
        self.newest = staying().filter(|it| it.failure.is_none()).filter_map(|machine| machine.new_since).max();
        self.failed = self.listed.iter().filter(|(_, it)| it.failure.is_some()).map(|(id, _)| id.clone()).collect();
    }
}
