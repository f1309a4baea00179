//! A group's managed instances, in the fleet's terms.

use google_cloud_compute_v1::model::{
    ManagedInstance,
    managed_instance::{CurrentAction, InstanceStatus, TargetStatus},
};

use super::api::{
    documents::Document,
    errors,
    link::{self, InstanceLink, Location},
};
use crate::cloud::{Failure, FailureKind, Instance, InstanceId, InstanceState, http::json::Object, machines::Entry};

pub struct Listed {
    pub entry: Entry,
    /// It waits for capacity, and has a name but no URL.
    is_queued: bool,
}

impl Listed {
    /// `None` for a stopped VM, which the size does not count. `shortage` is what the group as a whole waits for.
    pub fn read(listed: &Object, location: &Location, shortage: Option<&Failure>) -> Option<Self> {
        let (name, url) = (listed.text("name"), listed.text("instance").filter(|url| !url.is_empty()));
        let id = url.as_deref().and_then(InstanceLink::parse).map(|link| link.provider_id());
        let unreadable = || Entry::Unreadable(name.clone().or(url.clone()));
        let Ok(managed) = ManagedInstance::read(listed) else {
            return Some(Self { entry: id.map_or_else(unreadable, Entry::IdOnly), is_queued: false });
        };
        if managed.target_status == Some(TargetStatus::Stopped) {
            return None;
        }
        let state = state_of(&managed, shortage);
        let is_queued = url.is_none() && state != InstanceState::Running;
        let id_by_name =
            || name.as_deref().filter(|name| is_queued && link::is_name(name)).map(|name| location.id_of(name));
        let entry = id.or_else(id_by_name).map_or_else(unreadable, |id| Entry::Read(Instance::new(id, state)));
        Some(Self { entry, is_queued })
    }

    pub fn id_if_queued(&self) -> Option<InstanceId> {
        match &self.entry {
            Entry::Read(instance) if self.is_queued => Some(instance.id.clone()),
            _ => None,
        }
    }
}

fn state_of(managed: &ManagedInstance, shortage: Option<&Failure>) -> InstanceState {
    match managed.current_action {
        Some(CurrentAction::Creating | CurrentAction::CreatingWithoutRetries | CurrentAction::Recreating) => {
            launch_failure(managed, shortage).map_or(InstanceState::Creating, InstanceState::Failed)
        }
        Some(CurrentAction::Deleting | CurrentAction::Abandoning) => InstanceState::Deleting,
        _ => match &managed.instance_status {
            Some(InstanceStatus::Terminated | InstanceStatus::Stopped | InstanceStatus::Suspended) => {
                let cause = Failure::new(FailureKind::Other, "NotRunning", "the VM is stopped or suspended");
                InstanceState::Down(cause)
            }
            _ => InstanceState::Running,
        },
    }
}

/// An attempt's errors stay on a VM after a later attempt has got further, so its status says which still hold.
fn launch_failure(managed: &ManagedInstance, shortage: Option<&Failure>) -> Option<Failure> {
    let errors = managed.last_attempt.iter().flat_map(|attempt| &attempt.errors).flat_map(|all| &all.errors);
    let entries: Vec<_> =
        errors.map(|error| errors::Entry::new(error.code.as_deref(), error.message.as_deref())).collect();
    let own = |is_starting| errors::of_launch(&entries, is_starting);
    match managed.instance_status {
        None | Some(InstanceStatus::Pending) => own(true).or_else(|| shortage.cloned()),
        Some(InstanceStatus::Provisioning) => own(true),
        // By now its resources are allocated.
        Some(InstanceStatus::Staging) => own(true).filter(|failure| failure.kind() != FailureKind::Stockout),
        Some(InstanceStatus::Running) => None,
        Some(_) => own(false),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{link::GroupLink, *};

    fn entry_of(place: &str, instance: &Value) -> Option<Entry> {
        let group: GroupLink = format!("projects/p/{place}/instanceGroups/g").parse().unwrap();
        let text = instance.to_string();
        Listed::read(&Object::parse(text.as_bytes()).unwrap(), &group.location, None).map(|listed| listed.entry)
    }

    fn state_of(mut instance: Value) -> Option<InstanceState> {
        instance["instance"] = json!("https://www.googleapis.com/compute/v1/projects/p/zones/us-east1-b/instances/vm");
        match entry_of("zones/us-east1-b", &instance)? {
            Entry::Read(instance) => Some(instance.state),
            odd => panic!("{odd:?}"),
        }
    }

    #[test]
    fn the_current_action_says_whether_a_vm_is_coming_going_or_staying() {
        let failed = InstanceState::Failed(Failure::new(FailureKind::Limit, "QUOTA_EXCEEDED", "m"));
        let down = Failure::new(FailureKind::Other, "NotRunning", "the VM is stopped or suspended");
        let attempt = json!({"errors": {"errors": [{"code": "QUOTA_EXCEEDED", "message": "m"}]}});
        for (actions, state) in [
            (&["CREATING", "CREATING_WITHOUT_RETRIES", "RECREATING"][..], failed),
            (&["DELETING", "ABANDONING"], InstanceState::Deleting),
            (
                &["NONE", "VERIFYING", "RESTARTING", "STOPPING", "SUSPENDING", "NEW_NEXT_YEAR"],
                InstanceState::Down(down),
            ),
        ] {
            for action in actions {
                let instance = json!({"currentAction": action, "instanceStatus": "TERMINATED", "lastAttempt": attempt});
                assert_eq!(state_of(instance).as_ref(), Some(&state), "{action}");
            }
        }
        assert_eq!(state_of(json!({})), Some(InstanceState::Running));
        assert_eq!(state_of(json!({"targetStatus": "STOPPED"})), None);
    }

    #[test]
    fn an_error_counts_only_until_the_vm_has_got_past_it() {
        for (status, fails) in [
            ("PENDING", [true, true, true]),
            ("PROVISIONING", [true, true, true]),
            ("STAGING", [false, true, true]),
            ("RUNNING", [false, false, false]),
            ("STOPPING", [true, true, false]),
        ] {
            let has_failed = |code| {
                let attempt = json!({"errors": {"errors": [{"code": code}]}});
                let instance = json!({"currentAction": "CREATING", "instanceStatus": status, "lastAttempt": attempt});
                state_of(instance) != Some(InstanceState::Creating)
            };
            assert_eq!(["ZONE_RESOURCE_POOL_EXHAUSTED", "QUOTA_EXCEEDED", "X"].map(has_failed), fails, "{status}");
        }
    }

    #[test]
    fn only_a_vm_that_is_coming_or_going_may_lack_a_url() {
        let read = |id: &str, state| Entry::Read(Instance::new(id.into(), state));
        for (place, name, action, entry) in [
            ("zones/us-east1-b", "vm", "CREATING", read("gce://p/us-east1-b/vm", InstanceState::Creating)),
            ("regions/us-east1", "vm", "DELETING", read("gce://p/us-east1/vm", InstanceState::Deleting)),
            ("regions/us-east1", "vm", "NONE", Entry::Unreadable(Some("vm".into()))),
            ("zones/us-east1-b", "../vm", "CREATING", Entry::Unreadable(Some("../vm".into()))),
        ] {
            assert_eq!(entry_of(place, &json!({"name": name, "currentAction": action})), Some(entry));
        }
    }
}
