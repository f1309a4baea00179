//! Instance templates and machine types.

use serde_json::{Value, json};

/// Part of every token, key and kube-env secret that the fake hands out, so that a test can look for leaks.
pub const SECRET: &str = "s3cr3t";

/// A kube-env in GKE's style, with these `AUTOSCALER_ENV_VARS`.
pub fn kube_env(variables: &str) -> String {
    format!(
        "ALLOCATE_NODE_CIDRS: \"true\"\nAUTOSCALER_ENV_VARS: {variables}\nKUBE_PROXY_TOKEN: {SECRET}-proxy\n\
         KUBELET_ARGS: --v=2 --cloud-provider=external\n  --max-pods=32\nTPM_BOOTSTRAP_KEY: {SECRET}-bootstrap\n"
    )
}

/// The properties of an instance template.
pub fn template(machine_type: &str, boot_gb: u32, kube_env: &str) -> Value {
    json!({
        "machineType": machine_type,
        "disks": [{
            "boot": true,
            "type": "PERSISTENT",
            "initializeParams": {"diskSizeGb": boot_gb.to_string(), "diskType": "pd-balanced"},
        }],
        "labels": {"team": "not-a-node-label"},
        "metadata": {"items": [{"key": "cluster-name", "value": "test"}, {"key": "kube-env", "value": kube_env}]},
        "scheduling": {"preemptible": false, "provisioningModel": "STANDARD"},
    })
}

/// Custom types are left out, since the reference does not promise to describe them.
pub fn machine_type(name: &str) -> Option<Value> {
    let (cpus, memory_gib) = match name {
        "f1-micro" => (1, 0.6),
        "n1-standard-1" => (1, 3.75),
        "n1-standard-4" => (4, 15.0),
        "e2-medium" => (2, 4.0),
        "e2-standard-2" => (2, 8.0),
        "e2-standard-4" | "g2-standard-4" | "t2a-standard-4" => (4, 16.0),
        "g4-standard-6" => (6, 22.0),
        "n2-highcpu-8" => (8, 8.0),
        "a2-highgpu-1g" => (12, 85.0),
        "ct5lp-hightpu-4t" => (112, 192.0),
        _ => {
            let [_, shape, cpus, ..] = name.split('-').collect::<Vec<_>>()[..] else { return None };
            let gib_per_cpu = [("standard", 4), ("highmem", 8)].iter().find(|(known, _)| *known == shape)?.1;
            let cpus = cpus.parse::<u32>().ok()?;
            (cpus, f64::from(cpus * gib_per_cpu))
        }
    };
    let memory_mb = (memory_gib * 1024.0) as u32;
    let mut body = json!({"kind": "compute#machineType", "name": name, "guestCpus": cpus, "memoryMb": memory_mb});
    let family = name.split('-').next()?;
    body["architecture"] = json!(if ["t2a", "c4a"].contains(&family) { "ARM64" } else { "X86_64" });
    let accelerators = [
        ("g2", "nvidia-l4", 1),
        ("g4", "nvidia-rtx-pro-6000", 1),
        ("a2", "nvidia-tesla-a100", 1),
        ("ct5lp", "ct5lp", 4),
    ];
    if let Some((_, model, count)) = accelerators.iter().find(|(known, ..)| *known == family) {
        body["accelerators"] = json!([{"guestAcceleratorType": model, "guestAcceleratorCount": count}]);
    }
    if name.contains("lssd") {
        let count = match family {
            _ if name.ends_with("-metal") => cpus / if family == "z3" { 16 } else { 48 },
            "z3" => cpus / 8,
            _ => cpus / 4,
        };
        body["bundledLocalSsds"] = json!({"partitionCount": count, "defaultInterface": "NVME"});
    }
    Some(body)
}
