//! Whether a group may go on launching machines by name, or must fall back to setting its size.

use tokio::time::Instant;

use super::counting::count;
use crate::{
    cloud::{Failure, InstanceId},
    fleet::timing::{LAUNCH_DEADLINE, LAUNCH_REFUSED},
};

#[derive(Default)]
pub struct Launching {
    check: SizeCheck,
    /// When to ask again after a refusal that was not for a shortage, and its words.
    refused: Option<(Instant, String)>,
    /// When the cloud last answered with machines.
    last_launch: Option<Instant>,
}

/// No document says that a launch raises the size by just what it launched, so the first ones are checked.
#[derive(Default)]
enum SizeCheck {
    #[default]
    Untried,
    Unchecked(Unchecked),
    SizeFollows,
    SizeDoesNotFollow,
}

pub struct Unchecked {
    /// After this, too much else may have changed the size, and the next launch is checked instead.
    until: Instant,
    pub launched: u32,
    pub failed: u32,
    /// The machines of the latest launch. A read that lists one of them does not lag behind it.
    pub newest: Vec<InstanceId>,
}

impl Launching {
    /// Why the group has to grow by its size, if it does.
    pub fn fallback(&self) -> Option<&str> {
        match self.check {
            SizeCheck::SizeDoesNotFollow => Some("its size did not rise by the machines that were launched"),
            _ => self.refused.as_ref().map(|(_, why)| why.as_str()),
        }
    }

    pub fn refused(&mut self, cause: &Failure, now: Instant) {
        self.refused = Some((now + LAUNCH_REFUSED, cause.to_string()));
    }

    /// Says whether a refusal has just lapsed.
    pub fn expire(&mut self, now: Instant) -> bool {
        if self.unchecked().is_some_and(|unchecked| unchecked.until <= now) {
            self.checked(None);
        }
        self.refused.take_if(|(until, _)| *until <= now).is_some()
    }

    pub fn launched(&mut self, machines: &[InstanceId], failed: u32, now: Instant) {
        if !machines.is_empty() {
            self.last_launch = Some(now);
        }
        if matches!(self.check, SizeCheck::Untried) {
            self.check = SizeCheck::Unchecked(Unchecked {
                until: now + LAUNCH_DEADLINE,
                launched: 0,
                failed: 0,
                newest: Vec::new(),
            });
        }
        if let SizeCheck::Unchecked(unchecked) = &mut self.check {
            unchecked.launched = unchecked.launched.saturating_add(count(machines));
            unchecked.failed = unchecked.failed.saturating_add(failed);
            if !machines.is_empty() {
                unchecked.newest = machines.to_vec();
            }
        }
    }

    /// The size now says nothing of what the launches before did to it.
    pub fn size_was_set(&mut self) {
        if self.unchecked().is_some() {
            self.checked(None);
        }
    }

    pub fn last_launch(&self) -> Option<Instant> {
        self.last_launch
    }

    pub fn unchecked(&self) -> Option<&Unchecked> {
        if let SizeCheck::Unchecked(unchecked) = &self.check { Some(unchecked) } else { None }
    }

    /// `None` if someone else has changed the size too, so that this launch proves nothing.
    pub fn checked(&mut self, size_follows: Option<bool>) {
        self.check = match size_follows {
            Some(true) => SizeCheck::SizeFollows,
            Some(false) => SizeCheck::SizeDoesNotFollow,
            None => SizeCheck::Untried,
        };
    }
}
