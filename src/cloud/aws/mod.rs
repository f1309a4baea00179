//! EC2 Auto Scaling groups, in one account and region. A group goes by its bare name.
//!
//! A read costs one call for every hundred groups. AWS tells of launches that are under way or have failed only in a
//! group's activities, which take a call of their own. EC2 and EKS are asked only for templates and prices.

mod account;
mod activities;
mod backend;
mod catalog;
mod client;
mod config;
mod credentials;
mod discovery;
mod documents;
mod endpoints;
mod errors;
mod group;
mod growth;
mod image;
mod kubelet;
mod launch;
mod look_ups;
mod machine_types;
mod memory;
mod nodegroup;
mod on_demand;
mod partition;
mod provider_id;
mod reply;
mod requirements;
mod salvage;
mod spot;
mod state;
mod tags;
mod template;
mod terminate;
mod transport;
mod weights;
mod xml;

pub use self::config::Config;
