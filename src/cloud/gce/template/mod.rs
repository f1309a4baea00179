//! The node that a group would launch, and the look-ups that it takes.

pub mod blueprint;
pub mod disks;
pub mod machine_types;
mod node;
pub mod overhead;
pub mod type_name;
pub mod vm;

pub use self::node::Builder;
