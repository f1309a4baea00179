//! Google Compute Engine's managed instance groups, zonal and regional.

mod backend;
mod bill;
mod billing;
mod blueprint;
mod bulk;
mod client;
mod config;
mod credentials;
mod discovery;
mod disks;
mod documents;
mod errors;
mod group;
mod instances;
mod issuer;
mod link;
mod machine_types;
mod metadata;
mod overhead;
mod skus;
mod state;
mod template;
mod transport;
mod type_name;
mod vm;

pub use self::config::Config;
