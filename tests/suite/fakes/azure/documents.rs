//! The JSON that Resource Manager answers with.

use serde_json::{Value, json};

use super::{
    REGION, RESOURCE_GROUP, SUBSCRIPTION,
    scale_set::{Ending, Model, Provisioning, ScaleSet, Words},
};

const TIME: &str = "2024-08-26T09:42:42.3115521+00:00";

/// Name, vCPUs, those of them that are available, memory in GiB, architecture and GPUs.
const VM_SIZES: [(&str, u32, u32, &str, &str, u32); 10] = [
    ("Standard_D2s_v5", 2, 2, "8", "x64", 0),
    ("Standard_D4s_v5", 4, 4, "16", "x64", 0),
    ("Standard_D2ps_v5", 2, 2, "8", "Arm64", 0),
    ("Standard_B2s", 2, 2, "4", "x64", 0),
    ("Standard_E2s_v5", 2, 2, "16", "x64", 0),
    ("Standard_F4s_v2", 4, 4, "8", "x64", 0),
    ("Standard_DS1_v2", 1, 1, "3.5", "x64", 0),
    ("Standard_E8-2s_v5", 8, 2, "64", "x64", 0),
    ("Standard_NC80adis_H100_v5", 80, 80, "640", "x64", 2),
    ("Standard_NV4as_v4", 4, 4, "14", "x64", 1),
];

pub fn etag(model: &Model) -> String {
    format!("\"{}\"", model.revision)
}

pub fn set_id(name: &str) -> String {
    let group = format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{RESOURCE_GROUP}");
    format!("{group}/providers/Microsoft.Compute/virtualMachineScaleSets/{name}")
}

pub fn scale_set(set: &ScaleSet, model: &Model) -> Value {
    let mut document = json!({
        "name": set.name, "id": set_id(&set.name), "type": "Microsoft.Compute/virtualMachineScaleSets",
        "location": REGION, "zones": set.zones, "tags": set.tags, "etag": etag(model),
        "sku": {"name": set.vm_size, "tier": "Standard", "capacity": model.capacity},
        "properties": {
            "orchestrationMode": if set.flexible { "Flexible" } else { "Uniform" },
            "provisioningState": model.provisioning_state,
            "singlePlacementGroup": false, "overprovision": false, "upgradePolicy": {"mode": "Manual"},
            "timeCreated": TIME,
            "virtualMachineProfile": {
                "osProfile": {"computerNamePrefix": set.name, "linuxConfiguration": {"provisionVMAgent": true}},
                "storageProfile": {"osDisk": os_disk()},
                "networkProfile": {"networkInterfaceConfigurations": network_interfaces(set)},
            },
        },
    });
    merge(&mut document, &set.overlay);
    document
}

/// A JSON merge patch.
fn merge(target: &mut Value, patch: &Value) {
    match (target.as_object_mut(), patch.as_object()) {
        (Some(target), Some(patch)) => {
            for (key, value) in patch {
                merge(target.entry(key).or_insert(Value::Null), value);
            }
            target.retain(|_, value| !value.is_null());
        }
        _ => *target = patch.clone(),
    }
}

fn os_disk() -> Value {
    json!({
        "osType": "Linux", "createOption": "FromImage", "caching": "ReadWrite", "diskSizeGB": 128,
        "managedDisk": {"storageAccountType": "Premium_LRS"},
    })
}

fn network_interfaces(set: &ScaleSet) -> Value {
    let network = format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{RESOURCE_GROUP}/providers/Microsoft.Network");
    let address = json!({"subnet": {"id": format!("{network}/virtualNetworks/vnet/subnets/nodes")}, "primary": true});
    json!([{"name": set.name, "properties": {"ipConfigurations": [{"name": "ipconfig1", "properties": address}]}}])
}

