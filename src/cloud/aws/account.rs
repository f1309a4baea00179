//! What all groups of one entry share.

use super::{catalog::Catalog, client::Client, memory::MemoryOverhead};

pub struct Account {
    pub client: Client,
    pub catalog: Catalog,
    pub memory_overhead: Option<MemoryOverhead>,
}
