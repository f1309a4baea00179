//! JSON replies, read so that an odd field or item spoils nothing around it.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::{fields::Fields, reply};
use crate::cloud::error::CloudError;

/// A complete JSON object whose values have not been looked into yet.
#[derive(Deserialize)]
pub struct Object<'a>(#[serde(borrow)] BTreeMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, CloudError> {
        serde_json::from_slice(body).map_err(|_| reply::unexpected("a complete JSON object"))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// `None` if the field is absent or null.
    pub fn get<T: Deserialize<'a>>(&self, name: &str) -> Result<Option<T>, CloudError> {
        self.0.get(name).map_or(Ok(None), |raw| serde_json::from_str(raw.get()).map_err(|_| odd_field(name)))
    }

    /// `None` unless the field is a string.
    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).ok().flatten()
    }

    /// The items of a list. One that is no object is given as an empty one, and so lacks whatever is asked of it.
    pub fn items(&self, name: &str) -> Result<Option<impl Iterator<Item = Self> + use<'a>>, CloudError> {
        let object = |raw: &'a RawValue| serde_json::from_str(raw.get()).unwrap_or(Self(BTreeMap::new()));
        Ok(self.get::<Vec<_>>(name)?.map(|items| items.into_iter().map(object)))
    }

    /// An SDK's model of the fields that we use.
    pub fn model<T: DeserializeOwned>(&self, used: Fields) -> Result<T, CloudError> {
        serde_path_to_error::deserialize(self.only(used)?).map_err(|error| match error.path().iter().next() {
            Some(_) => odd_field(&error.path().to_string()),
            None => reply::malformed("a required field is missing or malformed"),
        })
    }

    /// The fields that we use, less those that are null.
    pub fn only(&self, used: Fields) -> Result<Value, CloudError> {
        let present = used.0.iter().filter_map(|(name, parts)| Some((*name, *parts, *self.0.get(*name)?)));
        let kept = present.filter(|(.., raw)| raw.get() != "null").map(|(name, parts, raw)| {
            let value = match raw.get().starts_with('[') && !parts.is_whole() {
                true => self.get::<Vec<_>>(name)?.into_iter().flatten().map(|item| pruned(name, item, parts)).collect(),
                false => pruned(name, raw, parts),
            };
            Ok((name, value?))
        });
        kept.collect()
    }
}

fn pruned(name: &str, raw: &RawValue, used: Fields) -> Result<Value, CloudError> {
    if used.is_whole() {
        return serde_json::from_str(raw.get()).map_err(|_| odd_field(name));
    }
    serde_json::from_str::<Object>(raw.get()).map_err(|_| odd_field(name))?.only(used)
}

/// The parser's own message would quote the value, which may be a secret.
fn odd_field(name: &str) -> CloudError {
    reply::malformed(&format!("the field {name} is malformed"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::{cloud::http::fields::fields, testing::seeded};

    const DOCUMENT: &str = r#"{"name": "a", "zone": null, "odd": 1e999, "disks": [{"size": 1, "odd": "\ud800"}]}"#;

    #[test]
    fn only_the_fields_that_are_used_are_looked_into() {
        let kept = Object::parse(DOCUMENT.as_bytes()).unwrap().only(fields!(name, zone, absent, disks { size }));
        assert_eq!(kept, Ok(json!({"name": "a", "disks": [{"size": 1}]})));
    }

    #[test]
    fn a_malformed_field_is_named_and_not_quoted() {
        let object = Object::parse(br#"{"sku": {"capacity": "secret"}}"#).unwrap();
        let error = object.model::<BTreeMap<String, BTreeMap<String, u32>>>(fields!(sku { capacity })).unwrap_err();
        assert_eq!(error.message(), "the field sku.capacity is malformed");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_document_that_is_cut_anywhere_is_refused(end in 0..DOCUMENT.len()) {
            prop_assert!(Object::parse(&DOCUMENT.as_bytes()[..end]).is_err());
        }
    }
}
