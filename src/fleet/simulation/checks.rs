//! Judges what a server reports.

use std::collections::HashSet;

use super::{Model, referee::Referee, server::Server};
use crate::{
    cloud::{InstanceId, InstanceState},
    fleet::{Group, Listed, NodeKind, Phase, ledger::placeholder_group},
};

/// The placeholder ids that have been listed, by any server.
#[derive(Default)]
pub struct Placeholders {
    listed: HashSet<InstanceId>,
    retired: HashSet<InstanceId>,
}

impl Placeholders {
    /// A standby that takes over may still list those that it listed before.
    pub fn forget_listed(&mut self) {
        self.listed.clear();
    }
}

pub fn check_list(group: &Group, placeholders: &mut Placeholders, referee: &mut Referee) -> Vec<Listed> {
    let (target, listed) = (group.target(), group.instances());
    if group.is_gone() {
        referee.violation(format_args!("the group was taken for gone"));
    }
    // A target that had wrapped below zero would fail here too.
    let staying = listed.iter().filter(|listed| listed.phase != Phase::Deleting).count();
    if target as usize > staying {
        referee.violation(format_args!("the target of {target} is above the {staying} instances listed"));
    }
    let ids: HashSet<_> = listed.iter().map(|listed| listed.id.clone()).collect();
    if ids.len() != listed.len() {
        referee.violation(format_args!("an id is listed twice in {listed:?}"));
    }
    if let Some(reused) = listed.iter().find(|listed| placeholders.retired.contains(&listed.id)) {
        referee.violation(format_args!("{:?} was used again", reused.id));
    }
    placeholders.retired.extend(placeholders.listed.difference(&ids).cloned());
    placeholders.listed = ids.into_iter().filter(|id| placeholder_group(id.as_str()).is_some()).collect();
    listed
}

/// A machine that is reported as deleting, and that the cloud is not deleting.
pub fn stuck_delete(server: &Server, model: &Model) -> Option<InstanceId> {
    let (listed, state) = (server.group(model).instances(), &model.world().state);
    let is_stuck = |it: &Listed| it.phase == Phase::Deleting && state.machine(&it.id).is_some_and(|it| it.counts());
    listed.into_iter().find(is_stuck).map(|listed| listed.id)
}

pub fn difference_from_cloud(server: &Server, model: &Model) -> Option<String> {
    let (group, state) = (server.group(model), &model.world().state);
    let ours = group.instances().into_iter().map(|listed| (listed.id, listed.phase == Phase::Running));
    let theirs = state.machines.iter().map(|it| (it.id.clone(), it.state == InstanceState::Running));
    let (ours, theirs): (HashSet<_>, HashSet<_>) = (ours.collect(), theirs.collect());
    let (target, size) = (group.target(), state.size_with_machines());
    if ours != theirs || target != size {
        Some(format!("we report {target} {ours:?}, but the cloud has {size} {theirs:?}"))
    } else if !theirs.iter().all(|(id, _)| server.fleet.group_for(id, NodeKind::Real).is_some()) {
        Some("a machine has no group".into())
    } else {
        group
            .inspect(|ledger, _| ledger.has_work() || ledger.record.writes.iter().next().is_some())
            .then(|| "a promise is left in the ledger".into())
    }
}
