//! Whether a group that the cloud can launch into may be grown that way, or must fall back to setting its size.

use tokio::time::Instant;

use super::counting::count;
use crate::{
    cloud::{CloudError, InstanceId},
    fleet::timing::{GIVE_BACK_WATCH, LAUNCH_DENIED},
};

#[derive(Default)]
pub struct Launching {
    trust: Trust,
    /// When to ask again after a denial, and its words.
    denied: Option<(Instant, String)>,
    /// When the cloud last answered with machines.
    last_launch: Option<Instant>,
}

/// No document says that a launch raises the size by just what it launched, so the first ones are checked.
#[derive(Default)]
enum Trust {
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
    /// The machines of the latest launch. A read that lists one of them is not trailing it.
    pub newest: Vec<InstanceId>,
}

impl Launching {
    /// Why the group has to grow by its size, if it does.
    pub fn fallback(&self) -> Option<&str> {
        match self.trust {
            Trust::SizeDoesNotFollow => Some("its size did not rise by the machines that were launched"),
            _ => self.denied.as_ref().map(|(_, why)| why.as_str()),
        }
    }

    pub fn denied(&mut self, error: &CloudError, now: Instant) {
        self.denied = Some((now + LAUNCH_DENIED, error.to_string()));
    }

    /// Says whether a denial has just lapsed.
    pub fn expire(&mut self, now: Instant) -> bool {
        if self.unchecked().is_some_and(|unchecked| unchecked.until <= now) {
            self.checked(None);
        }
        self.denied.take_if(|(until, _)| *until <= now).is_some()
    }

    pub fn launched(&mut self, machines: &[InstanceId], failed: u32, now: Instant) {
        if !machines.is_empty() {
            self.last_launch = Some(now);
        }
        if matches!(self.trust, Trust::Untried) {
            self.trust = Trust::Unchecked(Unchecked {
                until: now + GIVE_BACK_WATCH,
                launched: 0,
                failed: 0,
                newest: Vec::new(),
            });
        }
        if let Trust::Unchecked(unchecked) = &mut self.trust {
            unchecked.launched = unchecked.launched.saturating_add(count(machines));
            unchecked.failed = unchecked.failed.saturating_add(failed);
            if !machines.is_empty() {
                unchecked.newest = machines.to_vec();
            }
        }
    }

    pub fn last_launch(&self) -> Option<Instant> {
        self.last_launch
    }

    pub fn unchecked(&self) -> Option<&Unchecked> {
        if let Trust::Unchecked(unchecked) = &self.trust { Some(unchecked) } else { None }
    }

    /// `None` if someone else's change has left no telling.
    pub fn checked(&mut self, size_follows: Option<bool>) {
        self.trust = match size_follows {
            Some(true) => Trust::SizeFollows,
            Some(false) => Trust::SizeDoesNotFollow,
            None => Trust::Untried,
        };
    }
}
