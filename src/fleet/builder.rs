//! Builds a group's template in the background: when the group changes, now and then, and soon after a failure.

use std::sync::Arc;

use tokio::time::timeout;

use super::{
    events::Event,
    group::Group,
    tasks::guarded,
    templates::Outcome,
    timing::{TEMPLATE_LIFE, template_retry},
};

pub async fn keep_built(group: Arc<Group>) {
    let mut keys = group.templates.keys();
    let (mut last_code, mut retries) = (None, 0);
    loop {
        let slot = group.source().template_slots.acquire().await;
        let key = *keys.borrow_and_update();
        let attempt = guarded(group.handle().template()).await;
        drop(slot);
        let needs_retry = group.update_quietly(|inner, _| {
            let Outcome { failure, needs_retry } = group.templates.offer(attempt, key, &group.name, &inner.overrides);
            let code = failure.as_ref().map(|error| error.code().to_owned());
            inner.events.extend(failure.filter(|_| code != last_code).map(Event::TemplateFailed));
            last_code = code;
            group.review_warnings(inner);
            needs_retry
        });
        retries = if needs_retry { retries + 1 } else { 0 };
        timeout(if needs_retry { template_retry(retries) } else { TEMPLATE_LIFE }, keys.changed()).await.ok();
    }
}
