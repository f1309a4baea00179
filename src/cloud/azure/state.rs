//! A scale set and its VMs, in the fleet's terms.

use azure_mgmt_compute::models::{InstanceViewStatus, VirtualMachineScaleSetVmProperties};

use super::{
    api::{errors, scale_set::ScaleSet},
    discovery::Selected,
    template::tags,
};
use crate::cloud::{
    Activity, CloudError, Failure, FailureKind, GroupState, Habits, Instance, InstanceState, Lowering, Notes,
    Restrictions, Setup, Size,
    http::{
        fields::{Fields, fields},
        json::Object,
    },
    machines::{self, Entry},
    numbers::fingerprint,
};

/// Of a VM's `properties`. They are alike in Uniform and Flexible sets.
const USED: Fields = fields!(provisioningState, instanceView { statuses { code, message, displayStatus } });

pub fn group_state(
    set: &ScaleSet,
    id: String,
    group: &Selected,
    vms: Option<Vec<Entry>>,
) -> Result<GroupState, CloudError> {
    let staying =
        vms.iter().flatten().filter(|vm| !matches!(vm, Entry::Read(Instance { state: InstanceState::Deleting, .. })));
    // A set that is only a place to attach VMs to has no capacity.
    let size = if set.can_launch { set.size()? } else { u32::try_from(staying.count()).unwrap_or(u32::MAX) };
    let (declared, mut warnings) = tags::declared(&set.blueprint.tags);
    if set.overprovisions {
        warnings.push(format!(
            "overprovisioning is on, so Azure boots spare VMs that may join as nodes and then vanish; turn it off \
             with `az vmss update --ids {id} --set overprovision=false`"
        ));
    }
    let surge = most_spares(set, size, vms.as_deref().unwrap_or_default());
    let unfit = group.bounds.as_ref().err().map(|why| Failure::new(FailureKind::Other, "UnfitScaleSet", why));
    let mut state = GroupState {
        resource: id.to_lowercase(),
        bounds: group.bounds.clone().unwrap_or_default(),
        size: Some(Size {
            machines: size,
            is_conditional: set.etag.is_some(),
            // Given a lower capacity, Azure picks the VMs to remove, and does not prefer those that failed.
            lowering: Lowering::Never,
            activity: Some(Activity { surge, ..Activity::default() }),
            ..Size::default()
        }),
        // A delete names its VMs, so a second one finds nothing more to remove.
        habits: Habits { delete_batch: 100, delete_is_repeatable: true, ..Habits::default() },
        restrictions: Restrictions { unfit, ..Restrictions::default() },
        setup: Setup { options: declared.options, template_key: fingerprint(&set.blueprint) },
        notes: Notes { why_growth: "Azure has no other way", other_scaler: None, warnings },
        ..GroupState::default()
    };
    if let Some(vms) = vms {
        machines::record(&mut state, vms, set.version());
    }
    Ok(state)
}

/// Azure does not say which VMs are the spares of overprovisioning, or how many it makes. They exist only during a
/// scale-out, which ends as soon as enough VMs are finished. So more than a few finished VMs above the capacity are
/// more likely a sign that it is false.
fn most_spares(set: &ScaleSet, capacity: u32, vms: &[Entry]) -> u32 {
    let creating = vms.iter().filter(|vm| matches!(vm, Entry::Read(Instance { state: InstanceState::Creating, .. })));
    let finished = if set.is_at_rest() { 0 } else { capacity.min(2 + capacity / 5) };
    if set.overprovisions { finished + creating.count() as u32 } else { 0 }
}

/// One item of the list of a set's VMs.
pub fn machine(set: &ScaleSet, vm: &Object) -> Entry {
    let given = vm.text("id");
    let Some(id) = given.as_deref().and_then(|id| set.vm(id)).map(|id| id.to_string().into()) else {
        return Entry::Unreadable(vm.text("name").or(given));
    };
    let properties = vm.get::<Object>("properties").and_then(|found| found.map(|it| it.model(USED)).transpose());
    let Ok(properties) = properties else { return Entry::IdOnly(id) };
    let properties: VirtualMachineScaleSetVmProperties = properties.unwrap_or_default();
    let statuses = properties.instance_view.as_ref().map(|view| &view.statuses[..]);
    let usual = state(properties.provisioning_state.as_deref(), statuses);
    let is_deallocated = find(statuses.unwrap_or_default(), "PowerState/deallocat").is_some();
    let is_down = is_deallocated && matches!(usual, InstanceState::Running | InstanceState::Unchanged);
    let state = is_down.then(|| InstanceState::Down(deallocation(set)));
    Entry::Read(Instance::new(id, state.unwrap_or(usual)))
}

