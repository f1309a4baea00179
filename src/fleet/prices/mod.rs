//! Hourly prices as plain values: those in the configuration, those that a cloud has quoted, and the rates that follow.

mod book;
mod rates;
mod settings;

pub use self::{
    book::{Market, PriceBook, mean},
    rates::{Rates, Size},
    settings::{DEFAULT_CURRENCY, Hourly, Prices},
};
