//! Google's live prices.

pub mod bill;
pub mod billing;
pub mod skus;
