//! Judges a write by what its server could know as it sent it.

use std::time::Duration;

use tokio::time::Instant;

use super::{Referee, SETTLED, Write};
use crate::{
    cloud::{CloudError, ErrorKind, FailureKind},
    fleet::simulation::{
        request::{Ask, Request},
        state::{Kind, MAX, State},
    },
};

/// The oldest that a read may be when a size that was computed from it is sent with no condition.
const FRESH_READ: Duration = Duration::from_secs(5);

/// How many machines a request means to add, going by its read.
pub fn growth(request: &Request) -> u32 {
    match request.ask {
        Ask::Resize(size) => size.saturating_sub(request.read.shown.size),
        Ask::Create(count) => count,
        Ask::Delete(_) => 0,
    }
}

pub fn machines_above_size(shown: &State) -> u32 {
    (shown.counted() + shown.launching).saturating_sub(shown.size)
}

/// How many machines a request could be making room for. Only a size can do that.
pub fn restorable(request: &Request) -> u32 {
    if matches!(request.ask, Ask::Resize(_)) { machines_above_size(&request.read.shown) } else { 0 }
}

impl Referee {
    pub fn sent(&mut self, request: &Request) {
        let Request { server, id, ask, sent, read } = request;
        self.note(format_args!("server {server} sends {ask:?}, having read a size of {}", read.shown.size));
        let new = || Write { server: *server, ask: ask.clone(), lost_at: None, landed_at: None, created: 0 };
        let write = self.writes.entry(*id).or_insert_with(new);
        let (is_same, has_landed) = (write.ask == *ask, write.landed_at.is_some());
        if !is_same {
            self.violation(format_args!("a request id was used again for {ask:?}"));
        }
        let allowed = self.mandate(*server).may_add(restorable(request), *sent);
        if !has_landed && growth(request) > allowed {
            self.violation(format_args!("{} machines were to be added, and {allowed} asked for", growth(request)));
        }
        match ask {
            Ask::Resize(size) => self.check_size(*size, request),
            Ask::Create(_) => {}
            Ask::Delete(ids) => {
                for id in ids {
                    self.deletes_sent.insert(id.clone(), *server);
                    if !self.mandate(*server).may_delete(id) {
                        self.violation(format_args!("{id:?} was to be deleted without being named"));
                    }
                }
            }
        }
    }

    fn check_size(&mut self, size: u32, request: &Request) {
        let (shown, began) = (&request.read.shown, request.read.began);
        let machines = shown.counted() + shown.launching;
        if size < shown.size && (size < machines || self.kind.has_operations()) {
            self.violation(format_args!("the size was to be lowered to {size}, with {machines} machines"));
        }
        if self.kind.grows_by_name() && !self.has_fallen_back {
            // Someone who lowers the size just after a server's first launch makes it look as if it had not followed.
            if self.kind == Kind::Named || !self.mandate(request.server).saw_launches_above_size {
                self.violation(format_args!("a group that grows by name was sent a size"));
            }
            (self.has_fallen_back, self.counts.fallbacks) = (true, 1);
        }
        if size > shown.size.max(MAX) {
            self.violation(format_args!("a size of {size} is above the max"));
        }
        if self.kind == Kind::SizeUnderEtag {
            return;
        }
        if request.sent - began > FRESH_READ {
            self.violation(format_args!("a size was computed from a read that was {:?} old", request.sent - began));
        }
        if self.mandate(request.server).leads_since.is_some_and(|since| began < since + SETTLED) {
            self.violation(format_args!("a size was computed from a read that could lack the last server's writes"));
        }
        let mut others = self.writes.iter().filter(|(id, write)| **id != request.id && write.server == request.server);
        if others.any(|(_, write)| write.lost_at.is_some_and(|at| began < at + SETTLED)) {
            self.violation(format_args!("a size was set while an earlier write could still land"));
        }
    }

    pub fn answered(&mut self, request: &Request, error: Option<&CloudError>) {
        self.note(format_args!("server {} hears {}", request.server, error.map_or("OK", CloudError::code)));
        let write = self.writes.get_mut(&request.id).unwrap();
        match error.map(|error| error.kind) {
            Some(ErrorKind::Unknown) => {
                write.lost_at = Some(Instant::now());
                // For all that the server knows, it has given this capacity back.
                if let (Ask::Resize(size), None) = (&request.ask, write.landed_at) {
                    self.mandate(request.server).gave_back(request.read.shown.size.saturating_sub(*size));
                }
            }
            // An increase that was refused is over, unless a part may fit or an earlier request for it may yet land.
            Some(ErrorKind::Refused(FailureKind::Other)) if write.lost_at.is_none() => {
                let is_in_a_zone = self.kind == Kind::Launched && matches!(request.ask, Ask::Create(_));
                let mandate = self.mandate(request.server);
                if !is_in_a_zone || std::mem::replace(&mut mandate.has_one_zone_left, true) {
                    mandate.spend(growth(request), restorable(request), request.sent);
                }
            }
            None if self.kind == Kind::Launched && write.created > 0 => {
                self.mandate(request.server).heard_of_launch(request.sent);
            }
            _ => {}
        }
    }
}
