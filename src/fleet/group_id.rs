//! Group ids.

use std::{borrow::Borrow, fmt, ops::Deref, sync::Arc};

/// What the autoscaler calls a group: the name that its backend knows it by, after its entry's name if that has one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId(Arc<str>);

impl GroupId {
    pub fn new(entry: Option<&str>, name: &str) -> Self {
        Self(entry.map_or_else(|| name.into(), |entry| format!("{entry}/{name}").into()))
    }
}

impl Deref for GroupId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for GroupId {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

impl fmt::Debug for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
