//! A simulated cloud: calls take time, machines boot, and stock runs out. It grows by a size under a condition, or
//! by launches. With no size, those may be slow and run side by side.

mod config;
mod group;
mod handle;
mod template;

use std::{any::Any, collections::HashSet, path::Path, sync::Arc, time::Duration};

use anyhow::{bail, ensure};
use async_trait::async_trait;

pub use self::config::Config;
use self::{
    config::Checked,
    group::{Api, Group, Setup},
};
use super::{Cloud, CloudError, Context, Flags, Found, Gpus, GrowBy, Idle, Listing, Reading, Settings};

struct Sim {
    api: Api,
    /// A group outlives a reload, with its machines. Its new setup takes effect when it is first listed.
    groups: Vec<(Arc<Group>, Arc<Setup>)>,
}

impl Settings for Config {
    fn from_flags(_: &Flags) -> anyhow::Result<Self> {
        bail!("the simulated cloud takes its groups from --demo or --config")
    }

    fn gpus(&self) -> Gpus {
        Gpus { label: template::GPU_LABEL, types: &[template::GPU_TYPE] }
    }

    fn files(&self) -> Vec<&Path> {
        Vec::new()
    }

    fn validate(&self) -> anyhow::Result<()> {
        let keeps_size = self.keeps_size != Some(false);
        ensure!(keeps_size || self.grow_by != Some(GrowBy::Resize), "growBy: resize needs keepsSize: true");
        let is_plain =
            self.launch_time.is_zero() && self.read_lag.is_zero() && self.parallel.is_none_or(|writes| writes == 1);
        ensure!(is_plain || !keeps_size, "launchTime, readLag and parallel need keepsSize: false");
        ensure!(self.parallel != Some(0), "parallel must be at least 1");
        ensure!(self.launch_time.max(self.read_lag) <= Duration::from_hours(1), "launchTime or readLag is above 1h");
        let mut names = HashSet::new();
        for Checked(group) in &self.groups {
            ensure!(names.insert(group.name.to_lowercase()), "two groups are named {:?}", group.name);
        }
        Ok(())
    }

    fn connect(&self, context: Context) -> anyhow::Result<Arc<dyn Cloud>> {
        let api = Api { latency: self.api_latency, meter: context.meter };
        let before = context.replaces.as_deref().and_then(|cloud| (cloud as &dyn Any).downcast_ref::<Sim>());
        let start = |Checked(config): &Checked| {
            let resource = format!("sim://{}/{}", self.account.as_ref().unwrap_or(&context.name), config.name);
            let setup = Arc::new(Setup::new(self, config, &api));
            let known = before.iter().flat_map(|sim| &sim.groups).find(|(group, _)| group.resource == resource);
            (known.map_or_else(|| Arc::new(Group::new(resource, setup.clone())), |(group, _)| group.clone()), setup)
        };
        Ok(Arc::new(Sim { groups: self.groups.iter().map(start).collect(), api }))
    }
}

#[async_trait]
impl Cloud for Sim {
    async fn list(&self, _: &Idle, found: Found<'_>) -> Result<Listing, CloudError> {
        let observe = |(group, setup): &(Arc<Group>, Arc<Setup>)| {
            group.set_up(setup);
            (setup.config.name.clone(), handle::observe(group))
        };
        let groups: Vec<_> = self.api.call("list", || Ok(self.groups.iter().map(observe).collect())).await?;
        self.groups.iter().for_each(|(group, _)| group.log_state());
        groups.into_iter().for_each(|(name, observation)| found(&name, observation));
        Ok(Listing::default())
    }

    async fn read(&self, name: &str) -> Reading {
        let found = self.groups.iter().find(|(_, setup)| setup.config.name == name);
        self.api.call("read", || found.map(|(group, _)| handle::observe(group)).transpose()).await
    }
}
