//! The node that a group would launch, and the look-ups that it takes.

pub mod aks;
pub mod machine_types;
mod node;
pub mod tags;

pub use self::node::build;
