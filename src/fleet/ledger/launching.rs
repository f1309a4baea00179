//! Whether a group that the cloud can launch into may be grown that way, or must fall back to setting its size.

use tokio::time::Instant;

use crate::{
    cloud::{CloudError, InstanceId},
    fleet::timing::LAUNCH_DENIED,
};

#[derive(Default)]
pub struct Launching {
    trust: Trust,
    /// When to ask again after a denial, and its words.
    denied: Option<(Instant, String)>,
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

#[derive(Default, Clone)]
pub struct Unchecked {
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

    pub fn expire(&mut self, now: Instant) {
        self.denied.take_if(|(until, _)| *until <= now);
    }

    pub fn launched(&mut self, machines: &[InstanceId], failed: u32) {
        if matches!(self.trust, Trust::Untried) {
            self.trust = Trust::Unchecked(Unchecked::default());
        }
        if let Trust::Unchecked(unchecked) = &mut self.trust {
            unchecked.launched = unchecked.launched.saturating_add(super::count(machines));
            unchecked.failed = unchecked.failed.saturating_add(failed);
            if !machines.is_empty() {
                unchecked.newest = machines.to_vec();
            }
        }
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
