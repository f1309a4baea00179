//! The azure backend's place in the configuration.

use std::sync::Arc;

use super::{Cloud, Context, Flags, Gpus, Settings};

#[derive(serde::Deserialize)]
pub struct Config {}

impl Settings for Config {
    fn from_flags(_: &Flags) -> anyhow::Result<Self> {
        Ok(Self {})
    }

    fn gpus(&self) -> Gpus {
        Gpus { label: "", types: &[] }
    }

    fn connect(&self, _: Context) -> anyhow::Result<Arc<dyn Cloud>> {
        anyhow::bail!("the azure backend is not written yet")
    }
}
