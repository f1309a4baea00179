//! Single values as people write them in tags, variables and files.

use std::{fmt, marker::PhantomData};

use serde::de::{self, Deserialize, Deserializer, Visitor};

use super::invalid::Invalid;

/// The value of whichever of `words` the text is, in any case.
pub fn parse_word<T: Copy>(text: &str, words: &[(&str, T)], expected: &'static str) -> Result<T, Invalid> {
    let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
    found.map(|(_, value)| *value).ok_or_else(|| Invalid::new(text, expected))
}

/// Parses a boolean in any of the spellings that Go accepts, in any case.
pub fn parse_bool(text: &str) -> Result<bool, Invalid> {
    let words = [("true", true), ("t", true), ("1", true), ("false", false), ("f", false), ("0", false)];
    parse_word(text, &words, "true or false")
}

/// Reads a scalar's text and parses it while the reader still stands on it, so that an error has the right line.
pub fn parse_with<'de, D, T, E>(deserializer: D, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    E: fmt::Display,
{
    struct Parser<F, T>(F, PhantomData<T>);

    impl<F: FnOnce(&str) -> Result<T, E>, T, E: fmt::Display> Visitor<'_> for Parser<F, T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a single value")
        }

        fn visit_str<Error: de::Error>(self, text: &str) -> Result<T, Error> {
            (self.0)(text).map_err(Error::custom)
        }
    }

    deserializer.deserialize_string(Parser(parse, PhantomData))
}

/// For `#[serde(deserialize_with)]`, on a `u32` or an `Option` of one. Quotes make no difference.
pub fn count<'de, D: Deserializer<'de>, T: From<u32>>(deserializer: D) -> Result<T, D::Error> {
    parse_with(deserializer, |text| text.parse::<u32>().map_err(|_| Invalid::new(text, "a whole number, 0 or more")))
        .map(T::from)
}

/// For `#[serde(deserialize_with)]`, on a `bool` or an `Option` of one. Quotes make no difference.
pub fn flag<'de, D: Deserializer<'de>, T: From<bool>>(deserializer: D) -> Result<T, D::Error> {
    parse_with(deserializer, parse_bool).map(T::from)
}

/// For `#[serde(deserialize_with)]`: a key with nothing under it, as when all is commented out, means none.
pub fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Implements `Deserialize` through `FromStr`.
macro_rules! deserialize_from_str {
    ($type:ty) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::node::scalar::parse_with(deserializer, str::parse)
            }
        }
    };
}
pub(crate) use deserialize_from_str;
