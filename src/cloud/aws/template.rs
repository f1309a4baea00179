//! The node that a group would launch. Later sources win: the machine and its image, the group's tags, then EKS.

use std::sync::Arc;

use aws_sdk_autoscaling::types::AutoScalingGroup;

use super::{
    Account, errors,
    image::{Family, Image},
    kubelet::Kubelet,
    launch::{Market, Plan, Settings},
    machine_types::MachineType,
    nodegroup::{self, Nodegroup},
    tags::Tags,
};
use crate::{
    cloud::{CloudError, ErrorKind},
    node::{Machine, Offering, Quantity, Template, resource},
};

const EBS_ZONE_LABEL: &str = "topology.ebs.csi.aws.com/zone";
const ZONE_ID_LABEL: &str = "topology.k8s.aws/zone-id";

/// Tried in order when the image cannot be asked for its root device.
const USUAL_ROOT_DEVICES: [&str; 2] = ["/dev/xvda", "/dev/sda1"];
const BOTTLEROCKET_DATA_DEVICE: &str = "/dev/xvdb";

/// The part of a group's description that its template is built from.
#[derive(Debug)]
pub struct Blueprint {
    tags: Tags,
    plan: Plan,
    zones: Vec<String>,
    /// Known only for a group with one zone, since nothing says that names and ids are listed in the same order.
    zone_id: Option<String>,
}

impl Blueprint {
    pub fn of(group: &AutoScalingGroup, tags: Tags) -> Self {
        let zone_id = match (group.availability_zones(), group.availability_zone_ids()) {
            ([_], [id]) => Some(id.clone()),
            _ => None,
        };
        Self { tags, plan: Plan::of(group), zones: group.availability_zones().to_vec(), zone_id }
    }

    pub async fn build(&self, account: &Account) -> Result<Template, CloudError> {
        let mut draft = Draft::new(self, account);
        draft.read_nodegroup().await?;
        let machine = match draft.read_machine().await {
            Ok(machine) => Some(machine),
            Err(error) if draft.declares(resource::CPU) && draft.declares(resource::MEMORY) => {
                draft.do_without("its instance type, so its resources come from tags alone", error)?;
                None
            }
            Err(error) => return Err(with_advice(&error)),
        };
        draft.finish(machine).await
    }
}

fn with_advice(error: &CloudError) -> CloudError {
    if matches!(error.kind, ErrorKind::Throttled { .. }) {
        return error.clone();
    }
    let advice = "or tag the group with k8s.io/cluster-autoscaler/node-template/resources/cpu and memory";
    CloudError::new(error.kind, error.code(), &format!("{} (mend that, {advice})", error.message()))
}

/// What has been learnt so far on the way to one template.
struct Draft<'a> {
    blueprint: &'a Blueprint,
    account: &'a Account,
    nodegroup: Arc<Nodegroup>,
    settings: Arc<Settings>,
    image: Option<Arc<Image>>,
    /// Every type that the group can launch.
    type_names: Vec<String>,
    warnings: Vec<String>,
}

impl<'a> Draft<'a> {
    fn new(blueprint: &'a Blueprint, account: &'a Account) -> Self {
        let (nodegroup, settings, image, warnings) = Default::default();
        let type_names = blueprint.plan.instance_types.clone();
        Self { blueprint, account, nodegroup, settings, image, type_names, warnings }
    }

    /// Carries on with a warning, unless trying again soon is likely to give a better template.
    fn do_without(&mut self, what: &str, error: CloudError) -> Result<(), CloudError> {
        if matches!(error.kind, ErrorKind::Throttled { .. }) {
            return Err(error);
        }
        self.warnings.push(format!("its template is built without {what}: {error}"));
        Ok(())
    }

    async fn read_nodegroup(&mut self) -> Result<(), CloudError> {
        let Some(name) = &self.blueprint.tags.nodegroup else { return Ok(()) };
        match self.account.catalog.nodegroup(&self.account.client, name).await {
            Ok(nodegroup) => self.nodegroup = nodegroup,
            Err(error) => self.do_without("its EKS node group's labels and taints", error)?,
        }
        Ok(())
    }

    async fn read_machine(&mut self) -> Result<MachineType, CloudError> {
        let Account { client, catalog, .. } = self.account;
        let source = self.blueprint.plan.source.as_ref();
        let source = source.ok_or_else(|| errors::not_found("the group has no launch template or configuration"))?;
        self.settings = catalog.settings(client, source).await?;
        if let Some(id) = self.settings.image_id.clone() {
            match catalog.image(client, &id).await {
                Ok(image) => self.image = Some(image),
                Err(error) => self.do_without("its image's operating system and disk", error)?,
            }
        }
        if self.type_names.is_empty() && self.blueprint.plan.requirements.is_empty() {
            self.type_names.extend(self.settings.instance_type.clone());
        }
        let mut machine = match self.type_names.first().cloned() {
            Some(name) => self.named_type(name).await?,
            None => self.smallest_matching_type().await?,
        };
        machine.vcpus = self.settings.vcpus.unwrap_or(machine.vcpus);
        Ok(machine)
    }

    async fn named_type(&mut self, name: String) -> Result<MachineType, CloudError> {
        let Account { client, catalog, .. } = self.account;
        let missing = errors::not_found(&format!("EC2 does not describe instance type {name}"));
        let first = catalog.machine_types(client, &[name]).await?.pop().ok_or(missing)?;
        // Asked apart, since the others serve only for a warning and one unknown name fails the whole call.
        let mut unlike = catalog.machine_types(client, &self.type_names).await.unwrap_or_default();
        unlike.retain(|other| (other.vcpus, other.memory_mib) != (first.vcpus, first.memory_mib));
        if let Some(other) = unlike.first() {
            self.warnings.push(format!(
                "its template is that of {}, but it may launch {}, which differs in CPU or memory; keep to one size",
                first.name, other.name
            ));
        }
        Ok(first)
    }

