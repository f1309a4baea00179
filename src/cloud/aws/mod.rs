//! EC2 Auto Scaling groups, in one account and region. A group goes by its bare name.
//!
//! A read costs one call for every hundred groups. AWS tells of launches that are under way or have failed only in a
//! group's activities, which take a call of their own. EC2 and EKS are asked only for templates and prices.

mod account;
mod activities;
mod api;
mod backend;
mod config;
mod discovery;
mod group;
mod growth;
mod prices;
mod provider_id;
mod state;
mod template;
mod terminate;
mod weights;

pub use self::config::Config;
