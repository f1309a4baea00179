//! A model cloud: how a group changes in its [`world`], the [`faults`] that it can have, the [`api`] through which
//! a server reaches it, and an [`account`] of several. It tells the referee what happens, and asks it nothing.

mod account;
mod api;
mod faults;
mod world;
mod writes;

pub use self::{
    account::Account,
    api::Model,
    faults::{Faults, sometimes},
    world::World,
};
use super::{
    request::{Ask, Read, Request},
    state::{self, Kind, MAX, State},
};