pub fn vm(set: &ScaleSet, number: u32, state: Provisioning, with_view: bool) -> Value {
    // Azure spells the resource group one way here and another way there.
    let group = if number.is_multiple_of(2) { RESOURCE_GROUP.to_uppercase() } else { RESOURCE_GROUP.into() };
    let (word, power) = match state {
        Provisioning::Creating => ("Creating", None),
        Provisioning::Succeeded => ("Succeeded", Some("running")),
        Provisioning::Deallocated => ("Succeeded", Some("deallocated")),
        Provisioning::Deleting => ("Deleting", Some("running")),
        Provisioning::Failed { power, .. } => ("Failed", power),
    };
    let mut vm = json!({
        "id": set.vm_id(number, &group), "location": REGION, "zones": set.zones, "tags": set.tags,
        "properties": {
            "provisioningState": word, "timeCreated": TIME, "hardwareProfile": {"vmSize": set.vm_size},
            "storageProfile": {"osDisk": os_disk(), "dataDisks": []},
        },
    });
    if set.flexible {
        vm["name"] = json!(set.instance_id(number));
        vm["properties"]["virtualMachineScaleSet"] = json!({"id": set_id(&set.name)});
    } else {
        vm["name"] = json!(format!("{}_{number}", set.name));
        vm["instanceId"] = json!(set.instance_id(number));
        vm["properties"]["networkProfileConfiguration"] =
            json!({"networkInterfaceConfigurations": network_interfaces(set)});
    }
    if with_view {
        let status = |code: String| json!({"code": code, "level": "Info", "time": TIME});
        let mut statuses = vec![match state {
            Provisioning::Failed { cause: (code, message), .. } => {
                json!({"code": format!("ProvisioningState/failed/{code}"), "level": "Error", "message": message})
            }
            _ => status(format!("ProvisioningState/{}", word.to_lowercase())),
        }];
        statuses.extend(power.map(|power| status(format!("PowerState/{power}"))));
        let disks = json!([{"name": "os", "statuses": [status("ProvisioningState/succeeded".into())]}]);
        vm["properties"]["instanceView"] = json!({"disks": disks, "statuses": statuses});
    }
    vm
}

pub fn operation(outcome: Option<Ending>) -> Value {
    let ended = |status, error: Value| json!({"startTime": TIME, "endTime": TIME, "status": status, "error": error});
    match outcome {
        None => json!({"startTime": TIME, "status": "InProgress"}),
        Some(Ending::Succeeded) => json!({"startTime": TIME, "endTime": TIME, "status": "Succeeded"}),
        Some(Ending::Preempted) => {
            ended("Canceled", error(("OperationPreempted", "A more recent operation has preempted this one.")))
        }
        Some(Ending::Failed(cause)) => {
            let message = "The resource operation completed with terminal provisioning state 'Failed'.";
            ended("Failed", json!({"code": "ResourceOperationFailure", "message": message, "details": [error(cause)]}))
        }
    }
}

pub fn error((code, message): Words) -> Value {
    json!({"code": code, "message": message})
}

pub fn skus() -> Vec<Value> {
    let sizes = VM_SIZES.iter().map(|(name, cpus, available, memory, arch, gpus)| {
        let mut capabilities = vec![
            ("vCPUs", cpus.to_string()),
            ("vCPUsAvailable", available.to_string()),
            ("vCPUsPerCore", if *arch == "Arm64" { "1" } else { "2" }.to_owned()),
            ("MemoryGB", memory.to_string()),
            ("CpuArchitectureType", arch.to_string()),
        ];
        capabilities.extend((*gpus > 0).then(|| ("GPUs", gpus.to_string())));
        let capabilities: Vec<_> = capabilities.iter().map(|(k, v)| json!({"name": k, "value": v})).collect();
        json!({"resourceType": "virtualMachines", "name": name, "locations": [REGION], "capabilities": capabilities})
    });
    [json!({"resourceType": "disks", "name": "Premium_LRS", "locations": [REGION]})].into_iter().chain(sizes).collect()
}
