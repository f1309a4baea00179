//! What all groups of one entry share.

use super::{
    api::client::Client,
    template::{aks::Assumptions, machine_types::MachineTypes},
};

pub struct Account {
    pub client: Client,
    pub machine_types: MachineTypes,
    pub assumptions: Assumptions,
    pub force_delete: bool,
}
