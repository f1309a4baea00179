//! A group in terms that fit every cloud. Sizes count machines, whatever unit the cloud uses.

use std::{fmt, time::Duration};

use anyhow::ensure;

use super::{Failure, InstanceId};
use crate::node::Options;

/// The most machines that one group may have. It bounds what a wrong number can make us allocate.
pub const MAX_GROUP_SIZE: u32 = 100_000;

#[derive(Debug, Clone, Default)]
pub struct GroupState {
    /// Names the group across accounts and regions, so that two entries that reach it can be told.
    pub resource: String,
    /// The configured bounds, within any that the cloud enforces.
    pub bounds: Bounds,
    /// How many machines the cloud means the group to have.
    pub size: u32,
    /// `None` if they were not listed this time. Leaves out those that the cloud does not count: standby, stopped
    /// or warm.
    pub instances: Option<Vec<Instance>>,
    /// How many more were listed that could not be read. A warning names them.
    pub unreadable: u32,
    /// Changes when the group does, as far as can be told without listing its machines. `None` while it is changing,
    /// and where a list costs nothing.
    pub version: Option<u64>,
    pub style: Style,
    /// Why it grows as it does, in words that follow "because".
    pub why_growth: &'static str,
    /// With [`Growth::Launched`], the zones that it may launch in, and how many of its machines each has.
    pub zones: Vec<(String, u32)>,
    pub lowering: Lowering,
    /// How many of the machines that stay are protected: the cloud never picks one to get down to the size.
    pub protected: u32,
    /// Whether new machines are protected too.
    pub protects_new: bool,
    /// `None` where it takes a call of their own: [`GroupHandle::launches`](super::GroupHandle::launches).
    pub launches: Option<Launches>,
    /// Why we cannot handle the group as it is set up, in words that say how to mend it. It is pinned at its size.
    pub unfit: Option<Failure>,
    /// Why nothing can be launched at present.
    pub cannot_grow: Option<Failure>,
    /// Why nothing can be removed at present.
    pub cannot_shrink: Option<String>,
    /// The warning, also among `warnings`, that one of the cloud's own services scales the group too.
    pub other_scaler: Option<String>,
    /// Options that can be read without building the template.
    pub options: Options,
    /// A hash of what the template is built from. A change rebuilds it.
    pub template_key: u64,
    /// What is odd about the group, in words that say how to mend it.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bounds {
    pub min: u32,
    pub max: u32,
}

impl Bounds {
    pub fn new(min: u32, max: u32) -> anyhow::Result<Self> {
        ensure!(min <= max, "min {min} is above max {max}");
        Ok(Self { min, max })
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.min, self.max)
    }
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

/// How a group takes writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Style {
    pub growth: Growth,
    /// The most machines that one delete may name.
    pub delete_batch: usize,
    /// Whether a delete that is sent twice, under one request id, lowers the size only once.
    pub delete_is_repeatable: bool,
}

/// The style that assumes least.
impl Default for Style {
    fn default() -> Self {
        Self { growth: Growth::Absolute, delete_batch: 1, delete_is_repeatable: false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Growth {
    /// By setting the size. Too low a number makes the cloud pick machines to remove.
    Absolute,
    /// By setting the size, on condition that nobody has set it since the read.
    Conditional,
    /// By adding up to `batch` named machines, in a request that is safe to repeat.
    Named { batch: u32 },
    /// Likewise, but in a zone of our choice, and the answer says at once what has become of each machine. The
    /// group can also grow as with `Absolute`.
    Launched { batch: u32 },
}

impl Growth {
    /// The most machines that one request adds, if the group grows by name.
    pub fn batch(self) -> Option<u32> {
        match self {
            Self::Named { batch } | Self::Launched { batch } => Some(batch.max(1)),
            Self::Absolute | Self::Conditional => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Instance {
    pub id: InstanceId,
    pub state: InstanceState,
}

#[derive(Debug, Clone, PartialEq)]
pub enum InstanceState {
    Creating,
    Running,
    /// On its way out, and no longer part of the size.
    Deleting,
    Failed(Failure),
    /// A failed launch, unless the machine was ever seen running: the cloud's answer fits both.
    FailedUnlessItRan(Failure),
    /// The cloud's answer says nothing new. With no earlier state, it means running.
    Unchanged,
}

/// What the list of machines does not show of launches.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Launches {
    /// Those that have no instance in the list yet.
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
