//! Names that are checked as they are read, and so are safe in a request and in a log.

/// Declares a name's type, from a test of its text and the words for what is expected.
macro_rules! checked_name {
    ($(#[$doc:meta])* $type:ident, $is_valid:expr, $expected:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(String);

        impl std::str::FromStr for $type {
            type Err = $crate::node::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let is_valid: fn(&str) -> bool = $is_valid;
                is_valid(text).then(|| Self(text.into())).ok_or_else(|| $crate::node::Invalid::new(text, $expected))
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }

        $crate::node::scalar::deserialize_from_str!($type);
    };
}
pub(super) use checked_name;
