//! The calls that an erratic autoscaler, or a person, makes on one group.

use std::time::Duration;

use tokio::time::timeout;

use super::{Model, referee::Caller, server::Server, state::MAX};
use crate::fleet::{Group, Listed, NamedNode, NodeKind, Phase, Refusal, Requester};

pub struct Calls<'a> {
    pub server: &'a Server,
    pub model: &'a Model,
    pub requester: &'a Requester,
    pub caller: Caller,
    /// Tells this call from all others.
    pub number: u64,
    pub random: &'a mut fastrand::Rng,
}

/// How many placeholders are waited for, and how much capacity is written off.
fn unfilled(group: &Group) -> (u32, u32) {
    let waited_for = group.instances().iter().filter(|it| it.is_placeholder() && it.failure.is_none()).count();
    (waited_for as u32, group.written_off())
}

impl Calls<'_> {
    /// `cached` is a list that may be old, or another group's.
    pub async fn make_one(&mut self, cached: &[Listed]) {
        let (group, amount) = (self.server.group(self.model), self.random.u32(1..4));
        match self.random.u32(0..10) {
            0..3 => {
                let (answer, caller) = (group.increase(self.requester, amount), self.caller);
                let referee = &mut self.model.world().referee;
                referee.note(format_args!("{caller:?} increases by {amount}: {answer:?}, target {}", group.target()));
                if answer.is_ok() {
                    referee.increase_accepted(self.model.server, amount, caller);
                }
            }
            3..6 => self.delete(cached, NodeKind::Real, amount, |listed| listed.phase != Phase::Creating).await,
            6..8 => self.clean_up(cached).await,
            8 => self.delete(cached, NodeKind::Unregistered, 1, |_| true).await,
            _ => {
                let before = unfilled(&group);
                group.decrease(self.requester, amount).unwrap();
                self.note_retired(&group, before);
                self.model.world().referee.note(format_args!("decrease by {amount}, target {}", group.target()));
            }
        }
    }

    pub async fn clean_up(&mut self, cached: &[Listed]) {
        self.delete(cached, NodeKind::CreateError, MAX, |listed| listed.failure.is_some()).await;
    }

    fn note_retired(&self, group: &Group, (waited_for, written_off): (u32, u32)) {
        let after = unfilled(group);
        self.model.world().referee.promises.retire(waited_for - after.0 + after.1 - written_off);
    }

    async fn delete(&mut self, cached: &[Listed], kind: NodeKind, most: u32, fits: impl Fn(&Listed) -> bool) {
        let mut nodes: Vec<_> =
            cached.iter().filter(|it| fits(it)).map(|it| NamedNode { id: it.id.clone(), kind }).collect();
        self.random.shuffle(&mut nodes);
        nodes.truncate(most as usize);
        if nodes.is_empty() {
            return;
        }
        let Self { server, model, requester, caller, number, .. } = *self;
        let (group, ids): (_, Vec<_>) = (server.group(model), nodes.iter().map(|node| &node.id).collect());
        for &id in &ids {
            // Some turn out to be serving as nodes, and naming those in a clean-up does not count.
            let is_serving = kind != NodeKind::Real
                && self.random.f64() < 0.2
                && group.life_of(id).is_some()
                && server.fleet.group_for_node(&server.autoscaler, id, "node").is_some();
            if !is_serving {
                model.world().referee.server(model.server).requests.delete_asked(id, number, caller);
            }
        }
        let (before, is_listed) = (unfilled(&group), group.instances());
        let mut call = Box::pin(group.delete(requester, &nodes, None));
        let mut answer = futures::FutureExt::now_or_never(&mut call);
        self.note_retired(&group, before);
        // Many callers hang up before the answer.
        if answer.is_none() {
            answer = timeout(Duration::from_secs(self.random.u64(0..2) * 5), call).await.ok();
        }
        let referee = &mut model.world().referee;
        referee.note(format_args!("{caller:?} deletes {kind:?} {ids:?}: {answer:?}, target {}", group.target()));
        for &id in &ids {
            match answer {
                Some(Err::<_, Refusal>(_)) => referee.delete_refused(model.server, id, number),
                Some(Ok(())) if is_listed.iter().any(|it| it.id == *id && it.phase != Phase::Deleting) => {
                    referee.promises.delete(id, caller);
                }
                _ => {}
            }
        }
    }
}
