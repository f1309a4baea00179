//! Tests that run the real binary and speak gRPC to it. They share one executable, which is linked only once.

// clippy.toml allows these in test functions, but not in their helpers.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod commands;
mod configuration;
mod contract;
mod fakes;
mod operating;
mod pricing;
mod protocol;
mod sim;
mod support;
mod tls;

#[cfg(feature = "aws")]
mod aws;

#[cfg(feature = "azure")]
mod azure;

#[cfg(feature = "gce")]
mod gce;
