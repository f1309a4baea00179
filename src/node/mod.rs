//! What a node looks like, in Kubernetes' terms. Nothing here knows a cloud, the fleet or the wire.

pub mod compare;
pub mod duration;
pub mod fit;
mod invalid;
pub mod kube_env;
pub mod label;
pub mod odd_space;
mod options;
mod patch;
mod quantity;
mod requests;
pub mod resource;
pub mod scalar;
mod selector;
pub mod shell;
mod taint;
mod template;
mod transient;
#[cfg(feature = "aws")]
pub mod user_data;

pub use invalid::Invalid;
pub use options::Options;
pub use patch::{Patch, deserialize_resources};
pub use quantity::Quantity;
pub use requests::{InitContainer, PodResources, Requirements};
pub use resource::Resources;
pub use selector::{Requirement, Term};
pub use taint::{Effect, Taint};
pub use template::{Gap, Machine, Mix, Offering, Pick, Product, Template};
