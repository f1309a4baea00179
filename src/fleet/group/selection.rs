//! Whether a group is ours to serve, and how that changes when the configuration does.

use std::sync::Arc;

use tokio::time::Instant;

use super::{
    group::Group,
    inner::{Inner, Rival},
};
use crate::{
    cloud::Cloud,
    fleet::{attention, events::Event, refusal::Refusal},
};

/// Why the autoscaler is not offered a group.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Withheld {
    #[error("it is gone, or is no longer selected")]
    Gone,
    #[error("the configuration has dropped it, and it is finishing its writes")]
    Dropped,
    #[error("contested: the entry {0} claims it too")]
    Contested(String),
    #[error("it is passing between this entry and {0}, once the writes under way are done")]
    HandingOver(String),
    #[error("its template is being built")]
    New,
}

impl Group {
    pub fn withheld(&self) -> Option<Withheld> {
        let inner = self.inner.lock();
        match &inner.rival {
            _ if inner.ledger.record.seen.is_gone() => Some(Withheld::Gone),
            _ if inner.is_dropped => Some(Withheld::Dropped),
            Some(Rival { cloud, is_leaving: false }) => Some(Withheld::Contested(cloud.clone())),
            Some(Rival { cloud, is_leaving: true }) => Some(Withheld::HandingOver(cloud.clone())),
            None => (!self.templates.was_tried()).then_some(Withheld::New),
        }
    }

    pub fn is_listed(&self) -> bool {
        self.withheld().is_none()
    }

    pub fn is_gone(&self) -> bool {
        self.inspect(|ledger, _| ledger.record.seen.is_gone())
    }

    pub(in crate::fleet) fn is_dropped(&self) -> bool {
        self.inner.lock().is_dropped
    }

    /// The name of another entry that claims this group, or its id.
    pub fn rival(&self) -> Option<String> {
        if let Some(Withheld::Contested(rival)) = self.withheld() { Some(rival) } else { None }
    }

    pub(super) fn set_rival(self: &Arc<Self>, rival: Option<Rival>) {
        let had_one = self.update_quietly(|inner, _| {
            if let Some(Rival { cloud: rival, is_leaving: false }) = rival.as_ref().filter(|_| inner.rival != rival) {
                inner.events.push(Event::Contested { cloud: self.source.name().to_owned(), rival: rival.clone() });
            }
            let old = std::mem::replace(&mut inner.rival, rival.clone());
            let is_over =
                old.as_ref().is_some_and(|old| !old.is_leaving) && rival.as_ref().is_none_or(|it| it.is_leaving);
            inner.events.extend(is_over.then_some(Event::ContestEnded));
            old.is_some()
        });
        if had_one && rival.is_none() {
            self.take_over(Instant::now());
            self.source.read_now.notify_one();
        }
    }

    /// Notes that another ledger, in this server or the previous one, may have been writing to the group until `since`.
    pub(in crate::fleet) fn take_over(self: &Arc<Self>, since: Instant) {
        self.update(|inner, _| inner.ledger.take_over(since, since + self.shared.lead.startup_wait()));
    }

    /// Applies the fleet's present policy.
    pub(in crate::fleet) fn reconfigure(self: &Arc<Self>) {
        self.update(|inner, _| {
            let (overrides, rules) = self.shared.policy().for_group(&self.id);
            inner.ledger.rules = rules;
            let had_template = self.templates.get().is_ok();
            self.templates.finish(&overrides);
            inner.events.extend(self.templates.get().err().filter(|_| had_template).map(Event::TemplateFailed));
            inner.overrides = overrides;
            self.review_warnings(inner);
        });
    }

    pub(in crate::fleet) fn cloud(&self) -> Arc<dyn Cloud> {
        self.inner.lock().cloud.clone()
    }

    /// Whether a reload has dropped it, or has yet to show that it is still selected.
    pub(super) fn may_be_leaving(&self) -> bool {
        self.is_dropped() || !self.source.uses(&self.cloud())
    }

    /// Goes on under its entry's new client. Says whether it had been out of service.
    pub(in crate::fleet) fn move_to(self: &Arc<Self>, cloud: &Arc<dyn Cloud>) -> bool {
        self.update(|inner, _| {
            inner.cloud = cloud.clone();
            std::mem::take(&mut inner.is_dropped) || inner.ledger.record.seen.is_gone()
        })
    }

    /// Takes no more requests. It keeps the client that it has, for the writes that it has accepted.
    pub(in crate::fleet) fn drop_from_service(self: &Arc<Self>) {
        self.update(|inner, _| {
            if !std::mem::replace(&mut inner.is_dropped, true) && !inner.ledger.record.seen.is_gone() {
                inner.events.push(Event::Dropped);
            }
        });
    }

    /// Ends a dropped group once its writes are done, or its old client has stopped working. Says whether it did.
    pub(in crate::fleet) fn end_if_finished(self: &Arc<Self>) -> bool {
        self.is_dropped()
            && self.update(|inner, now| {
                let ledger = &mut inner.ledger;
                let is_done = attention::writes_in_flight(ledger) == 0;
                // This waits until the freeze is in the history, so that it comes before the work that is given up.
                let is_cut_off = inner.reported.frozen && ledger.record.writes.sending().next().is_none();
                let ends = inner.is_dropped && !ledger.record.seen.is_gone() && (is_done || is_cut_off);
                if ends {
                    self.shared.lead.note_handover(now);
                    ledger.close(now);
                    inner.events.push(Event::Gone);
                }
                ends
            })
    }
}

impl Inner {
    pub(super) fn check_selected(&self) -> Result<(), Refusal> {
        match self.rival {
            _ if self.is_dropped => Err(Refusal::Gone),
            Some(Rival { is_leaving: true, .. }) => Err(Refusal::Outdated),
            Some(_) => Err(Refusal::Contested),
            None => Ok(()),
        }
    }
}
