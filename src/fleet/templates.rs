//! Keeps the best template that a group has had, and finishes it with the group's overrides.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::overrides::Override;
use crate::{
    cloud::CloudError,
    node::{Gap, Options, Quantity, Template, label, resource},
};

#[derive(Default)]
pub struct Templates {
    /// As the cloud gave it, so that new overrides can be applied without asking again.
    draft: Mutex<Option<Draft>>,
    /// `None` until the first attempt has ended.
    finished: watch::Sender<Option<Result<Arc<Template>, CloudError>>>,
    key: watch::Sender<u64>,
}

struct Draft {
    template: Result<Arc<Template>, CloudError>,
    key: u64,
    /// Why a later attempt did not replace it.
    why_kept: Option<String>,
}

/// How much an attempt is worth, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grade {
    Complete,
    /// This many look-ups are denied, and trying again will not change that.
    Denied(usize),
    Incomplete,
    /// What is missing might have kept pods away.
    Unsafe,
    Failed,
}

impl Grade {
    fn of(template: &Result<Arc<Template>, CloudError>) -> Self {
        let Ok(Template { gaps, .. }) = template.as_deref() else { return Self::Failed };
        match gaps.len() {
            0 => Self::Complete,
            _ if gaps.iter().any(is_unsafe) => Self::Unsafe,
            _ if gaps.iter().any(|gap| gap.is_transient) => Self::Incomplete,
            denials => Self::Denied(denials),
        }
    }
}

fn is_unsafe(gap: &Gap) -> bool {
    gap.is_transient && gap.may_repel_pods
}

impl Templates {
    pub fn get(&self) -> Result<Arc<Template>, CloudError> {
        let finished = self.finished.borrow().clone();
        finished.unwrap_or_else(|| Err(CloudError::refused("NotBuiltYet", "the first attempt has not ended")))
    }

    pub fn options(&self) -> Options {
        if let Some(Ok(template)) = &*self.finished.borrow() { template.options } else { Options::default() }
    }

    pub fn was_tried(&self) -> bool {
        self.finished.borrow().is_some()
    }

    pub async fn tried(&self) {
        self.finished.subscribe().wait_for(Option::is_some).await.ok();
    }

    /// Has the template rebuilt if what it is built from has changed.
    pub fn set_key(&self, key: u64) {
        self.key.send_if_modified(|old| std::mem::replace(old, key) != key);
    }

    pub fn rebuild(&self) {
        self.key.send_modify(|_| {});
    }

    /// Makes what the autoscaler gets out of what the cloud gave.
    pub fn finish(&self, overrides: &Override) {
        if let Some(Draft { template, why_kept, .. }) = &*self.draft.lock() {
            let finished = template.clone().and_then(|draft| {
                let mut finished = finish(&draft, overrides)?;
                finished.warnings.extend(why_kept.clone());
                // Most groups have no overrides, and need not keep a second copy.
                Ok(if finished == *draft { draft } else { Arc::new(finished) })
            });
            self.finished.send_replace(Some(finished));
        }
    }

    pub fn keys(&self) -> watch::Receiver<u64> {
        self.key.subscribe()
    }

    /// Takes in an attempt that was made for this key, and says how it went.
    pub fn offer(&self, attempt: Result<Template, CloudError>, key: u64, group: &str, overrides: &Override) -> Outcome {
        let attempt = attempt.map(|template| Arc::new(named_for(group, template)));
        let is_incomplete = Grade::of(&attempt) >= Grade::Incomplete;
        let failure = attempt.clone().and_then(|template| finish(&template, overrides)).err();
        // What overrides cannot make whole must not displace a template that works.
        self.keep_better(failure.clone().filter(|_| self.get().is_ok()).map_or(attempt, Err), key);
        self.finish(overrides);
        Outcome { needs_retry: is_incomplete || failure.is_some(), failure }
    }

    /// Once the group has changed, an attempt with a denial is as good as it will get.
    fn keep_better(&self, template: Result<Arc<Template>, CloudError>, key: u64) {
        let (mut draft, grade) = (self.draft.lock(), Grade::of(&template));
        let is_better =
            |old: &Draft| Grade::of(&old.template) < grade && !(matches!(grade, Grade::Denied(_)) && key != old.key);
        match draft.as_mut().filter(|old| is_better(old)) {
            Some(old) => {
                let why = match template {
                    Ok(template) => causes_of_gaps(&template).join("; "),
                    // Its message has an event, and may differ at every attempt.
                    Err(error) => format!("the latest attempt failed with {}", error.code()),
                };
                old.why_kept = Some(format!("it keeps its last template: {why}"));
            }
            None => *draft = Some(Draft { template, key, why_kept: None }),
        }
    }
}

