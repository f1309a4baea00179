//! Asks what is becoming of a group's launches, on a cloud whose list of machines does not tell.
//!
//! Each group asks by itself and in turn, so that one slow answer holds up no other group.

use std::sync::Arc;

use super::{Group, ledger::Ledger, tasks::guarded};

pub async fn keep_read(group: Arc<Group>) {
    loop {
        group.until(Ledger::wants_launches).await;
        let _turn = group.source().launch_turns.acquire().await;
        let launches = guarded(group.handle().launches()).await;
        group.update(|inner, now| {
            if let Some(launches) = inner.checked_launches(launches) {
                inner.ledger.observe_launches(launches, now);
            }
            group.review_warnings(inner);
        });
    }
}
