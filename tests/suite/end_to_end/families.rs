//! Fifteen simulated groups: three families of machine in five sizes, at AWS's on-demand prices in us-east-1.

use serde_json::{Value, json};

/// What the system takes of each machine, in millicores and MiB.
pub const RESERVED: (u32, u32) = (100, 600);

#[derive(Clone)]
pub struct Kind {
    pub name: String,
    pub hourly: f64,
    pub cpus: u32,
    pub gib: u32,
}

impl Kind {
    pub fn all() -> Vec<Self> {
        let families = [("c6i", 2, 0.0425), ("m6i", 4, 0.048), ("r6i", 8, 0.063)];
        let sizes = [("large", 2), ("xlarge", 4), ("2xlarge", 8), ("4xlarge", 16), ("8xlarge", 32)];
        let family = |(family, gib_a_cpu, per_cpu): (&str, u32, f64)| {
            sizes.map(|(size, cpus)| Self {
                name: format!("{family}.{size}"),
                hourly: per_cpu * f64::from(cpus),
                cpus,
                gib: cpus * gib_a_cpu,
            })
        };
        families.into_iter().flat_map(family).collect()
    }
}

/// Each group is named as its machine type.
pub fn config(kinds: &[Kind]) -> Value {
    let group = |Kind { name, cpus, gib, .. }: &Kind| json!({"name": name, "machineType": name, "max": 500, "cpu": cpus, "memory": format!("{gib}Gi")});
    let table: Value = kinds.iter().map(|kind| (&kind.name, json!({"onDemand": kind.hourly}))).collect();
    let reserved = json!({"cpu": format!("{}m", RESERVED.0), "memory": format!("{}Mi", RESERVED.1)});
    json!({
        "clouds": [{"provider": "sim", "groups": kinds.iter().map(group).collect::<Value>()}],
        "overrides": [{"group": "*", "reserved": reserved}],
        "prices": {"machineTypes": table, "perCpu": 0.035, "perGiB": 0.0035},
    })
}
