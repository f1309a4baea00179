//! The look-ups that one template is built from. One that fails is noted in the template, and the others go on.

use std::sync::Arc;

use super::{
    catalog::Catalog,
    image::{Family, Image},
    launch::{Choice, Settings},
    machine_types::MachineType,
    nodegroup::Nodegroup,
    tags::NodegroupRef,
};
use crate::{
    cloud::{
        CloudError,
        aws::api::{client::Client, errors},
    },
    node::Gap,
};

/// Tried in order when the image cannot be asked for its root device.
const USUAL_ROOT_DEVICES: [&str; 2] = ["/dev/xvda", "/dev/sda1"];
const BOTTLEROCKET_DATA_DEVICE: &str = "/dev/xvdb";

pub struct LookUps<'a> {
    client: &'a Client,
    catalog: &'a Catalog,
    pub nodegroup: Arc<Nodegroup>,
    pub gaps: Vec<Gap>,
    /// Why the first machine type that is not known is not.
    pub type_error: Option<CloudError>,
}

/// What was learnt of one [`Choice`].
#[derive(Default)]
pub struct Launch {
    pub settings: Arc<Settings>,
    /// Whether the settings are the source's, and not empty ones in their place.
    pub has_settings: bool,
    pub family: Option<Family>,
    pub labels_nvidia_gpus: bool,
    pub disk_gib: Option<u32>,
    pub type_names: Vec<String>,
    /// Those that EC2 describes, in the order of the overrides. Matches for requirements come smallest first.
    pub machines: Vec<MachineType>,
}

impl<'a> LookUps<'a> {
    pub async fn begin(client: &'a Client, catalog: &'a Catalog, managed: Option<&NodegroupRef>) -> Self {
        let mut look_ups = Self { client, catalog, nodegroup: Arc::default(), gaps: Vec::new(), type_error: None };
        if let Some(name) = managed {
            match catalog.nodegroup(client, name).await {
                Ok(nodegroup) => look_ups.nodegroup = nodegroup,
                Err(error) => look_ups.do_without("its EKS node group's labels and taints", &error, true),
            }
        }
        look_ups
    }

    pub async fn launch(&mut self, choice: &Choice) -> Launch {
        let found = match &choice.source {
            Some(source) => self.catalog.settings(self.client, source).await,
            None => Err(errors::not_found("the group has no launch template or configuration")),
        };
        if let Err(error) = &found {
            self.do_without("what its launch template or configuration says", error, true);
        }
        let settings = found.clone().unwrap_or_default();

        let image_id = choice.image_id.as_ref().or(settings.image_id.as_ref());
        let image = match image_id {
            Some(id) => self.catalog.image(self.client, id).await,
            None => found.clone().and(Err(errors::not_found("instance requirements need an image to go by"))),
        };
        let of_image = image.as_ref().map_or_else(|_| Family::of_name(image_id?), |image| image.family);
        let family = self.nodegroup.family.or(of_image).or(settings.user_data.bootstrap.map(Family::from));
        if let (Some(_), Err(error)) = (image_id, &image) {
            self.do_without("what its image says", error, family.is_none());
        }

        let mut launch = Launch { has_settings: found.is_ok(), family, ..Launch::default() };
        launch.labels_nvidia_gpus = image.as_ref().is_ok_and(|image| image.labels_nvidia_gpus);
        launch.disk_gib = self.disk_gib(&settings, image.as_deref().ok(), family);
        if let Err(error) = self.find_types(&mut launch, choice, found, image).await {
            self.do_without("an instance type", &error, true);
            self.type_error.get_or_insert(error);
        }
        Launch { settings, ..launch }
    }

    async fn find_types(
        &self,
        launch: &mut Launch,
        choice: &Choice,
        settings: Result<Arc<Settings>, CloudError>,
        image: Result<Arc<Image>, CloudError>,
    ) -> Result<(), CloudError> {
        let (names, sets) = match (&choice.instance_types[..], &choice.requirements[..]) {
            ([], []) => settings
                .map(|it| (Vec::from_iter(it.instance_type.clone()), Vec::from_iter(it.requirements.clone())))?,
            (names, sets) => (names.to_vec(), sets.to_vec()),
        };
        launch.type_names = names;
        let is_matched = launch.type_names.is_empty();
        if is_matched {
            if sets.is_empty() {
                return Err(errors::not_found("the group has neither an instance type nor instance requirements"));
            }
            let image = image?;
            let architecture = image.architecture.as_ref();
            let architecture = architecture.ok_or_else(|| errors::not_found("the image has no architecture"))?;
            for set in &sets {
                let matches = self.client.types_meeting(set, architecture.clone(), image.virtualization.clone());
                launch.type_names.extend(matches.await?);
            }
            if launch.type_names.is_empty() {
                return Err(errors::not_found("no instance type meets the group's instance requirements"));
            }
        }
        let error;
        (launch.machines, error) = self.catalog.machine_types(self.client, &launch.type_names).await;
        if is_matched {
            launch.machines.sort_by(|a, b| a.size().cmp(&b.size()));
        }
        error.map_or(Ok(()), Err)
    }

    /// The size of the volume that holds the kubelet's files.
    fn disk_gib(&self, settings: &Settings, image: Option<&Image>, family: Option<Family>) -> Option<u32> {
        let devices = match image.and_then(|image| image.root_device.as_deref()) {
            _ if family == Some(Family::EksBottlerocket) => &[BOTTLEROCKET_DATA_DEVICE][..],
            Some(root) => &[root],
            None => &USUAL_ROOT_DEVICES,
        };
        let configured = devices.iter().find_map(|device| settings.disks.get(*device));
        let of_image = || devices.iter().find_map(|device| image?.disks.get(*device));
        u32::try_from(*configured.or(self.nodegroup.disk_gib.as_ref()).or_else(of_image)?).ok()
    }

    pub async fn zone_id(&mut self, zone: &str) -> Option<String> {
        let id = self.catalog.zone_id(self.client, zone).await;
        id.inspect_err(|error| self.do_without("its zone's id", error, false)).ok().flatten()
    }

    /// A failure is told once, by the first thing that it cost.
    fn do_without(&mut self, what: &str, error: &CloudError, may_repel_pods: bool) {
        let reason = error.to_string();
        match self.gaps.iter_mut().find(|gap| gap.cause.ends_with(&reason)) {
            Some(told) => told.may_repel_pods |= may_repel_pods,
            None => {
                let cause = format!("its template is built without {what}: {reason}");
                self.gaps.push(Gap { cause, is_transient: errors::is_transient(error), may_repel_pods });
            }
        }
    }
}
