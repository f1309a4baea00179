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

pub fn machine_type(name: &str) -> Option<Value> {
    let (cpus, memory_mb) = match name {
        "n1-standard-1" => (1, 3840),
        "e2-medium" => (2, 4096),
        "e2-standard-2" => (2, 8192),
        "e2-standard-4" | "g2-standard-4" => (4, 16384),
        "n2-highcpu-8" => (8, 8192),
        "t2a-standard-8" => (8, 32768),
        _ => return None,
    };
    let mut body = json!({"kind": "compute#machineType", "name": name, "guestCpus": cpus, "memoryMb": memory_mb});
    body["architecture"] = json!(if name.starts_with("t2a-") { "ARM64" } else { "X86_64" });
    if name.starts_with("g2-") {
        body["accelerators"] = json!([{"guestAcceleratorType": "nvidia-l4", "guestAcceleratorCount": 1}]);
    }
    Some(body)
}