/// Azure gives no reason. A spot VM may have been evicted for its price, so no other set is taken to be short.
fn deallocation(set: &ScaleSet) -> Failure {
    match set.blueprint.spot {
        true => Failure::new(FailureKind::Limit, "Deallocated", "the VM is deallocated, as it is when evicted"),
        false => Failure::new(FailureKind::Other, "Deallocated", "the VM is deallocated"),
    }
}

/// `provisioning` describes only the VM's latest operation. A failed network update marks a busy VM `Failed`, and
/// the autoscaler deletes a failed launch undrained, so the power state has the last word.
fn state(provisioning: Option<&str>, view: Option<&[InstanceViewStatus]>) -> InstanceState {
    let statuses = view.unwrap_or_default();
    let word = |prefix| find(statuses, prefix).and_then(|(rest, _)| rest.split('/').next());
    match provisioning.or(word("ProvisioningState/")).map(str::to_ascii_lowercase).as_deref() {
        Some("creating") => InstanceState::Creating,
        Some("deleting") => InstanceState::Deleting,
        Some("updating") | None => InstanceState::Unchanged,
        Some("failed") if view.is_some() => match word("PowerState/").map(str::to_ascii_lowercase).as_deref() {
            Some("running" | "starting") => InstanceState::Running,
            Some("stopping" | "stopped" | "deallocating" | "deallocated") => InstanceState::Failed(cause(statuses)),
            // Azure sometimes leaves the power state out for a VM that is running.
            _ => InstanceState::FailedUnlessItRan(cause(statuses)),
        },
        Some(_) => InstanceState::Running,
    }
}

fn cause(statuses: &[InstanceViewStatus]) -> Failure {
    let Some((rest, status)) = find(statuses, "ProvisioningState/failed") else {
        return errors::failure("ProvisioningFailed", "Azure gave no reason");
    };
    let code = rest.split('/').find(|part| !part.is_empty()).unwrap_or("ProvisioningFailed");
    errors::failure(code, status.message.as_deref().or(status.display_status.as_deref()).unwrap_or_default())
}

/// The first status whose code starts with `prefix`, and the rest of that code.
fn find<'a>(statuses: &'a [InstanceViewStatus], prefix: &str) -> Option<(&'a str, &'a InstanceViewStatus)> {
    statuses.iter().find_map(|status| {
        let (head, rest) = status.code.as_deref()?.split_at_checked(prefix.len())?;
        head.eq_ignore_ascii_case(prefix).then_some((rest, status))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud::InstanceState::*;

    const SOLD_OUT: &str = "ProvisioningState/failed/AllocationFailed";

    fn state_of(provisioning: Option<&str>, codes: &[&str]) -> InstanceState {
        let status = |code: &&str| InstanceViewStatus { code: Some(code.to_string()), ..Default::default() };
        state(provisioning, Some(&codes.iter().map(status).collect::<Vec<_>>()))
    }

    #[test]
    fn the_provisioning_state_decides_unless_it_is_failed() {
        for (provisioning, expected) in [
            (Some("Creating"), Creating),
            (Some("Deleting"), Deleting),
            (Some("Succeeded"), Running),
            (Some("Migrating"), Running),
            (Some("Novel"), Running),
            (Some("Updating"), Unchanged),
            (None, Unchanged),
        ] {
            assert_eq!(state_of(provisioning, &["PowerState/deallocated"]), expected, "{provisioning:?}");
        }
        assert_eq!(state_of(None, &["ProvisioningState/creating/osProvisioningComplete"]), Creating);
    }

    #[test]
    fn a_failed_vm_is_a_failed_launch_only_if_it_is_not_running() {
        let sold_out = Failure::new(FailureKind::Stockout, "AllocationFailed", "");
        for power in ["PowerState/running", "PowerState/starting"] {
            assert_eq!(state_of(Some("Failed"), &[SOLD_OUT, power]), Running);
        }
        for power in ["PowerState/stopping", "PowerState/stopped", "PowerState/deallocating", "PowerState/deallocated"]
        {
            assert_eq!(state_of(Some("Failed"), &[SOLD_OUT, power]), Failed(sold_out.clone()));
        }
        assert_eq!(state_of(Some("Failed"), &[SOLD_OUT]), FailedUnlessItRan(sold_out.clone()));
        assert_eq!(state_of(Some("Failed"), &[SOLD_OUT, "PowerState/unknown"]), FailedUnlessItRan(sold_out));
        assert_eq!(state(Some("Failed"), None), Running);
    }

    #[test]
    fn a_failure_with_no_code_still_has_one() {
        for codes in [&["ProvisioningState/failed"][..], &[]] {
            let FailedUnlessItRan(failure) = state_of(Some("Failed"), codes) else { panic!("{codes:?}") };
            assert_eq!(failure.code(), "ProvisioningFailed");
        }
    }
}
