//! What a node has for pods, and the names of the well-known kinds.

use std::collections::BTreeMap;

use super::quantity::Quantity;

pub type Resources = BTreeMap<String, Quantity>;

pub const CPU: &str = "cpu";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
pub const MEMORY: &str = "memory";
pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
pub const PODS: &str = "pods";

/// Whether the resource comes only in whole numbers.
pub fn is_counted(name: &str) -> bool {
    name == PODS || name.contains('/')
}
