//! Azure: the Virtual Machine Scale Sets of one resource group, Uniform or Flexible.

mod account;
mod aks;
mod backend;
mod client;
mod cloud_config;
mod config;
mod credentials;
mod discovery;
mod errors;
mod group;
mod limits;
mod machine_types;
mod names;
mod operation;
mod realm;
mod retail;
mod retail_rows;
mod scale_set;
mod state;
mod tags;
mod template;
mod transport;

pub use self::config::Config;
