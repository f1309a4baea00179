//! The calls to Azure: who makes them, how they are sent, and what their replies and errors mean.

pub mod client;
pub mod credentials;
pub mod errors;
pub mod limits;
pub mod names;
pub mod operation;
pub mod realm;
pub mod scale_set;
pub mod transport;