    /// The smallest, so that a pod that fits the template fits whatever AWS picks.
    async fn smallest_matching_type(&mut self) -> Result<MachineType, CloudError> {
        let Account { client, catalog, .. } = self.account;
        let sets = match &self.blueprint.plan.requirements[..] {
            [] => self.settings.requirements.as_slice(),
            overrides => overrides,
        };
        if sets.is_empty() {
            return Err(errors::not_found("the group has neither an instance type nor instance requirements"));
        }
        let platform = self.image.as_ref().and_then(|image| Some((image.architecture.clone()?, &image.virtualization)));
        let (architecture, virtualization) = platform.ok_or_else(|| {
            errors::not_found("instance requirements need the group's image, to be read with ec2:DescribeImages")
        })?;
        let mut names = Vec::new();
        for set in sets {
            names.extend(client.types_meeting(set, architecture.clone(), virtualization.clone()).await?);
        }
        let smallest = catalog.machine_types(client, &names).await?.into_iter().min_by(|a, b| a.size().cmp(&b.size()));
        self.type_names = names;
        smallest.ok_or_else(|| errors::not_found("no instance type meets the group's instance requirements"))
    }

    async fn finish(self, machine: Option<MachineType>) -> Result<Template, CloudError> {
        let Account { client, catalog, memory_overhead, .. } = self.account;
        let Blueprint { tags, zones, zone_id, .. } = self.blueprint;
        let (family, zone) = (self.family(), zones.first().map_or("", String::as_str));
        let machine_type = machine.as_ref().map(|machine| &machine.name).or(self.type_names.first());
        let mut template = Template::new(Machine {
            machine_type: machine_type.map_or("", String::as_str),
            region: &client.region().await?,
            zone,
            os: if family == Some(Family::Windows) { "windows" } else { "linux" },
            arch: machine.as_ref().map_or("amd64", |machine| machine.arch),
        });
        if !zone.is_empty() {
            template.set_label(EBS_ZONE_LABEL, zone);
        }
        let zone_id = match zone_id {
            // With no machine, EC2 is out of reach and not worth another wait.
            None if machine.is_some() => catalog.zone_id(client, zone).await.unwrap_or_else(|error| {
                template.warnings.push(format!("its template is built without its zone's id: {error}"));
                None
            }),
            known => known.clone(),
        };
        if let Some(zone_id) = zone_id {
            template.set_label(ZONE_ID_LABEL, &zone_id);
        }

        let kubelet = Kubelet {
            family,
            is_managed: self.nodegroup.family.is_some(),
            declared_pods: self.declared(resource::PODS),
            memory_overhead: *memory_overhead,
        };
        if let Some(machine) = &machine {
            kubelet.report_machine(&mut template, machine);
            template.offering = self.offering();
        }
        if let Some(gib) = self.disk_gib() {
            kubelet.report_disk(&mut template, gib);
        }
        template.spot = matches!(self.market(), Market::Spot | Market::SpotAboveBase);

        template.apply(&tags.patch);
        template.apply(&self.nodegroup.patch);
        if let Some(managed) = &tags.nodegroup {
            template.set_label(nodegroup::NAME_LABEL, &managed.name);
        }
        template.warnings.extend([&self.warnings[..], &self.nodegroup.warnings].concat());
        Ok(template)
    }

    fn declared(&self, resource: &str) -> Option<Quantity> {
        self.nodegroup.patch.resources.get(resource).or(self.blueprint.tags.patch.resources.get(resource)).copied()
    }

    fn declares(&self, resource: &str) -> bool {
        self.declared(resource).is_some()
    }

    fn family(&self) -> Option<Family> {
        let of_image = || match &self.image {
            Some(image) => image.family,
            None => Family::of_name(self.settings.image_id.as_ref()?),
        };
        self.nodegroup.family.or_else(of_image)
    }

    /// The size of the volume that holds the kubelet's files.
    fn disk_gib(&self) -> Option<u32> {
        let devices = match self.image.as_ref().and_then(|image| image.root_device.as_deref()) {
            _ if self.family() == Some(Family::EksBottlerocket) => &[BOTTLEROCKET_DATA_DEVICE][..],
            Some(root) => &[root],
            None => &USUAL_ROOT_DEVICES,
        };
        let configured = devices.iter().find_map(|device| self.settings.disks.get(*device));
        let of_image = || devices.iter().find_map(|device| self.image.as_ref()?.disks.get(*device));
        u32::try_from(*configured.or(self.nodegroup.disk_gib.as_ref()).or_else(of_image)?).ok()
    }

    fn market(&self) -> Market {
        let spot = self.settings.spot || self.nodegroup.spot;
        self.blueprint.plan.market.unwrap_or(if spot { Market::Spot } else { Market::OnDemand })
    }

    fn offering(&self) -> Option<Offering> {
        let Blueprint { plan, zones, .. } = self.blueprint;
        let spot = match self.market() {
            _ if plan.has_own_stock || plan.has_other_sources || self.settings.has_own_stock => return None,
            Market::SpotAboveBase | Market::Blended => return None,
            market => market == Market::Spot,
        };
        let (machine_types, zones) = (self.type_names.iter().cloned().collect(), zones.iter().cloned().collect());
        Some(Offering { machine_types, zones, spot })
    }
}
