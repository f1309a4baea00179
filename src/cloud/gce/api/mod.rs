//! The calls to Google: who makes them, how they are sent, and what their replies and errors mean.

pub mod client;
pub mod credentials;
pub mod documents;
pub mod errors;
pub mod issuer;
pub mod link;
pub mod metadata;
pub mod transport;
