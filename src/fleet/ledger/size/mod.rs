//! All that a size brings, for the groups whose cloud keeps one.
//!
//! Such a cloud launches while it has fewer machines than the size, and picks some to remove while it has more. So the
//! size corrects what the record knows by machine, and it is the one write that can do harm.
//!
//! - [`belief`]: the size once our writes are counted, and whether a read shows that
//! - [`gap`]: a size above the machines, and what of it is written off
//! - [`excess`]: machines above the size, and surges
//! - [`gate`]: when a size may be set
//! - [`fallback`]: when a group that can launch has to set its size all the same
//! - [`kept_size`] ties them to the record

mod belief;
mod excess;
mod fallback;
mod gap;
mod gate;
mod kept_size;

pub use self::{gap::written_off, gate::Basis, kept_size::KeptSize};
