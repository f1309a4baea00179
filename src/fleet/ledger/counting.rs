//! Counting in `u32`, as sizes are.

/// Lengths are bounded by the largest group, far below where this would saturate.
pub fn count<T>(items: impl IntoIterator<Item = T>) -> u32 {
    u32::try_from(items.into_iter().count()).unwrap_or(u32::MAX)
}

/// Counts `left` down, and says whether there was anything to take.
pub fn take_one(left: &mut u32) -> bool {
    left.checked_sub(1).inspect(|rest| *left = *rest).is_some()
}
