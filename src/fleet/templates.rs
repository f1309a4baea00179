//! Builds a group's template in the background, and keeps the last good one.

use std::sync::Arc;

use tokio::{sync::watch, time::timeout};
use tracing::warn;

use super::{
    Group,
    tasks::guarded,
    timing::{TEMPLATE_LIFE, TEMPLATE_RETRY},
};
use crate::{
    cloud::CloudError,
    node::{Options, Quantity, Template, label, resource},
};

#[derive(Default)]
pub struct Templates {
    /// `None` until the first attempt has ended.
    built: watch::Sender<Option<Result<Arc<Template>, CloudError>>>,
    key: watch::Sender<u64>,
}

impl Templates {
    pub fn get(&self) -> Result<Arc<Template>, CloudError> {
        let built = self.built.borrow().clone();
        built.unwrap_or_else(|| Err(CloudError::refused("NotBuiltYet", "the first attempt has not ended")))
    }

    pub fn options(&self) -> Options {
        if let Some(Ok(template)) = &*self.built.borrow() { template.options } else { Options::default() }
    }

    pub fn was_tried(&self) -> bool {
        self.built.borrow().is_some()
    }

    pub async fn tried(&self) {
        self.built.subscribe().wait_for(Option::is_some).await.ok();
    }

    /// Has the template rebuilt if what it is built from has changed.
    pub fn set_key(&self, key: u64) {
        self.key.send_if_modified(|old| std::mem::replace(old, key) != key);
    }
}

pub async fn keep_built(group: Arc<Group>) {
    let mut key = group.templates.key.subscribe();
    let mut last_error = None;
    loop {
        key.mark_unchanged();
        let result = build(&group).await;
        let error = result.as_ref().err().cloned();
        if let Some(error) = error.as_ref().filter(|error| Some(error.code()) != last_error.as_deref()) {
            warn!(group = group.id(), %error, "cannot build the template; the last good one, if any, stays");
        }
        group.templates.built.send_modify(|built| {
            if result.is_ok() || !matches!(built, Some(Ok(_))) {
                *built = Some(result.map(Arc::new));
            }
        });
        group.update_quietly(|books, _| group.review_warnings(books));
        last_error = error.map(|error| error.code().to_owned());
        timeout(if last_error.is_some() { TEMPLATE_RETRY } else { TEMPLATE_LIFE }, key.changed()).await.ok();
    }
}

async fn build(group: &Arc<Group>) -> Result<Template, CloudError> {
    let _slot = group.source().template_slots.acquire().await;
    let mut template = guarded(group.handle().template()).await?;
    template.name = node_name(&group.name);
    template.labels.insert(label::HOSTNAME.to_owned(), template.name.clone());
    group.overrides.apply_to(&mut template);
    for needed in [resource::CPU, resource::MEMORY] {
        if template.capacity.get(needed).is_none_or(|amount| *amount == Quantity::ZERO) {
            let message = format!("its {needed} is not known; give it in a resources tag or under overrides");
            return Err(CloudError::refused("IncompleteTemplate", &message));
        }
    }
    Ok(template)
}

/// A name that is valid for a node and as a label's value, whatever the group is called.
fn node_name(group: &str) -> String {
    let last = group.rsplit('/').next().unwrap_or(group);
    let plain = last.chars().take(50).map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' });
    format!("template-{}", plain.collect::<String>()).trim_end_matches('-').to_owned()
}
