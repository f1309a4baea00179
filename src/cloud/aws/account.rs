//! What all groups of one entry share.

use super::{
    api::client::Client,
    template::{catalog::Catalog, memory::MemoryOverhead},
};

pub struct Account {
    pub client: Client,
    pub catalog: Catalog,
    pub memory_overhead: Option<MemoryOverhead>,
}
