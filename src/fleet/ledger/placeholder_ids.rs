//! The ids under which capacity that has no machine is listed.

use crate::cloud::InstanceId;

const SCHEME: &str = "outrigger://";

/// Hands out ids that are never used twice, so that one the autoscaler has cached cannot name later capacity.
#[derive(Default)]
pub struct PlaceholderIds {
    pub group: String,
    /// Tells them from those of an earlier ledger of the group.
    pub nonce: u64,
    pub last: u64,
}

impl PlaceholderIds {
    pub fn take(&mut self) -> InstanceId {
        self.last += 1;
        format!("{SCHEME}{}/{:x}-{}", self.group, self.nonce, self.last).into()
    }
}

/// The group that a well-formed placeholder id names, whichever process made it.
pub fn placeholder_group(id: &str) -> Option<&str> {
    let (group, tail) = id.strip_prefix(SCHEME)?.rsplit_once('/')?;
    let (nonce, serial) = tail.rsplit_once('-')?;
    let made_of = |text: &str, class: fn(&u8) -> bool| !text.is_empty() && text.as_bytes().iter().all(class);
    (made_of(nonce, u8::is_ascii_alphanumeric) && made_of(serial, u8::is_ascii_digit)).then_some(group)
}
