//! The simulated cloud, which needs nothing but its configuration.

use serde_json::{Map, Value, json};

use super::{Backend, GroupSpec, Shape, Shortage, Truth};

pub struct Sim(Vec<GroupSpec>);

impl Backend for Sim {
    async fn start(groups: &[GroupSpec]) -> Self {
        Self(groups.to_vec())
    }

    fn entry(&self) -> Value {
        json!({"provider": "sim", "bootTime": "200ms", "groups": self.0.iter().map(group).collect::<Vec<_>>()})
    }

    fn env(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    fn group_id(&self, name: &str) -> String {
        name.into()
    }

    fn words_for(shortage: Shortage) -> (&'static str, &'static str) {
        match shortage {
            Shortage::Stockout => ("OutOfStock", "has no more"),
            Shortage::Quota => ("QuotaExceeded", "quota"),
            Shortage::Misconfigured => ("InvalidConfiguration", "image"),
        }
    }

    fn truth(&self, _name: &str) -> Option<Truth> {
        None
    }
}

fn group(spec: &GroupSpec) -> Value {
    let (machine_type, cpu, memory) = match spec.shape {
        Shape::Small => ("small", 2, "8Gi"),
        Shape::Large => ("large", 4, "16Gi"),
    };
    let labels: Map<_, _> = spec.labels.iter().map(|(key, value)| (key.clone(), json!(value))).collect();
    let mut group = json!({
        "name": spec.name, "min": spec.min, "max": spec.max, "size": spec.size, "zone": format!("zone-{}", spec.zone),
        "machineType": machine_type, "cpu": cpu, "memory": memory, "labels": labels, "taints": spec.taints,
    });
    if let Some((stock, shortage)) = spec.limit {
        group["stock"] = json!(stock);
        group["shortage"] = json!(format!("{shortage:?}").to_lowercase());
    }
    group
}
