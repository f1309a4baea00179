//! Hourly prices. [`settings`], [`rates`] and [`book`] are plain values: what the configuration says, what follows from
//! it, and what a cloud has quoted. The others put them on groups and pods, and keep them fresh.

pub mod book;
mod estimates;
pub mod machine;
pub mod rates;
pub mod refresh;
pub mod settings;
