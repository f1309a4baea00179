//! The flags that say which clouds to use, shared by `serve` and `check`.

use std::path::PathBuf;

use anyhow::Context;
use clap::{ArgAction, ArgGroup};

use crate::{
    cloud::{Flags, GrowBy},
    config::{Config, Provider},
    node::scalar,
};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Clouds")]
#[command(group(ArgGroup::new("source").required(true).args(["demo", "config", "cloud_provider"])))]
#[command(group(
    ArgGroup::new("provider_flags")
        .multiple(true)
        .args(["nodes", "node_group_auto_discovery", "cloud_config", "regional", "grow_by"])
        .conflicts_with_all(["demo", "config"])
))]
pub struct Args {
    /// Use a simulated cloud with a few groups, one of them short of stock
    #[arg(long)]
    pub demo: bool,

    /// Read the clouds and all other settings from this YAML file. A server reads it again when it changes
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Use one cloud, set up by cluster-autoscaler's own flags below
    #[arg(long, value_name = "aws|azure|gce")]
    cloud_provider: Option<Provider>,

    /// A group and its bounds; may be repeated
    #[arg(long, value_name = "MIN:MAX:NAME")]
    nodes: Vec<String>,

    /// Find groups: asg:tag=K,K=V or label:K=V or mig:namePrefix=P,min=N,max=N; may be repeated
    #[arg(long, value_name = "SPEC")]
    node_group_auto_discovery: Vec<String>,

    /// The built-in provider's file: azure.json, or INI for AWS and GCE
    #[arg(long, value_name = "FILE")]
    cloud_config: Option<PathBuf>,

    /// GCE: search every zone of the region
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", value_parser = scalar::parse_bool)]
    regional: Option<bool>,

    /// AWS: add machines by name, which is safer and faster but needs more rights, or by setting the group's size
    /// [default: launch, where the group and the role allow it]
    #[arg(long, value_name = "launch|resize")]
    grow_by: Option<GrowBy>,
}

impl Args {
    pub fn load(&self) -> anyhow::Result<Config> {
        if self.demo {
            return Config::demo();
        }
        if let Some(path) = &self.config {
            return Config::from_file(path);
        }
        let flags = Flags {
            nodes: self.nodes.clone(),
            auto_discovery: self.node_group_auto_discovery.clone(),
            cloud_config: self.cloud_config.clone(),
            regional: self.regional.unwrap_or_default(),
            grow_by: self.grow_by,
        };
        Config::from_flags(self.cloud_provider.context("give --demo, --config or --cloud-provider")?, &flags)
    }
}
