//! The simulated cloud, which needs nothing but its configuration.

use serde_json::{Map, Value, json};

use super::{Backend, GroupSpec, Shape, Shortage, Truth};
use crate::support::{Server, eventually};

pub struct Sim<const LAUNCHES: bool = false, const KEEPS_SIZE: bool = true>(Vec<GroupSpec>);

impl<const LAUNCHES: bool, const KEEPS_SIZE: bool> Backend for Sim<LAUNCHES, KEEPS_SIZE> {
    const KEEPS_SIZE: bool = KEEPS_SIZE;

    async fn start(groups: &[GroupSpec]) -> Self {
        Self(groups.to_vec())
    }

    fn entry(&self) -> Value {
        let (grow_by, groups) = (if LAUNCHES { "launch" } else { "resize" }, Vec::from_iter(self.0.iter().map(group)));
        if KEEPS_SIZE {
            return json!({"provider": "sim", "bootTime": "200ms", "growBy": grow_by, "groups": groups});
        }
        // The fleet's own tests give it minutes, on a paused clock.
        json!({
            "provider": "sim", "bootTime": "200ms", "groups": groups,
            "keepsSize": false, "launchTime": "400ms", "readLag": "700ms", "parallel": 3,
        })
    }

    fn env(&self) -> Vec<(String, String)> {
        vec![("RUST_LOG".into(), "info,outrigger::cloud::sim=debug".into())]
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

    /// It logs what it holds whenever it is listed.
    async fn truth_behind(&self, server: &Server, name: &str) -> Truth {
        let reports = || {
            let events: Vec<Value> = server.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
            events.into_iter().filter(|event| event["message"] == "the simulated cloud holds" && event["group"] == name)
        };
        // The next line may have been on its way already.
        let known = reports().count();
        let report = eventually("the simulated cloud has been listed again", async || reports().nth(known + 1)).await;
        let ids = |key: &str| serde_json::from_str(report[key].as_str().unwrap()).unwrap();
        let count = |key: &str| report[key].as_u64().unwrap();
        Truth {
            size: count("size") as u32,
            machines: ids("machines"),
            victims: ids("victims"),
            writes: count("writes") as usize,
        }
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
