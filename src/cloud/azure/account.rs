//! What all groups of one entry share.

use super::{aks::Assumptions, client::Client, machine_types::MachineTypes};

pub struct Account {
    pub client: Client,
    pub machine_types: MachineTypes,
    pub assumptions: Assumptions,
    pub force_delete: bool,
}
