//! Judges a write by what its server could know as it sent it.

use std::time::Duration;

use tokio::time::Instant;

use super::{Referee, SETTLED, Write};
use crate::{
    cloud::{Accepted, CloudError, ErrorKind, FailureKind},
    fleet::simulation::{
        request::{Ask, Request},
        state::{Kind, MAX},
    },
};

/// The oldest that a read may be when a size that was computed from it is sent with no condition.
const FRESH_READ: Duration = Duration::from_secs(5);

/// For this long after a write of its own, a server may take machines above the size for that write's doing.
const RAISE_LIFE: Duration = Duration::from_mins(3);

/// The size that a request adds to.
pub fn base(request: &Request) -> u32 {
    let shown = &request.read.shown;
    if request.read.has_false_size { shown.counted() } else { shown.size_with_machines() }
}

/// How many machines a request means to add, going by its read.
pub fn growth(request: &Request) -> u32 {
    match request.ask {
        Ask::Resize(size) => size.saturating_sub(base(request)),
        Ask::Create(count) => count,
        Ask::Delete(_) => 0,
    }
}

impl Referee {
    pub fn sent(&mut self, request: &Request) {
        let Request { server, id, ask, sent, read } = request;
        let (size, machines) = (read.shown.size, read.shown.counted());
        self.note(format_args!("server {server} sends {ask:?}, having read a size of {size} and {machines} machines"));
        let could_launch = self.kind.grows_by_name() && !self.server(*server).cannot_launch;
        let new = || Write { server: *server, ask: ask.clone(), lost_at: None, landed_at: None, could_launch };
        let write = self.writes.entry(*id).or_insert_with(new);
        let (is_same, has_landed) = (write.ask == *ask, write.landed_at.is_some());
        if !is_same {
            self.violation(format_args!("a request id was used again for {ask:?}"));
        }
        let allowed = self.server(*server).requests.may_add(*sent);
        if !has_landed && growth(request) > allowed {
            self.violation(format_args!("{} machines were to be added, and {allowed} asked for", growth(request)));
        }
        match ask {
            Ask::Resize(size) => {
                self.check_size(*size, could_launch, request);
                self.check_gate(request);
            }
            Ask::Create(_) => {}
            Ask::Delete(ids) => {
                if self.kind.is_aws() && self.may_lack_last_servers_writes(*sent, request) {
                    self.violation(format_args!("a terminate could have repeated one of the last server's"));
                }
                for id in ids {
                    self.deletes_sent.entry(id.clone()).or_default().push(*server);
                    if !self.server(*server).requests.may_delete(id) {
                        self.violation(format_args!("{id:?} was to be deleted without being named"));
                    }
                }
            }
        }
    }

    fn check_size(&mut self, size: u32, could_launch: bool, request: &Request) {
        let (shown, base, server) = (&request.read.shown, base(request), self.server(request.server));
        let follows_risky_write = server.risky_write.is_some_and(|at| at.elapsed() < RAISE_LIFE);
        let is_unasked = size != shown.size && growth(request) == 0 && server.requests.may_add(request.sent) == 0;
        if is_unasked && server.is_deserted {
            self.violation(format_args!("a server whose autoscaler has gone set a size"));
        }
        if is_unasked && size > shown.size && !follows_risky_write {
            self.violation(format_args!("the size was raised for machines that no write of ours had left above it"));
        }
        if size < base && size < shown.counted() + shown.launching {
            self.violation(format_args!("the size was to be {size}, with {} machines", shown.counted()));
        }
        if size < base && (shown.unprotected() > 0 || self.kind.has_operations()) {
            self.violation(format_args!("the size was to be lowered, with machines that the cloud could pick"));
        }
        if could_launch && (size != base || size <= shown.size) {
            self.violation(format_args!("a group that grows by name was sent a size"));
        }
        if size > base.max(MAX) {
            self.violation(format_args!("a size of {size} is above the max"));
        }
    }

    fn may_lack_last_servers_writes(&mut self, read: Instant, request: &Request) -> bool {
        self.server(request.server).leads_since.is_some_and(|since| since < request.sent && read < since + SETTLED)
    }

    fn check_gate(&mut self, request: &Request) {
        let began = request.read.began;
        if self.kind == Kind::SizeUnderEtag {
            return;
        }
        if request.sent - began > FRESH_READ {
            self.violation(format_args!("a size was computed from a read that was {:?} old", request.sent - began));
        }
        if self.may_lack_last_servers_writes(began, request) {
            self.violation(format_args!("a size was computed from a read that could lack the last server's writes"));
        }
        let mut others = self.writes.iter().filter(|(id, write)| **id != request.id && write.server == request.server);
        if others.any(|(_, write)| write.lost_at.is_some_and(|at| began < at + SETTLED)) {
            self.violation(format_args!("a size was set while an earlier write could still land"));
        }
    }

    pub fn answered(&mut self, request: &Request, answer: Result<&Accepted, &CloudError>) {
        let not_deleted = answer.iter().flat_map(|accepted| &accepted.not_deleted).map(|(_, error)| error);
        let errors: Vec<_> = answer.err().into_iter().chain(not_deleted).collect();
        let (now, kind, is_lost) = (Instant::now(), self.kind, errors.iter().any(|it| it.kind == ErrorKind::Unknown));
        self.note(format_args!("server {} hears {}", request.server, errors.first().map_or("OK", |it| it.code())));
        // No size may follow until a read shows this write, or it can no longer land.
        self.hindered(request.server, if is_lost { SETTLED } else { Duration::ZERO });
        let write = self.writes.get_mut(&request.id).unwrap();
        write.lost_at = is_lost.then_some(now).or(write.lost_at);
        let was_ever_lost = write.lost_at.is_some();
        if is_lost && growth(request) > 0 && kind != Kind::Sizeless {
            self.promises.may_have_added(growth(request));
        }

        let server = self.server(request.server);
        match (&request.ask, answer.map_err(|error| error.kind)) {
            (Ask::Create(_), Ok(accepted)) if !kind.has_operations() && !accepted.created.is_empty() => {
                server.last_launch = Some(now);
                server.requests.keep_increases(request.sent, now);
            }
            (Ask::Create(_), Err(ErrorKind::Denied | ErrorKind::Refused(_))) if kind == Kind::Launched => {
                server.cannot_launch = true;
            }
            // An increase that was refused is over, unless a part may fit or an earlier request for it may yet land.
            (_, Err(ErrorKind::Denied | ErrorKind::Refused(FailureKind::Other))) if !was_ever_lost => {
                server.requests.spend(growth(request), request.sent);
                if matches!(request.ask, Ask::Resize(_)) {
                    self.muddle();
                }
            }
            (Ask::Create(_), Err(ErrorKind::Unknown)) => server.last_launch = Some(now),
            (Ask::Create(_), _) => {}
            (Ask::Delete(_), _) if !kind.is_aws() => {}
            (Ask::Delete(_) | Ask::Resize(_), _) => server.risky_write = Some(now),
        }
    }
}
