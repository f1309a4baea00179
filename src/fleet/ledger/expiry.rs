//! What lapses with time alone.

use tokio::time::Instant;

use super::{Event, Ledger, machines::RemovalStage, placeholders::Stage};
use crate::{
    cloud::{Failure, FailureKind},
    fleet::timing::{RELAUNCH, REMEMBER_GONE, UNSENT_DELETE, UNSENT_INCREASE},
};

impl Ledger {
    pub fn expire(&mut self, now: Instant) {
        self.to_give_back.take_if(|owed| owed.until <= now);
        self.given_back.take_if(|given| given.until <= now);
        self.failed_growth.take_if(|growth| growth.until <= now);
        self.hold.take_if(|hold| hold.until <= now);
        self.machines.departed.retain(|_, (left, _)| now < *left + REMEMBER_GONE);
        self.expire_placeholders(now);
        self.expire_removals(now);
    }

    fn expire_placeholders(&mut self, now: Instant) {
        if self.placeholders.is_empty() {
            return;
        }
        self.remove_placeholders(now, |it| matches!(it.stage, Stage::Refused { until } if until <= now));

        let message = format!("the increase could not be sent in {} s: {}", UNSENT_INCREASE.as_secs(), self.obstacle());
        let code = self.last_error.as_ref().map_or("NotSent", |error| error.code());
        let is_writing = self.is_writing();
        self.fail_placeholders(&Failure::new(FailureKind::Other, code, &message), now, |it| {
            (it.stage == Stage::Unsent || (it.stage == Stage::Sending && !is_writing))
                && it.since + UNSENT_INCREASE <= now
        });

        let message = format!("the cloud wants this machine, but began no launch in {} s", RELAUNCH.as_secs());
        self.fail_placeholders(
            &Failure::new(FailureKind::Other, "NoLaunch", &message),
            now,
            |placeholder| matches!(placeholder.stage, Stage::Awaited { launch_by: Some(by), .. } if by <= now),
        );
    }

    fn expire_removals(&mut self, now: Instant) {
        let overdue = |_: &_, removal: &mut super::Removal| {
            removal.stage == RemovalStage::Queued && removal.since + UNSENT_DELETE <= now
        };
        let abandoned: Vec<_> = self.removals.extract_if(.., overdue).collect();
        if !abandoned.is_empty() {
            self.reconcile(0, now);
        }
        for (id, _) in abandoned {
            let cause = format!("the delete could not be sent in {} s: {}", UNSENT_DELETE.as_secs(), self.obstacle());
            self.events.push(Event::DeleteAbandoned { id, cause });
        }
    }

    fn obstacle(&self) -> String {
        self.last_error.as_ref().map_or("the cloud does not show our previous write yet".into(), ToString::to_string)
    }
}
