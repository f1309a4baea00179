//! A model cloud with one group, called `g`: its [`state`], how that changes in the [`world`], the [`faults`] that
//! it can have, and the [`api`] through which a server reaches it.

mod api;
mod faults;
mod state;
mod world;
mod writes;

pub use self::{
    api::Model,
    faults::{Faults, sometimes},
    state::{Kind, MAX, State},
    world::World,
    writes::{Ask, Read, Request},
};
