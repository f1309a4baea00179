//! Azure's token buckets.

use serde_json::json;
use tonic::Code;

use super::{pool_of, serve_with};
use crate::{
    fakes::{
        Backend, GroupSpec,
        azure::{Call, FakeAzure, Fault},
    },
    support::{Server, real, until},
};

#[tokio::test]
async fn a_set_that_is_watched_closely_keeps_lists_for_its_writes() {
    for (size, page_size) in [(0, 100), (6, 2)] {
        let azure = pool_of(size).await;
        azure.arm().page_size = page_size;
        azure.set("pool").stalled = true;
        let server = Server::start(&json!({"refreshInterval": "100ms", "clouds": [azure.entry()]}), &azure.env()).await;
        server.increase("pool", 1).await.unwrap();
        until("the set has been looked at more often than its VMs may be listed", async || {
            server.metric("outrigger_cloud_refreshes_total", &[]).await > Some(40.0)
        })
        .await;
        for patches in 2..=3 {
            server.increase("pool", 1).await.unwrap();
            until("the resize arrives", async || azure.set("pool").patches().len() == patches).await;
        }
        assert_eq!(azure.arm().throttle.exceeded, [""; 0]);
        assert_eq!(server.metric("outrigger_cloud_calls_unsent_total", &[]).await, None);
    }
}

#[tokio::test]
async fn more_reads_than_the_subscriptions_burst_are_paced_and_none_is_refused() {
    let sets: Vec<_> = (0..300).map(|n| GroupSpec::new(&format!("pool-{n}"))).collect();
    let azure = FakeAzure::start(&sets).await;
    let server = serve_with(&azure, json!({})).await;
    assert_eq!(server.groups().await.len(), sets.len());
    assert_eq!(azure.arm().throttle.exceeded, [""; 0]);
}

#[tokio::test]
async fn a_429_on_one_sets_vms_silences_only_that_list() {
    for fault in [Fault::Throttle(1200), Fault::Exhaust("HighCostGetVMScaleSetResource")] {
        let azure = FakeAzure::start(&["a", "b"].map(|name| GroupSpec::new(name).size(1))).await;
        let server = Server::on(&azure).await;
        let machine = server.running("a", 1).await.remove(0);
        azure.spoil(Call::ListScaleSetVMs, 1, fault);
        azure.set("a").model.revision += 1;
        server.until_logged("a call was not sent").await;
        assert!(server.metric("outrigger_cloud_calls_unsent_total", &["ListScaleSetVMs"]).await >= Some(1.0));
        assert_eq!(server.increase("a", 1).await.unwrap_err().code(), Code::Unavailable);

        server.increase("b", 1).await.unwrap();
        server.running("b", 2).await;
        server.delete("a", [real(&machine)]).await.unwrap();
        until("the delete arrives", async || azure.set("a").writes.len() == 1).await;
    }
}

#[tokio::test]
async fn a_429_that_names_the_subscriptions_bucket_silences_it_for_every_set() {
    let azure = FakeAzure::start(&["a", "b"].map(GroupSpec::new)).await;
    let server = serve_with(&azure, json!({})).await;
    azure.spoil(Call::UpdateScaleSet, 1, Fault::Exhaust("UpdateVMScaleSetSubscriptionMaximum"));
    server.increase("a", 1).await.unwrap();
    server.until_logged("throttled").await;
    assert_eq!(server.increase("b", 1).await.unwrap_err().code(), Code::Unavailable);
}
