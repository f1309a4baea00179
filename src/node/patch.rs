//! What a user declares about a group's nodes, in tags or in the configuration file.

use std::collections::BTreeMap;

use serde::{Deserializer, de::Error};

use super::{
    invalid::Invalid,
    label::{self, Key},
    options::Options,
    quantity::Quantity,
    resource::{self, Resources},
    scalar,
    taint::Taint,
};

/// Holds only what the API server would accept on a node. A bad entry changes nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Patch {
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Each sets both capacity and allocatable: users declare what pods can have.
    pub resources: Resources,
    pub options: Options,
}

impl Patch {
    pub fn label(&mut self, key: &str, value: &str) -> Result<(), Invalid> {
        label::check_key(key)?;
        label::check_value(value)?;
        self.labels.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    /// Adds a taint from a tag, whose value is `<value>:<effect>`.
    pub fn taint(&mut self, key: &str, tag_value: &str) -> Result<(), Invalid> {
        let (value, effect) = tag_value.split_once(':').ok_or_else(|| {
            Invalid::new(tag_value, "a taint's value and effect, such as db:NoSchedule or :NoSchedule")
        })?;
        self.taints.push(Taint::new(key, value, effect.parse()?)?);
        Ok(())
    }

    pub fn resource(&mut self, name: &str, amount: &str) -> Result<(), Invalid> {
        label::check_key(name)?;
        let quantity: Quantity = amount.parse()?;
        if resource::is_counted(name) && !quantity.is_whole() {
            return Err(Invalid::new(amount, "a whole number, as pods and extended resources must be"));
        }
        self.resources.insert(name.to_owned(), quantity);
        Ok(())
    }
}

/// For `#[serde(deserialize_with)]`.
pub fn deserialize_resources<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Resources, D::Error> {
    let mut patch = Patch::default();
    for (Key(name), amount) in scalar::or_empty::<_, BTreeMap<Key, Quantity>>(deserializer)? {
        patch.resource(&name, &amount.to_string()).map_err(|error| D::Error::custom(format!("{name}: {error}")))?;
    }
    Ok(patch.resources)
}
