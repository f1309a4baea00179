//! The node that a group would launch, from its instance template, machine type and kube-env.

use std::collections::BTreeSet;

use google_cloud_compute_v1::model::{
    AttachedDisk, InstanceGroupManager, InstanceGroupManagerVersion, InstanceProperties, attached_disk,
    reservation_affinity::ConsumeReservationType, scheduling::ProvisioningModel,
};

use super::{
    client::Client,
    errors,
    link::{GroupLink, Project, Scope, TemplateLink, Zone, last_segment},
    machine_types::{self, Hardware, MachineTypes},
    overhead,
};
use crate::{
    cloud::CloudError,
    node::{
        Machine, Offering, Quantity, Template,
        kube_env::{Arch, KubeEnv},
        resource,
    },
};

const KUBE_ENV_KEY: &str = "kube-env";

/// The label by which Google's persistent disks are bound to a zone.
const DISK_ZONE_LABEL: &str = "topology.gke.io/zone";

/// What the group itself contributes to its nodes. It is not `Debug`, because a kube-env holds secrets.
#[derive(Hash)]
pub struct Recipe {
    project: Project,
    zones: BTreeSet<Zone>,
    template: Option<TemplateLink>,
    /// From a flexibility policy, best first. They replace the template's type.
    machine_types: Vec<String>,
    /// From the all-instances configuration. It replaces the template's.
    kube_env: Option<String>,
    has_workload_policy: bool,
}

impl Recipe {
    pub fn of(link: &GroupLink, manager: &InstanceGroupManager) -> Self {
        let zones = match &link.location.scope {
            Scope::Zone(zone) => BTreeSet::from([zone.clone()]),
            Scope::Region(_) => {
                let zones = manager.distribution_policy.iter().flat_map(|policy| &policy.zones);
                zones.filter_map(|zone| Zone::of_link(zone.zone.as_deref()?)).collect()
            }
        };
        let open_ended = || manager.versions.iter().find(|version| !is_canary(version))?.instance_template.as_deref();
        let overrides = manager.all_instances_config.as_ref().and_then(|config| config.properties.as_ref());
        Self {
            project: link.location.project.clone(),
            zones,
            template: manager.instance_template.as_deref().or_else(open_ended).and_then(TemplateLink::parse),
            machine_types: flexible_machine_types(manager),
            kube_env: overrides.and_then(|properties| properties.metadata.get(KUBE_ENV_KEY).cloned()),
            has_workload_policy: manager.resource_policies.as_ref().is_some_and(|all| all.workload_policy.is_some()),
        }
    }

    pub fn first_zone(&self) -> Option<&Zone> {
        self.zones.first()
    }

    pub async fn build(&self, client: &Client, types: &MachineTypes) -> Result<Template, CloudError> {
        let link = self.template.as_ref().ok_or_else(|| invalid("the group names no instance template"))?;
        let built =
            async { self.complete(client.template(link).await?.properties.unwrap_or_default(), client, types).await };
        built.await.map_err(|error| errors::about(format_args!("instance template {}", link.name), &error))
    }

    async fn complete(
        &self,
        properties: InstanceProperties,
        client: &Client,
        types: &MachineTypes,
    ) -> Result<Template, CloudError> {
        let env = self.kube_env(&properties)?;
        let zone = self.first_zone().ok_or_else(|| invalid("the group names no zone"))?;
        let mut names: Vec<_> = self.machine_types.iter().map(String::as_str).collect();
        if names.is_empty() {
            names.extend(properties.machine_type.as_deref().map(last_segment));
        }
        let (machine_type, others) = names.split_first().ok_or_else(|| invalid("it names no machine type"))?;
        let mut hardware = types.get(client, &self.project, zone, machine_type).await?;
        for other in others {
            hardware = hardware.least(types.get(client, &self.project, zone, other).await?);
        }

        let (region, os, arch) = (zone.region(), env.os.as_str(), env.arch.as_str());
        let mut template =
            Template::new(Machine { machine_type, region: region.as_str(), zone: zone.as_str(), os, arch });
        template.set_label(DISK_ZONE_LABEL, zone.as_str());
        add_hardware(&mut template, hardware, &properties, &env);
        add_disks(&mut template, &properties.disks, &env)?;
        env.apply(&mut template);
        template.spot = is_spot(&properties);
        template.offering = self.offering(&names, &properties);

        if !others.is_empty() {
            template.warnings.push(format!(
                "the group picks among machine types, so its template is labelled {machine_type} and has the least \
                 CPU and memory of any; give them equal sizes, or use a group for each"
            ));
        }
        if self.zones.len() > 1 {
            template.warnings.push(format!(
                "Google picks each new VM's zone, and the template stands for {zone}; use zonal groups for pods \
                 that need a particular zone, such as those with a zonal disk"
            ));
        }
        Ok(template)
    }

    fn kube_env(&self, properties: &InstanceProperties) -> Result<KubeEnv, CloudError> {
        let mut items = properties.metadata.iter().flat_map(|metadata| &metadata.items);
        let text = match (&self.kube_env, items.find(|item| item.key.as_deref() == Some(KUBE_ENV_KEY))) {
            (Some(text), _) => text,
            (None, Some(item)) => item.value.as_ref().ok_or_else(|| invalid("its kube-env has no value"))?,
            (None, None) => return Ok(KubeEnv::default()),
        };
        text.parse::<KubeEnv>().map_err(|error| invalid(&error.to_string()))
    }

