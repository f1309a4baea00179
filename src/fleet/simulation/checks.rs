//! Judges what a server reports.

use std::collections::HashSet;

use super::{model::World, referee::Referee};
use crate::{
    cloud::{InstanceId, InstanceState},
    fleet::{Fleet, Group, NodeKind, Phase, ledger::placeholder_group},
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

pub fn check_list(group: &Group, placeholders: &mut Placeholders, referee: &mut Referee) {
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
}

pub fn check_convergence(fleet: &Fleet, group: &Group, world: &mut World) {
    let ours = group.instances().into_iter().map(|listed| (listed.id, listed.phase == Phase::Running));
    let theirs = world.state.machines.iter().map(|it| (it.id.clone(), it.state == InstanceState::Running));
    let (ours, theirs): (HashSet<_>, HashSet<_>) = (ours.collect(), theirs.collect());
    let (target, size) = (group.target(), world.state.size);
    if ours != theirs || target != size {
        world.referee.violation(format_args!("we report {target} {ours:?}, but the cloud has {size} {theirs:?}"));
    }
    if !theirs.iter().all(|(id, _)| fleet.group_for(id, NodeKind::Real).is_some()) {
        world.referee.violation(format_args!("a machine has no group"));
    }
    if group.inspect(|ledger, _| ledger.has_promises()) {
        world.referee.violation(format_args!("a promise is left in the ledger"));
    }
}
