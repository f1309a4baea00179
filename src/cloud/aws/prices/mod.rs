//! AWS's live prices.

pub mod on_demand;
pub mod spot;
