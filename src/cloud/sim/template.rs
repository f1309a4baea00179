//! The node that a simulated group launches.

use super::config::{GroupConfig, KubeEnvText};
use crate::{
    cloud::CloudError,
    node::{Machine, Offering, Patch, Product, Quantity, Template, kube_env::KubeEnv, resource},
};

pub const GPU_LABEL: &str = "sim.outrigger/accelerator";
pub const GPU_TYPE: &str = "sim-gpu";

pub fn build(group: &GroupConfig) -> Result<Template, CloudError> {
    let (machine_type, zone, spot) = (group.machine_type(), group.zone(), group.spot);
    let offering = Offering { machine_types: [machine_type.to_owned()].into(), zones: [zone.to_owned()].into(), spot };
    let machine = Machine { machine_type, region: "sim", zone, os: "linux", arch: "amd64" };
    let product = Product {
        machine_type: machine_type.to_owned(),
        region: machine.region.to_owned(),
        spot,
        cpus: group.cpus(),
        memory: group.memory.unwrap_or(Quantity::from_gib(8)),
        gpus: (group.gpus > 0).then(|| (GPU_TYPE.to_owned(), group.gpus)).into_iter().collect(),
        ..Product::default()
    };
    let mut template =
        Template { spot, zones: offering.zones.clone(), offering: Some(offering), ..Template::new(machine) };
    template.set_resource(resource::CPU, product.cpus);
    template.set_resource(resource::MEMORY, product.memory);
    template.products.push(product);
    template.set_resource(resource::EPHEMERAL_STORAGE, Quantity::from_gib(100));
    if group.gpus > 0 {
        template.set_resource(resource::NVIDIA_GPU, Quantity::from_units(group.gpus.into()));
        template.set_label(GPU_LABEL, GPU_TYPE);
    }
    if let Some(KubeEnvText(text)) = &group.kube_env {
        let malformed = |error| CloudError::refused("MalformedKubeEnv", &format!("{error}"));
        text.parse::<KubeEnv>().map_err(malformed)?.apply(&mut template);
    }
    template.apply(&Patch { labels: group.labels.clone(), taints: group.taints.clone(), ..Patch::default() });
    Ok(template)
}
