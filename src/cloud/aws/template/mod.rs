//! The node that a group would launch, and the look-ups that it takes.

pub mod catalog;
pub mod image;
pub mod kubelet;
pub mod launch;
pub mod look_ups;
pub mod machine_types;
pub mod memory;
mod node;
pub mod nodegroup;
pub mod requirements;
pub mod tags;

pub use self::node::Blueprint;
