//! Judges what a write does when it lands, and bounds every pardon by the change that its read missed.

use std::{iter::repeat_n, time::Duration};

use tokio::time::Instant;

use super::{
    Author, Cause, Excuse, Referee,
    sending::{growth, restorable},
};
use crate::{
    cloud::InstanceId,
    fleet::simulation::{
        request::Request,
        state::{Kind, State},
    },
};

/// How long a server may misjudge someone else's change. It lasts longer while its own deletes keep every read in doubt.
const USUAL_DOUBT: Duration = Duration::from_secs(90);
const LONGEST_DOUBT: Duration = Duration::from_mins(3);

/// Changes that cancel out leave a read as good as one made after them, so only the rest count as missed.
fn since_last_even(changes: &[(Author, i64, Instant)]) -> &[(Author, i64, Instant)] {
    let is_even = |end: &usize| changes[..*end].iter().map(|(_, change, _)| change).sum::<i64>() == 0;
    &changes[(0..=changes.len()).rfind(is_even).unwrap_or(0)..]
}

impl Referee {
    /// Gives how many changes there have now been.
    pub fn size_changed(&mut self, author: Author, from: u32, to: u32) -> usize {
        if from != to {
            self.size_changes.push((author, i64::from(to) - i64::from(from), Instant::now()));
        }
        self.size_changes.len()
    }

    pub fn resized(&mut self, request: &Request, before: &State, after: &State) {
        let shown = &request.read.shown;
        self.note(format_args!(
            "the size goes from {} to {}, with {} machines",
            before.size,
            after.size,
            after.counted()
        ));
        // A repeat means to leave the size where the first request put it.
        let landed_at = self.writes.get_mut(&request.id).unwrap().landed_at.replace(after.size_changes);
        let (expected, since) = landed_at.map_or((shown.size, shown.size_changes), |at| (after.size, at));
        if landed_at.is_none() {
            self.spend(growth(request), request);
            if self.writes[&request.id].lost_at.is_none() {
                self.mandate(request.server).gave_back(shown.size.saturating_sub(after.size));
            }
            self.counts.give_backs += u64::from(after.size < shown.size);
        }
        let missed = since_last_even(&self.size_changes[since..before.size_changes]).to_vec();
        let net = |counts: &dyn Fn(Author) -> bool| -> i64 {
            missed.iter().filter(|(author, ..)| counts(*author)).map(|(_, change, _)| change).sum()
        };

        let spares = expected.saturating_sub(before.size);
        self.counts.spares += u64::from(spares);
        if i64::from(spares) > self.changes_by_others(request.server, LONGEST_DOUBT) {
            self.violation(format_args!("{spares} machines were added because the server missed its own write"));
        } else if i64::from(spares) > self.changes_by_others(request.server, USUAL_DOUBT) {
            self.counts.long_doubts += 1;
        }

        let has_fallen_back = self.has_fallen_back;
        let overwritten = before.size.saturating_sub(expected);
        // Launches do not wait for the last server's writes, and one that had fallen back may have left a size behind.
        let cause_of = |author| match author {
            Author::Outside(cause) => Some(cause),
            Author::Server(other) => (has_fallen_back && other != request.server).then_some(Cause::SizeLeftByFallback),
        };
        let launched_since = net(&|author| cause_of(author) == Some(Cause::SizeLeftByFallback)).max(0);
        let outside = net(&|author| matches!(author, Author::Outside(_))) + launched_since;
        if i64::from(overwritten) > outside.max(0) {
            self.violation(format_args!("the write undid {overwritten} of a size that a server of ours had set"));
        }
        let mut at_risk = after.excess().saturating_sub(before.excess());
        let mut explained = overwritten.min(outside.max(0) as u32);
        for cause in [Cause::OtherWriter, Cause::EndOfDelete, Cause::SizeLeftByFallback] {
            let share = explained.min(net(&|author| cause_of(author) == Some(cause)).max(0) as u32);
            explained -= share;
            at_risk -= self.pardon(at_risk.min(share), cause);
        }
        let unseen_launches = before.launches_begun.saturating_sub(shown.launches_begun);
        let given_back = shown.size.saturating_sub(after.size);
        at_risk -= self.pardon(at_risk.min(unseen_launches).min(given_back), Cause::LaunchDuringGiveBack);
        if at_risk > 0 {
            self.violation(format_args!("the size was set {at_risk} below the machines"));
        }
    }

    /// A change that a server has misjudged can also make a read from before its own delete look current. That adds
    /// machines and removes none, so here the previous server counts as someone else.
    fn changes_by_others(&self, server: usize, within: Duration) -> i64 {
        let recent = self.size_changes.iter().filter(|(.., at)| at.elapsed() < within);
        recent.filter(|(author, ..)| *author != Author::Server(server)).map(|(_, change, _)| change.abs()).sum()
    }

    fn pardon(&mut self, victims: u32, cause: Cause) -> u32 {
        // One that has fallen back to sizes runs their risks. How many may is bounded.
        if victims > 0 && self.kind.grows_by_name() && !self.has_fallen_back {
            self.violation(format_args!("a group that grows by name needed a pardon for {cause:?}"));
        }
        self.excuses.extend(repeat_n(Excuse::Pardoned(cause), victims as usize));
        victims
    }

    pub fn created(&mut self, request: &Request, count: u32) {
        self.note(format_args!("{count} machines are created"));
        let write = self.writes.get_mut(&request.id).unwrap();
        (write.landed_at, write.created) = (Some(self.size_changes.len()), count);
        self.spend(count, request);
        if self.kind == Kind::Launched {
            // If the size turns out not to count the machines, it may be raised for them.
            self.mandate(request.server).gave_back(count);
        }
    }

    fn spend(&mut self, machines: u32, request: &Request) {
        let above_size = restorable(request);
        let unasked = self.mandate(request.server).spend(machines, above_size, request.sent);
        if unasked > 0 {
            self.violation(format_args!("the group grew by {unasked} more than was asked for"));
        }
    }

    /// Deleting a machine that `was_going` lowers the size a second time.
    pub fn deleted(&mut self, id: &InstanceId, was_going: bool) {
        self.note(format_args!("{id:?} is deleted"));
        match self.taken.remove(id) {
            Some(cause) if was_going => _ = self.pardon(1, cause),
            None if was_going => self.violation(format_args!("the delete of {id:?} lowered the size twice")),
            _ => {}
        }
    }

    pub fn evicted(&mut self, id: &InstanceId) {
        self.note(format_args!("{id:?} is evicted"));
        self.taken.insert(id.clone(), Cause::Eviction);
    }

    pub fn resized_externally(&mut self, state: &State) {
        self.note(format_args!("someone else sets the size to {}", state.size));
        self.excuses.resize(state.excess() as usize, Excuse::NotOurs);
    }

    /// An excuse lasts only as long as the danger that it was given for.
    pub fn excess_is(&mut self, excess: u32) {
        self.excuses.truncate(excess as usize);
    }

    pub fn victim(&mut self, id: &InstanceId) {
        self.note(format_args!("the cloud removes {id:?}"));
        match self.excuses.pop() {
            Some(Excuse::NotOurs) => _ = self.taken.insert(id.clone(), Cause::OtherWriter),
            Some(Excuse::Pardoned(cause)) => {
                *self.counts.victims.entry(cause).or_default() += 1;
                self.taken.insert(id.clone(), cause);
            }
            None => self.violation(format_args!("the cloud removed {id:?}, which nobody named")),
        }
    }
}
