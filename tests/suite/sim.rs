//! The simulated cloud.

use crate::fakes::sim::Sim;

crate::contract::suite!(Sim);
