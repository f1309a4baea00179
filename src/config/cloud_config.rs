//! One entry of `clouds`, and how it becomes a client.

use anyhow::Context as _;
use serde_json::Value;

use super::Provider;
use crate::{
    cloud::{Context, Meter, Settings},
    fleet::Entry,
};

pub struct CloudConfig {
    pub provider: Provider,
    pub name: Option<String>,
    /// Where it was written, for errors.
    pub place: String,
    pub settings: Box<dyn Settings>,
    /// The entry as it was written, and the text of each file that it names. It tells whether a reload changes it.
    pub written: Option<(Value, Vec<Option<String>>)>,
}

impl CloudConfig {
    /// For logs and metrics: its name, or else its provider.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.provider.to_string())
    }

    pub fn validate(&self) -> anyhow::Result<()> {
        self.settings.validate().with_context(|| self.place.clone())
    }

    pub fn connect(&self, meter: &Meter, replaced: Option<&Entry>) -> anyhow::Result<Entry> {
        self.validate()?;
        let name = self.label();
        let replaces = replaced.map(|entry| entry.cloud.clone());
        let context = Context { name: name.clone(), meter: meter.for_cloud(&name), replaces };
        let cloud = self.settings.connect(context).with_context(|| self.place.clone())?;
        Ok(Entry { prefix: self.name.clone(), name, cloud })
    }
}
