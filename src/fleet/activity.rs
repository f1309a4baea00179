//! Asks what a cloud is doing to reach a group's size, where its list of machines does not tell.
//!
//! Each group asks by itself and in turn, so that one slow answer holds up no other group.

use std::sync::Arc;

use super::{group::Group, ledger::Ledger, tasks::guarded};
use crate::cloud::Activity;

pub async fn keep_read(group: Arc<Group>) {
    loop {
        group.until(Ledger::wants_activity).await;
        let (_turn, handle) = (group.source().activity_turns.acquire().await, group.handle());
        let activity = match handle.sizer() {
            Some(sizer) => guarded(sizer.activity()).await,
            None => Ok(Activity::default()),
        };
        group.update(|inner, now| {
            if let Some(activity) = inner.checked_activity(activity, now) {
                inner.ledger.observe_activity(Ok(activity), now);
            }
            group.review_warnings(inner);
        });
    }
}
