//! Hourly prices, as configured, for the autoscaler's price expander.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::node::{Invalid, Quantity, Resources, Template, label, resource, scalar};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Prices {
    machine_types: BTreeMap<String, MachinePrice>,
    per_cpu: Option<Price>,
    #[serde(rename = "perGiB")]
    per_gib: Option<Price>,
    per_gpu: Option<Price>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct MachinePrice {
    on_demand: Option<Price>,
    spot: Option<Price>,
}

#[derive(Debug, Clone, Copy)]
struct Price(f64);

impl std::str::FromStr for Price {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let price = text.parse().ok().filter(|price| (f64::MIN_POSITIVE..1e12).contains(price));
        price.map(Self).ok_or_else(|| Invalid::new(text, "an hourly price above zero, such as 0.096"))
    }
}

scalar::deserialize_from_str!(Price);

/// A guess of zero would make the expander prefer exactly the groups that it knows least about.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum NoPrice {
    #[error("prices.{0} is not set")]
    MissingRate(&'static str),
    #[error("its machine type is not under prices.machineTypes, and no group's template says how large it is")]
    UnknownSize,
}

impl Prices {
    /// By machine type if that is listed, and else by the template's size. `labelled` is the node's own word.
    pub fn of_node(&self, labelled: Option<&str>, template: Option<&Template>) -> Result<f64, NoPrice> {
        let machine_type = labelled.or(template.and_then(|template| template.label(label::INSTANCE_TYPE)));
        let listed = machine_type.and_then(|name| self.machine_types.get(name)).copied().unwrap_or_default();
        match if template.is_some_and(|template| template.spot) { listed.spot } else { listed.on_demand } {
            Some(Price(price)) => Ok(price),
            None => self.of_resources(&template.ok_or(NoPrice::UnknownSize)?.capacity),
        }
    }

    pub fn of_resources(&self, resources: &Resources) -> Result<f64, NoPrice> {
        let amount = |name| resources.get(name).map_or(0.0, |amount| amount.as_f64());
        let gpus: f64 = resources.iter().filter(|(name, _)| name.ends_with("/gpu")).map(|(_, n)| n.as_f64()).sum();
        let rate = |price: Option<Price>, key| price.map(|price| price.0).ok_or(NoPrice::MissingRate(key));
        let cpu = amount(resource::CPU) * rate(self.per_cpu, "perCpu")?;
        let memory = amount(resource::MEMORY) / Quantity::from_gib(1).as_f64() * rate(self.per_gib, "perGiB")?;
        Ok(cpu + memory + if gpus > 0.0 { gpus * rate(self.per_gpu, "perGpu")? } else { 0.0 })
    }
}
