//! A write on its way to the model, as the referee sees it too.

use std::sync::Arc;

use tokio::time::Instant;
use uuid::Uuid;

use super::state::State;
use crate::cloud::InstanceId;

#[derive(Clone)]
pub struct Request {
    /// The process that sent it.
    pub server: usize,
    pub id: Uuid,
    pub ask: Ask,
    pub sent: Instant,
    /// The read whose handle it went through.
    pub read: Arc<Read>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Ask {
    Resize(u32),
    Create(u32),
    Delete(Vec<InstanceId>),
}

#[derive(Clone)]
pub struct Read {
    pub began: Instant,
    pub shown: State,
    /// It gave a size of zero in place of the one in `shown`.
    pub has_false_size: bool,
}
