//! Instance ids.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

/// A machine's providerID. Case is kept but not compared, because Azure varies it between its APIs and its nodes.
#[derive(Clone, Eq)]
pub struct InstanceId(Arc<str>);

impl InstanceId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<T: Into<Arc<str>>> From<T> for InstanceId {
    fn from(id: T) -> Self {
        Self(id.into())
    }
}

impl PartialEq for InstanceId {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Hash for InstanceId {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let mut buffer = [0; 64];
        for chunk in self.0.as_bytes().chunks(buffer.len()) {
            let lowered = &mut buffer[..chunk.len()];
            lowered.copy_from_slice(chunk);
            lowered.make_ascii_lowercase();
            hasher.write(lowered);
        }
    }
}

impl fmt::Debug for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
