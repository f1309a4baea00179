//! Reads each entry of `clouds` as its own provider's settings.
//!
//! serde's tagged enums would do this by buffering the entry, which loses the line of every error in it.

use std::fmt;

use serde::de::{
    self, DeserializeSeed, Deserializer, IgnoredAny, IntoDeserializer, MapAccess, SeqAccess, Visitor,
    value::MapAccessDeserializer,
};

use super::provider::Provider;
use crate::{cloud::Settings, node::scalar};

type AllSettings = Vec<Box<dyn Settings>>;

/// `providers` are those of the file's entries, in order.
pub fn read<'de, D: Deserializer<'de>>(file: D, providers: &[Provider]) -> Result<AllSettings, D::Error> {
    file.deserialize_map(Entries(providers))
}

/// Visits the file, and then its list of clouds.
#[derive(Clone, Copy)]
struct Entries<'a>(&'a [Provider]);

impl<'de> Visitor<'de> for Entries<'_> {
    type Value = AllSettings;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of clouds")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut file: A) -> Result<AllSettings, A::Error> {
        let mut settings = Vec::new();
        while let Some(key) = file.next_key::<String>()? {
            if key == "clouds" {
                settings = file.next_value_seed(self)?;
            } else {
                file.next_value::<IgnoredAny>()?;
            }
        }
        Ok(settings)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut clouds: A) -> Result<AllSettings, A::Error> {
        let settings = self.0.iter().filter_map(|provider| clouds.next_element_seed(Entry(*provider)).transpose());
        let settings = settings.collect::<Result<_, _>>()?;
        clouds.next_element::<IgnoredAny>()?;
        Ok(settings)
    }
}

impl<'de> DeserializeSeed<'de> for Entries<'_> {
    type Value = AllSettings;

    fn deserialize<D: Deserializer<'de>>(self, clouds: D) -> Result<AllSettings, D::Error> {
        clouds.deserialize_seq(self)
    }
}

struct Entry(Provider);

impl<'de> DeserializeSeed<'de> for Entry {
    type Value = Box<dyn Settings>;

    fn deserialize<D: Deserializer<'de>>(self, entry: D) -> Result<Self::Value, D::Error> {
        entry.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Entry {
    type Value = Box<dyn Settings>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a cloud's settings")
    }

    fn visit_map<A: MapAccess<'de>>(self, entry: A) -> Result<Self::Value, A::Error> {
        self.0.settings_from(MapAccessDeserializer::new(WithoutHeader(entry)))
    }
}

/// An entry less the keys that the first pass took.
struct WithoutHeader<A>(A);

impl<'de, A: MapAccess<'de>> MapAccess<'de> for WithoutHeader<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, mut seed: K) -> Result<Option<K::Value>, A::Error> {
        loop {
            match self.0.next_key_seed(KeyOrHeader(seed))? {
                None => return Ok(None),
                Some(Ok(key)) => return Ok(Some(key)),
                Some(Err(unused)) => seed = unused,
            }
            self.0.next_value::<IgnoredAny>()?;
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.0.next_value_seed(seed)
    }
}

/// Gives the key, or else the seed back if the key is the header's.
struct KeyOrHeader<K>(K);

impl<'de, K: DeserializeSeed<'de>> DeserializeSeed<'de> for KeyOrHeader<K> {
    type Value = Result<K::Value, K>;

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<Self::Value, D::Error> {
        scalar::parse_with(key, |key| match key {
            "provider" | "name" => Ok::<_, de::value::Error>(Err(self.0)),
            _ => self.0.deserialize(key.into_deserializer()).map(Ok),
        })
    }
}
