//! Spot sets: what they cost, and their evictions.

use serde_json::{Value, json};

use super::{config_with, pool_of};
use crate::{
    fakes::{
        Backend,
        azure::{FakeAzure, Provisioning},
    },
    support::Server,
};

async fn serve_spot(size: u32, mix: Value) -> (FakeAzure, Server) {
    let azure = pool_of(size).await;
    let properties = json!({"virtualMachineProfile": {"priority": "Spot"}, "priorityMixPolicy": mix});
    azure.set("pool").overlay = json!({"sku": {"name": "Standard_D4s_v5"}, "properties": properties});
    let mut config = config_with(&azure, json!({}));
    config["prices"] = json!({"machineTypes": {"Standard_D4s_v5": {"onDemand": 8, "spot": 2}}});
    let server = Server::start(&config, &azure.env()).await;
    (azure, server)
}

#[tokio::test]
async fn a_set_is_priced_as_regular_below_its_base_and_as_a_blend_above() {
    let mix = |base, share| json!({"baseRegularPriorityCount": base, "regularPriorityPercentageAboveBase": share});
    for (mix, hourly) in [(Value::Null, 2.0), (mix(2, 0), 8.0), (mix(1, 0), 2.0), (mix(1, 25), 3.5)] {
        let (_azure, server) = serve_spot(1, mix.clone()).await;
        assert_eq!(server.metric("outrigger_group_price_hourly", &[]).await, Some(hourly), "{mix}");
    }
}

#[tokio::test]
async fn an_evicted_vm_is_down_and_free_and_holds_its_set_but_stays_listed() {
    let (azure, server) = serve_spot(3, Value::Null).await;
    server.running("pool", 3).await;
    {
        let mut set = azure.set("pool");
        set.model.vms.insert(0, Provisioning::Deallocated);
        set.model.revision += 1;
    }
    server.event("pool", "down", "Deallocated").await;
    let group = &server.json(&["groups"]).await[0];
    assert_eq!([&group["running"], &group["down"], &group["price"]["hourlyTotal"]], [2.0, 1.0, 4.0]);
    assert_eq!(group["hold"]["cause"]["code"], "Deallocated");
    assert_eq!(server.json(&["nodes", "pool"]).await[0]["state"], "down");
    assert_eq!(server.running("pool", 3).await.len(), 3);
}