    /// GPUs, local SSDs, CPU platforms and provisioning models such as flex-start sell out apart from the plain
    /// machine, so they are part of its name here.
    fn offering(&self, machine_types: &[&str], properties: &InstanceProperties) -> Option<Offering> {
        if self.has_workload_policy || has_own_stock(properties) {
            return None;
        }
        let accelerators = properties.guest_accelerators.iter().map(|accelerator| {
            let kind = last_segment(accelerator.accelerator_type.as_deref().unwrap_or_default());
            format!(" + {} {kind}", accelerator.accelerator_count.unwrap_or(0))
        });
        let ssds =
            Some(local_ssds(&properties.disks)).filter(|count| *count > 0).map(|count| format!(" + {count} local-ssd"));
        let platform = properties.min_cpu_platform.iter().map(|platform| format!(" + {platform}"));
        let model = provisioning_model(properties)
            .filter(|model| !matches!(model, ProvisioningModel::Standard | ProvisioningModel::Spot))
            .map(|model| format!(" + {model}"));
        let extras: String = accelerators.chain(ssds).chain(platform).chain(model).collect();
        Some(Offering {
            machine_types: machine_types.iter().map(|name| format!("{name}{extras}")).collect(),
            zones: self.zones.iter().map(Zone::to_string).collect(),
            spot: is_spot(properties),
        })
    }
}

fn invalid(message: &str) -> CloudError {
    CloudError::refused("InvalidTemplate", message)
}

/// Every version but one has a size of its own. That one gets the remaining VMs.
fn is_canary(version: &InstanceGroupManagerVersion) -> bool {
    version.target_size.as_ref().is_some_and(|size| size.fixed.is_some() || size.percent.is_some())
}

fn flexible_machine_types(manager: &InstanceGroupManager) -> Vec<String> {
    let selections = manager.instance_flexibility_policy.iter().flat_map(|policy| policy.instance_selections.values());
    let ranked =
        selections.flat_map(|selection| selection.machine_types.iter().map(|name| (selection.rank.unwrap_or(0), name)));
    ranked.collect::<BTreeSet<_>>().into_iter().map(|(_, name)| last_segment(name).to_owned()).collect()
}

fn add_hardware(template: &mut Template, hardware: Hardware, properties: &InstanceProperties, env: &KubeEnv) {
    template.set_resource(resource::CPU, Quantity::from_units(hardware.cpus.into()));
    template.set_resource(resource::MEMORY, Quantity::from_units(overhead::usable_memory(hardware.memory_mib, env)));
    let attached = (properties.guest_accelerators.iter())
        .map(|accelerator| machine_types::gpus(accelerator.accelerator_type.as_deref(), accelerator.accelerator_count));
    if let Some(gpus) = attached.reduce(u64::saturating_add).or(Some(hardware.gpus).filter(|gpus| *gpus > 0)) {
        template.set_resource(resource::NVIDIA_GPU, Quantity::from_units(gpus));
    }
    if hardware.is_arm && env.arch != Arch::Arm64 {
        template.warnings.push("the machine type is Arm; add arch=arm64 to AUTOSCALER_ENV_VARS in kube-env".into());
    }
}

fn add_disks(template: &mut Template, disks: &[AttachedDisk], env: &KubeEnv) -> Result<(), CloudError> {
    if disks.is_empty() {
        return Err(invalid("it has no disks"));
    }
    let boot = disks.iter().find(|disk| disk.boot == Some(true)).and_then(|disk| disk.initialize_params.as_ref());
    let boot_gib = boot.and_then(|boot| u32::try_from(boot.disk_size_gb?).ok()).filter(|size| *size > 0);
    let attached_ssds = local_ssds(disks);
    let storage = match env.storage_ssds {
        0 => boot_gib.filter(|_| !env.blocks_boot_disk).map(|size| overhead::usable_boot_disk(size, env)),
        wanted if wanted as usize <= attached_ssds => Some(overhead::usable_local_ssds(wanted, env)),
        wanted => {
            let counts = format!("is {wanted}, but {attached_ssds} local SSDs are attached");
            return Err(invalid(&format!("kube-env: ephemeral_storage_local_ssd_count {counts}")));
        }
    };
    if let Some(bytes) = storage {
        template.set_resource(resource::EPHEMERAL_STORAGE, Quantity::from_units(bytes));
    }
    Ok(())
}

fn local_ssds(disks: &[AttachedDisk]) -> usize {
    let scratch = disks.iter().filter(|disk| disk.r#type == Some(attached_disk::Type::Scratch));
    let disk_types = scratch.filter_map(|disk| disk.initialize_params.as_ref()?.disk_type.as_deref());
    disk_types.filter(|disk_type| last_segment(disk_type) == "local-ssd").count()
}

fn provisioning_model(properties: &InstanceProperties) -> Option<&ProvisioningModel> {
    properties.scheduling.as_ref()?.provisioning_model.as_ref()
}

fn is_spot(properties: &InstanceProperties) -> bool {
    properties.scheduling.as_ref().is_some_and(|scheduling| {
        scheduling.preemptible == Some(true) || scheduling.provisioning_model == Some(ProvisioningModel::Spot)
    })
}

/// A named reservation, a placement policy or a sole-tenant node.
fn has_own_stock(properties: &InstanceProperties) -> bool {
    let is_reserved = properties.reservation_affinity.as_ref().is_some_and(|affinity| {
        !affinity.values.is_empty()
            || affinity.consume_reservation_type == Some(ConsumeReservationType::SpecificReservation)
    });
    let is_sole_tenant =
        properties.scheduling.as_ref().is_some_and(|scheduling| !scheduling.node_affinities.is_empty());
    let is_bound = provisioning_model(properties) == Some(&ProvisioningModel::ReservationBound);
    is_reserved || is_bound || is_sole_tenant || !properties.resource_policies.is_empty()
}
