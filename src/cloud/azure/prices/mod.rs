//! Azure's live prices.

pub mod retail;
pub mod rows;
