//! What a machine type has, and which of a group's zones sell it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::join_all;
use google_cloud_compute_v1::model::{MachineType, machine_type::Architecture};

use super::{disks::LocalSsds, type_name::TypeName};
use crate::{
    cloud::{
        Cache, CloudError, ErrorKind, Meter,
        gce::api::{
            client::Client,
            link::{self, Project, Zone},
        },
        http::reply,
        numbers::positive,
    },
    node::kube_env::Arch,
};

/// How many of each model.
pub type Accelerators = BTreeMap<String, u32>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Hardware {
    /// The CPUs, and the memory in MiB.
    pub size: Option<(u32, u32)>,
    pub arch: Option<Arch>,
    /// Those that come with the type, as opposed to those that a template attaches. So are the SSDs.
    pub accelerators: Accelerators,
    pub ssds: Option<LocalSsds>,
}

pub struct Found {
    /// Only what the name tells, if no zone described the type.
    pub hardware: Hardware,
    /// Those that may have the type: all but those that say they do not, unless all say so.
    pub zones: BTreeSet<Zone>,
    /// Why something is not known that the API would have told.
    pub failure: Option<CloudError>,
}

/// A type never changes, so each is fetched once for a zone. That a zone lacks one is not remembered.
pub struct MachineTypes(Cache<(Zone, String), Hardware>);

impl MachineTypes {
    pub fn new(meter: &Meter) -> Self {
        Self(Cache::new("machine_types", meter))
    }

    pub async fn find(&self, client: &Client, project: &Project, zones: &BTreeSet<Zone>, name: &str) -> Found {
        let answers = join_all(zones.iter().map(|zone| self.get(client, project, zone, name))).await;
        let is_absent =
            |answer: &Result<_, CloudError>| answer.as_ref().is_err_and(|it| it.kind == ErrorKind::NotFound);
        let mut selling: Vec<_> = zones.iter().zip(&answers).collect();
        if !answers.iter().all(is_absent) {
            selling.retain(|(_, answer)| !is_absent(answer));
        }
        let errors = selling.iter().filter_map(|(_, answer)| answer.as_ref().err());
        // Nearly all that there is to know of a custom type is in its name.
        let is_custom = TypeName(name).custom_size().is_some();
        Found {
            hardware: answers.iter().flatten().next().cloned().unwrap_or_else(|| Hardware::named(TypeName(name))),
            failure: errors
                .max_by_key(|error| error.is_transient())
                .filter(|error| error.is_transient() || !is_custom)
                .cloned(),
            zones: selling.into_iter().map(|(zone, _)| zone.clone()).collect(),
        }
    }

    async fn get(&self, client: &Client, project: &Project, zone: &Zone, name: &str) -> Result<Hardware, CloudError> {
        if !link::is_name(name) {
            return Err(CloudError::refused("InvalidMachineType", "it is not the name of a machine type"));
        }
        let fetch = async { Hardware::described(TypeName(name), &client.machine_type(project, zone, name).await?) };
        Ok(Hardware::clone(&*self.0.get((zone.clone(), name.to_owned()), Duration::MAX, fetch).await?))
    }
}

impl Hardware {
    fn named(name: TypeName) -> Self {
        Self {
            size: name.custom_size(),
            arch: name.is_arm().then_some(Arch::Arm64),
            accelerators: name.accelerators().into_iter().map(|(model, count)| (model.to_owned(), count)).collect(),
            ssds: None,
        }
    }

    fn described(name: TypeName, described: &MachineType) -> Result<Self, CloudError> {
        let named = Self::named(name);
        let size = positive(described.guest_cpus).zip(positive(described.memory_mb));
        let built_in = described.accelerators.iter();
        let built_in = count(built_in.map(|it| (it.guest_accelerator_type.as_deref(), it.guest_accelerator_count)));
        let ssds = described.bundled_local_ssds.as_ref().and_then(|ssds| positive(ssds.partition_count));
        Ok(Self {
            size: Some(size.ok_or_else(|| reply::malformed("it has no guestCpus or memoryMb"))?),
            arch: match described.architecture {
                Some(Architecture::Arm64) => Some(Arch::Arm64),
                Some(Architecture::X8664) => Some(Arch::Amd64),
                _ => named.arch,
            },
            accelerators: if built_in.is_empty() { named.accelerators } else { built_in },
            ssds: ssds.map(|count| LocalSsds { count, gib_each: name.large_ssd_gib().unwrap_or(LocalSsds::USUAL_GIB) }),
        })
    }
}

/// Adds up the entries of a list of accelerators, each a model's name or link and a number.
pub fn count<'a>(entries: impl Iterator<Item = (Option<&'a str>, Option<i32>)>) -> Accelerators {
    let mut counts = Accelerators::new();
    for (model, number) in entries.filter_map(|(model, number)| model.zip(positive(number))) {
        let count = counts.entry(link::last_segment(model).to_owned()).or_default();
        *count = count.saturating_add(number);
    }
    counts
}
