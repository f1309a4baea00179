//! The size that some clouds keep for a group, and what they do to reach it.

use std::time::Duration;

use super::error::Failure;

/// The cloud launches machines while it has fewer than this, and picks some to remove while it has more. Each launch
/// of ours raises it, and each delete lowers it.
#[derive(Debug, Clone, Default)]
pub struct Size {
    pub machines: u32,
    /// A new size is refused if anybody has set one since the read.
    pub is_conditional: bool,
    /// Setting it may work where a launch was refused.
    pub is_fallback: bool,
    pub lowering: Lowering,
    /// How many of the machines that stay are protected: the cloud never picks one to get down to the size.
    pub protected: u32,
    /// Whether new machines are protected too.
    pub protects_new: bool,
    /// `None` where it takes a call of its own, which is `Resize::activity`.
    pub activity: Option<Activity>,
}

/// Whether lowering the size is how the cloud gives up on machines that never launched.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Lowering {
    /// It lists such machines, and they are deleted as any other.
    #[default]
    Never,
    /// It is, and this is the lowest size that the cloud accepts.
    DownTo(u32),
    /// It creates all of the group's machines or none, and gives up on them only for a size of zero.
    OnlyToZero,
}

/// What the cloud is doing to reach the size, as far as the list of machines does not show it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Activity {
    /// Launches that have no instance in the list yet.
    pub under_way: u32,
    /// How many machines above the size the cloud says that it keeps for now, and will remove by itself: those of a
    /// rolling update, or spares that it boots in case some fail.
    pub surge: u32,
    /// Whether the cloud may have more under way than it told of.
    pub may_be_more: bool,
    /// The latest launch, if it failed and left no instance to carry the failure.
    pub failed: Option<FailedLaunch>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct FailedLaunch {
    /// Tells one attempt from the next.
    pub id: String,
    /// How long before the answer the attempt began, by the cloud's own clock where that is known.
    pub age: Duration,
    pub failure: Failure,
}
