//! Numbers that are made of what a cloud says.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::state::MAX_GROUP_SIZE;

/// `None` unless the number is given and above zero.
pub fn positive(number: Option<impl TryInto<u32>>) -> Option<u32> {
    number?.try_into().ok().filter(|number| *number > 0)
}

/// `None` unless the number is given and a group could have that many machines.
pub fn group_size(number: Option<impl TryInto<u32>>) -> Option<u32> {
    number?.try_into().ok().filter(|size| *size <= MAX_GROUP_SIZE)
}

/// Tells whether a value has changed since an earlier read by this process.
pub fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
