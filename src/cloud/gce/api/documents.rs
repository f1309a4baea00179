//! What each reply must be, and which of its fields the SDK's models get to see.

use google_cloud_compute_v1::model::{
    InstanceGroupManager, InstanceTemplate, MachineType, ManagedInstance, Operation, Region,
};
use serde::de::DeserializeOwned;

use crate::cloud::{
    CloudError,
    http::{
        fields::{Fields, fields},
        json::Object,
        reply::{self, Page},
    },
};

pub trait Document: DeserializeOwned {
    /// What follows `compute#` in its `kind`.
    const KIND: &str;
    /// Fields that it always has, and that tell it from the JSON of a proxy or another service.
    const REQUIRED: &[&str];
    const USED: Fields;

    fn read(object: &Object) -> Result<Self, CloudError> {
        let has = |wanted: &&str| object.keys().any(|key| key == *wanted);
        if !is_of_kind(object, Self::KIND) || !Self::REQUIRED.iter().all(has) {
            return Err(reply::unexpected(&format!(
                "a compute#{} with its {}",
                Self::KIND,
                Self::REQUIRED.join(" and ")
            )));
        }
        object.model(Self::USED)
    }
}

impl Document for InstanceGroupManager {
    const KIND: &str = "instanceGroupManager";
    const REQUIRED: &[&str] = &["name"];
    const USED: Fields = fields!(
        name, selfLink, baseInstanceName, targetSize, targetSuspendedSize, instanceTemplate, listManagedInstancesResults,
        status {
            isStable, autoscaler,
            versionTarget { isReached },
            bulkInstanceOperation { inProgress, lastProgressCheck { error { errors { code, message } } } },
        },
        targetSizePolicy { mode },
        updatePolicy { type, instanceRedistributionType, maxSurge { fixed, calculated } },
        standbyPolicy { mode },
        versions { instanceTemplate, targetSize { fixed, percent } },
        distributionPolicy { zones { zone } },
        allInstancesConfig { properties { metadata } },
        instanceFlexibilityPolicy { instanceSelections },
        resourcePolicies { workloadPolicy },
    );
}

impl Document for ManagedInstance {
    const KIND: &str = "managedInstance";
    const REQUIRED: &[&str] = &[];
    const USED: Fields = fields!(
        instance, currentAction, instanceStatus, targetStatus,
        lastAttempt { errors { errors { code, message } } },
    );
}

impl Document for InstanceTemplate {
    const KIND: &str = "instanceTemplate";
    const REQUIRED: &[&str] = &["properties"];
    const USED: Fields = fields!(properties {
        machineType, minCpuPlatform, resourcePolicies,
        advancedMachineFeatures { threadsPerCore, visibleCoreCount },
        metadata { items { key, value } },
        guestAccelerators { acceleratorType, acceleratorCount },
        disks { boot, type, diskSizeGb, initializeParams { diskSizeGb } },
        scheduling { preemptible, provisioningModel, nodeAffinities { key } },
        reservationAffinity { consumeReservationType, values },
    });
}

impl Document for MachineType {
    const KIND: &str = "machineType";
    const REQUIRED: &[&str] = &["guestCpus", "memoryMb"];
    const USED: Fields = fields!(
        guestCpus,
        memoryMb,
        architecture,
        accelerators { guestAcceleratorType, guestAcceleratorCount },
        bundledLocalSsds { partitionCount },
    );
}

impl Document for Operation {
    const KIND: &str = "operation";
    const REQUIRED: &[&str] = &["name", "status"];
    const USED: Fields =
        fields!(name, status, httpErrorStatusCode, httpErrorMessage, error { errors { code, message } });
}

impl Document for Region {
    const KIND: &str = "region";
    const REQUIRED: &[&str] = &["zones"];
    const USED: Fields = fields!(zones);
}

/// A kind of list: what its own `kind` ends in, and the field that holds its items.
#[derive(Clone, Copy)]
pub struct List(&'static str, &'static str);

pub const GROUPS: List = List("instanceGroupManagerList", "items");
pub const INSTANCES: List = List("listManagedInstancesResponse", "managedInstances");

/// All that a page may hold besides its items.
const ENVELOPE: [&str; 6] = ["kind", "id", "selfLink", "etag", "warning", "nextPageToken"];

/// What `keep` makes of a page's items. Google leaves out an empty list, so a page that has none must show in some
/// other way that it is no other document.
pub fn page<T>(body: &[u8], List(kind, key): List, keep: impl Fn(&Object) -> Option<T>) -> Result<Page<T>, CloudError> {
    let page = Object::parse(body)?;
    let items = page.items(key)?;
    let has_only_envelope = || page.keys().all(|name| name == key || ENVELOPE.contains(&name));
    if !is_of_kind(&page, kind) || !(items.is_some() || page.text("kind").is_some() || has_only_envelope()) {
        return Err(reply::unexpected("the list that was asked for"));
    }
    Ok(Page {
        items: items.into_iter().flatten().filter_map(|item| keep(&item)).collect(),
        next: page.get("nextPageToken")?,
    })
}

/// Not every document states its kind, and regional ones put a word before it.
fn is_of_kind(object: &Object, kind: &str) -> bool {
    object.text("kind").is_none_or(|stated| stated.to_ascii_lowercase().ends_with(&kind.to_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_with_no_items_is_empty_only_if_it_is_nothing_else() {
        let count = |body: &str| page(body.as_bytes(), GROUPS, |_| Some(())).ok().map(|page| page.items.len());
        for body in ["{}", r#"{"id": "a"}"#, r#"{"kind": "compute#regionInstanceGroupManagerList", "novel": 1}"#] {
            assert_eq!(count(body), Some(0), "{body}");
        }
        for body in
            ["", "[]", "null", r#"{"error": {}}"#, r#"{"items": 1}"#, r#"{"kind": "compute#diskList", "items": []}"#]
        {
            assert_eq!(count(body), None, "{body}");
        }
    }
}
