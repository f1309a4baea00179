//! The boundary between the fleet and a cloud. Backends translate; what to write, and when, is the fleet's to decide.

mod cache;
pub mod departure;
mod endpoint;
mod error;
mod fields;
mod id;
mod ini;
mod json;
mod login;
mod machines;
mod meter;
mod name;
mod numbers;
mod pacer;
#[cfg(any(feature = "azure", feature = "gce"))]
mod price_cache;
mod prices;
mod reply;
#[cfg(any(feature = "azure", feature = "gce"))]
mod rest;
mod settings;
mod state;
mod traits;

#[cfg(feature = "aws")]
pub mod aws;

#[cfg(feature = "azure")]
pub mod azure;

#[cfg(feature = "gce")]
pub mod gce;

pub mod sim;

pub use self::{
    cache::Cache,
    endpoint::{Endpoint, TokenEndpoint},
    error::{CloudError, ErrorKind, Failure, FailureKind, plain_text},
    id::InstanceId,
    meter::Meter,
    pacer::Pacer,
    prices::{PriceList, Quote},
    settings::{Context, Flags, Gpus, GrowBy, NamedGroup, Settings},
    state::{
        Bounds, FailedLaunch, GroupState, Growth, Instance, InstanceState, Launches, Lowering, MAX_GROUP_SIZE, Style,
    },
    traits::{Accepted, Cloud, GroupHandle, Idle, Listing, Observation, Operation, Order, Progress, Quiet, Reading},
};
