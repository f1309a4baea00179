//! One kind of VM that a group may launch, as a node and as something for sale.

use google_cloud_compute_v1::model::{
    InstanceProperties, reservation_affinity::ConsumeReservationType, scheduling::ProvisioningModel,
};

use super::{
    blueprint::Choice,
    disks::{Disks, LocalSsds},
    machine_types::{self, Accelerators, Hardware},
    overhead,
    type_name::is_tpu,
};
use crate::{
    cloud::{gce::api::link::Zone, numbers::positive},
    node::{
        Machine, Product, Quantity, Template,
        kube_env::{Arch, KubeEnv, Os},
        resource,
    },
};

/// The label by which Google's persistent disks are bound to a zone.
const DISK_ZONE_LABEL: &str = "topology.gke.io/zone";
const TPU: &str = "google.com/tpu";

/// Besides those with Arm processors. Each of their vCPUs is a whole core.
const ONE_THREAD_FAMILIES: [&str; 3] = ["h3", "h4d", "t2d"];

pub struct Vm<'a> {
    pub properties: &'a InstanceProperties,
    pub env: &'a KubeEnv,
    pub choice: &'a Choice,
    pub hardware: &'a Hardware,
    pub zone: &'a Zone,
}

impl Vm<'_> {
    pub fn node(&self) -> Template {
        // kOps writes arch=amd64 whatever the machine.
        let mut env = self.env.clone();
        env.arch = self.hardware.arch.unwrap_or(env.arch);
        let (region, zone) = (self.zone.region(), self.zone.as_str());
        let (machine_type, os, arch) = (&self.choice.machine_type, env.os.as_str(), env.arch.as_str());
        let mut node = Template::new(Machine { machine_type, region: region.as_str(), zone, os, arch });
        node.set_label(DISK_ZONE_LABEL, zone);
        if let Some((cpus, memory_mib)) = self.hardware.size {
            node.set_resource(resource::CPU, Quantity::from_units(self.visible_cpus(cpus).into()));
            node.set_resource(resource::MEMORY, Quantity::from_units(overhead::usable_memory(memory_mib, &env)));
        }
        let is_gpu: fn(&str) -> bool = |model| model.starts_with("nvidia-");
        for (name, is_one) in [(resource::NVIDIA_GPU, is_gpu), (TPU, is_tpu)] {
            let mut accelerators = self.accelerators();
            accelerators.retain(|model, _| is_one(model));
            if !accelerators.is_empty() {
                node.set_resource(name, Quantity::from_units(total(&accelerators)));
            }
        }
        self.add_storage(&mut node, &env);
        env.apply(&mut node);
        Template { spot: self.is_spot(), ..node }
    }

    pub fn product(&self) -> Product {
        let (cpus, memory_mib) = self.hardware.size.unwrap_or_default();
        Product {
            machine_type: self.choice.machine_type.clone(),
            region: self.zone.region().to_string(),
            windows: self.env.os == Os::Windows,
            spot: self.is_spot(),
            cpus: Quantity::from_units(cpus.into()),
            memory: Quantity::from_mib(memory_mib.into()),
            gpus: self.accelerators(),
            attached_gpus: total(&self.accelerators()).saturating_sub(total(&self.hardware.accelerators)) as u32,
            local_ssd_gib: self.disks().ssds.map_or(0, LocalSsds::gib),
        }
    }

    /// A name for the stock that it comes from, unless that is the group's own. GPUs, local SSDs, CPU platforms and
    /// provisioning models such as flex-start sell out apart from the plain machine, so they are part of the name.
    pub fn stock(&self) -> Option<String> {
        let accelerators = self.accelerators().into_iter().map(|(model, count)| format!("{count} {model}"));
        let ssds = self.disks().ssds.map(|ssds| format!("{} local-ssd", ssds.count));
        let platform = self.choice.min_cpu_platform.as_ref().or(self.properties.min_cpu_platform.as_ref()).cloned();
        let model = (self.provisioning_model())
            .filter(|model| !matches!(model, ProvisioningModel::Standard | ProvisioningModel::Spot))
            .map(ProvisioningModel::to_string);
        let extras = accelerators.chain(ssds).chain(platform).chain(model);
        (!self.has_own_stock()).then(|| extras.fold(self.choice.machine_type.clone(), |name, it| name + " + " + &it))
    }

    /// A template can turn cores, or their second threads, off. They are billed all the same.
    fn visible_cpus(&self, cpus: u32) -> u32 {
        let Some(features) = &self.properties.advanced_machine_features else { return cpus };
        let family = self.choice.machine_type.split('-').next().unwrap_or_default();
        let has_one_thread = self.hardware.arch == Some(Arch::Arm64) || ONE_THREAD_FAMILIES.contains(&family);
        let usual_threads = if has_one_thread { 1 } else { 2 };
        let cores = positive(features.visible_core_count).unwrap_or(cpus.div_ceil(usual_threads));
        cores.saturating_mul(positive(features.threads_per_core).unwrap_or(usual_threads).min(usual_threads)).min(cpus)
    }

    /// A template may list those that come with the machine type, and need not.
    fn accelerators(&self) -> Accelerators {
        let attached = self.properties.guest_accelerators.iter();
        let attached = machine_types::count(attached.map(|it| (it.accelerator_type.as_deref(), it.accelerator_count)));
        std::cmp::max_by_key(self.hardware.accelerators.clone(), attached, total)
    }

    /// A type that comes with local SSDs takes no others.
    fn disks(&self) -> Disks {
        let bundled = Disks { boot_gib: None, ssds: self.hardware.ssds };
        bundled.or(self.choice.disks).or(Disks::of(&self.properties.disks))
    }

    fn add_storage(&self, node: &mut Template, env: &KubeEnv) {
        let (Disks { boot_gib, ssds }, wanted) = (self.disks(), env.storage_ssds);
        // A type that is not known may bring its own.
        let presumed = LocalSsds { count: wanted, gib_each: LocalSsds::USUAL_GIB };
        let ssds = ssds.or(self.hardware.size.is_none().then_some(presumed));
        let present = ssds.map_or(0, |ssds| ssds.count);
        if present < wanted {
            node.warnings.push(format!(
                "kube-env: ephemeral_storage_local_ssd_count is {wanted}, but {} has {present} local SSDs here",
                self.choice.machine_type
            ));
        }
        let storage = match ssds.map(|ssds| LocalSsds { count: wanted.min(present), ..ssds }) {
            Some(used) if used.count > 0 => Some(overhead::usable_local_ssds(used, env)),
            _ => boot_gib.filter(|_| !env.blocks_boot_disk).map(|size| overhead::usable_boot_disk(size, env)),
        };
        if let Some(bytes) = storage {
            node.set_resource(resource::EPHEMERAL_STORAGE, Quantity::from_units(bytes));
        }
    }

    fn provisioning_model(&self) -> Option<&ProvisioningModel> {
        self.properties.scheduling.as_ref()?.provisioning_model.as_ref()
    }

    fn is_spot(&self) -> bool {
        self.provisioning_model() == Some(&ProvisioningModel::Spot)
            || self.properties.scheduling.as_ref().is_some_and(|scheduling| scheduling.preemptible == Some(true))
    }

    /// A named reservation, a placement policy or a sole-tenant node.
    fn has_own_stock(&self) -> bool {
        let InstanceProperties { reservation_affinity, scheduling, resource_policies, .. } = self.properties;
        let is_reserved = reservation_affinity.as_ref().is_some_and(|affinity| {
            !affinity.values.is_empty()
                || affinity.consume_reservation_type == Some(ConsumeReservationType::SpecificReservation)
        });
        let is_sole_tenant = scheduling.as_ref().is_some_and(|scheduling| !scheduling.node_affinities.is_empty());
        let is_bound = self.provisioning_model() == Some(&ProvisioningModel::ReservationBound);
        is_reserved || is_bound || is_sole_tenant || !resource_policies.is_empty()
    }
}

fn total(accelerators: &Accelerators) -> u64 {
    accelerators.values().copied().map(u64::from).sum()
}
