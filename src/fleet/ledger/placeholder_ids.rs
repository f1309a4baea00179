//! The ids under which capacity that has no machine is listed.

use crate::cloud::InstanceId;

const SCHEME: &str = "outrigger://";

/// Hands out ids that are never used twice, so that one the autoscaler has cached cannot name later capacity.
#[derive(Default)]
pub struct PlaceholderIds {
    prefix: String,
    pub next: u64,
}

impl PlaceholderIds {
    pub fn new(group: &str, process_nonce: u64, first: u64) -> Self {
        Self { prefix: format!("{SCHEME}{group}/{process_nonce:x}-"), next: first }
    }

    pub(super) fn take(&mut self) -> InstanceId {
        self.next += 1;
        format!("{}{}", self.prefix, self.next - 1).into()
    }

    /// Whether the id is a placeholder's of this group, from any process.
    pub(super) fn could_have_made(&self, id: &InstanceId) -> bool {
        placeholder_group(id.as_str()).is_some_and(|group| split_group(&self.prefix).is_some_and(|own| own.0 == group))
    }
}

fn split_group(id: &str) -> Option<(&str, &str)> {
    id.strip_prefix(SCHEME)?.rsplit_once('/')
}

/// The group that a well-formed placeholder id names.
pub fn placeholder_group(id: &str) -> Option<&str> {
    let (group, tail) = split_group(id)?;
    let (nonce, serial) = tail.rsplit_once('-')?;
    let made_of = |text: &str, class: fn(&u8) -> bool| !text.is_empty() && text.as_bytes().iter().all(class);
    (made_of(nonce, u8::is_ascii_alphanumeric) && made_of(serial, u8::is_ascii_digit)).then_some(group)
}
