//! All that happens in the fleet, as one stream of typed events. The log, the counters and the history that
//! `outrigger events` shows are all made from it, so they cannot disagree.

mod event;
mod history;
mod log;
mod text;

pub use self::{
    event::{Bid, Event, Level, Read, Request},
    history::{History, Record},
};
