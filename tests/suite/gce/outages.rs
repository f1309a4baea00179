//! VMs that stop, and rights that are missed only later.

use serde_json::json;

use super::{check, pool};
use crate::{
    fakes::{
        Shortage,
        gce::{Fault, Trouble},
    },
    support::{Server, real},
};

#[tokio::test]
async fn a_preempted_vm_that_cannot_be_made_again_is_reported_but_not_to_the_autoscaler() {
    let (gce, id) = pool(2).await;
    let server = Server::on(&gce).await;
    for machine in server.running(&id, 2).await {
        server.joins(real(&machine)).await.unwrap();
    }
    gce.mig("pool").limit = Some((0, Shortage::Stockout));
    gce.mig("pool").preempt_all();
    server.event(&id, "down", "EXHAUSTED").await;
    server.event(&id, "held", "EXHAUSTED").await;
    assert_eq!(server.metric("outrigger_group_instances", &[r#"state="down""#]).await, Some(2.0));
    assert_eq!(server.metric("outrigger_group_machine_outages_total", &[]).await, Some(2.0));
    assert_eq!(server.running(&id, 2).await.len(), 2);
}

#[tokio::test]
async fn check_fails_a_role_that_cannot_follow_a_write() {
    let (gce, id) = pool(0).await;
    let keys = json!({"nodes": [format!("0:5:{id}")]});
    assert!(check(&gce, keys.clone()).await.0);
    gce.inject(Fault::lasting("/operations/", Trouble::Forbidden));
    let (passed, report) = check(&gce, keys).await;
    assert!(!passed && report.contains("compute.zoneOperations.get"), "{report}");
}