pub struct Outcome {
    pub failure: Option<CloudError>,
    pub needs_retry: bool,
}

fn causes_of_gaps(template: &Template) -> Vec<String> {
    template.gaps.iter().map(|gap| gap.cause.clone()).collect()
}

fn finish(draft: &Template, overrides: &Override) -> Result<Template, CloudError> {
    let incomplete = |message: &str| Err(CloudError::refused("IncompleteTemplate", message));
    if let Some(gap) = draft.gaps.iter().find(|gap| is_unsafe(gap)) {
        return incomplete(&format!("it might lack a taint or have the wrong system: {}", gap.cause));
    }
    let mut template = draft.clone();
    overrides.apply_to(&mut template);
    let causes = causes_of_gaps(&template);
    for needed in [resource::CPU, resource::MEMORY] {
        if template.capacity.get(needed).is_none_or(|amount| *amount == Quantity::ZERO) {
            let advice = format!("its {needed} is not known; give it in a resources tag or under overrides");
            return incomplete(&[vec![advice], causes].concat().join(". "));
        }
    }
    template.warnings.extend(causes);
    Ok(template)
}

/// The name is valid for a node and as a label's value, whatever the group is called.
fn named_for(group: &str, mut template: Template) -> Template {
    let last = group.rsplit('/').next().unwrap_or(group);
    let plain = last.chars().take(50).map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' });
    template.name = format!("template-{}", plain.collect::<String>()).trim_end_matches('-').to_owned();
    template.labels.insert(label::HOSTNAME.to_owned(), template.name.clone());
    template
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An attempt is named by a word, and a `*` in front means that the group has changed.
    fn served_after(attempts: &str) -> Option<(String, bool)> {
        let (templates, mut key) = (Templates::default(), 0);
        for word in attempts.split(' ') {
            key += u64::from(word.starts_with('*'));
            let word = word.trim_start_matches('*');
            let gap = |is_transient, may_repel_pods| Gap { cause: word.into(), is_transient, may_repel_pods };
            let gaps = match word {
                "incomplete" => vec![gap(true, false)],
                "unsafe" => vec![gap(true, true)],
                "denied" => vec![gap(false, true)],
                "denied-twice" => vec![gap(false, true); 2],
                _ => Vec::new(),
            };
            let mut template = Template { gaps, ..Template::default() };
            template.set_label("from", word);
            template.set_resource(resource::CPU, Quantity::from_units((word != "sizeless").into()));
            template.set_resource(resource::MEMORY, Quantity::from_gib(1));
            let attempt = if word == "failed" { Err(CloudError::refused("Broken", "")) } else { Ok(template) };
            let outcome = templates.offer(attempt, key, "g", &Override::default());
            assert_eq!(outcome.needs_retry, matches!(word, "incomplete" | "unsafe" | "failed" | "sizeless"), "{word}");
        }
        let template = templates.get().ok()?;
        Some((template.labels["from"].clone(), template.warnings.iter().any(|it| it.starts_with("it keeps its last"))))
    }

    #[test]
    fn a_template_is_replaced_only_by_one_as_good_and_says_when_it_is_not() {
        for (attempts, expected) in [
            ("unsafe", None),
            ("incomplete", Some(("incomplete", false))),
            ("unsafe whole", Some(("whole", false))),
            ("incomplete denied", Some(("denied", false))),
            ("incomplete unsafe", Some(("incomplete", true))),
            ("whole *incomplete", Some(("whole", true))),
            ("whole *unsafe", Some(("whole", true))),
            ("whole *failed", Some(("whole", true))),
            ("whole *sizeless", Some(("whole", true))),
            ("whole failed newer", Some(("newer", false))),
            ("whole denied", Some(("whole", true))),
            ("denied denied-twice", Some(("denied", true))),
            ("whole *denied", Some(("denied", false))),
            ("whole *incomplete denied", Some(("denied", false))),
        ] {
            assert_eq!(
                served_after(attempts),
                expected.map(|(from, is_stale)| (from.to_owned(), is_stale)),
                "{attempts}"
            );
        }
    }
}
