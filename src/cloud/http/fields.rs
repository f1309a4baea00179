//! Which parts of a document we use.
//!
//! An SDK rejects a whole document for one field that it cannot parse, so it is shown only the fields named here.
//! Any other reads as absent, so tests/suite/used_fields.rs fails if a backend reads one.

/// Names as the cloud spells them, each with the parts of it that are used. Lists are looked through.
#[derive(Debug, Clone, Copy)]
pub struct Fields(pub &'static [(&'static str, Fields)]);

impl Fields {
    /// Whether everything from here down is used.
    pub fn is_whole(self) -> bool {
        self.0.is_empty()
    }

    pub fn get(self, name: &str) -> Option<Self> {
        self.0.iter().find(|(known, _)| *known == name).map(|(_, parts)| *parts)
    }
}

/// `fields!(name, sku { capacity })` is all of `name`, and of `sku` only its `capacity`.
macro_rules! fields {
    ($($name:ident $({ $($parts:tt)* })?),* $(,)?) => {
        $crate::cloud::http::fields::Fields(&[$((stringify!($name), fields!($($($parts)*)?))),*])
    };
}
pub(crate) use fields;
