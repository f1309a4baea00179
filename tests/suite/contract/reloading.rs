//! Reloads that meet writes which a cloud has yet to answer.

use serde_json::{Value, json};

use super::{assert_holds, serve};
use crate::{
    fakes::{Fake, GroupSpec},
    support::{Server, real, until},
};

async fn reconfigure(server: &Server, entry: Value) {
    server.reconfigure(&json!({"refreshInterval": "300ms", "clouds": [entry]}).to_string()).await;
}

pub async fn a_group_whose_entry_changes_keeps_its_ledger<B: Fake>() {
    let (cloud, server, id) = serve::<B>(GroupSpec::new("pool").size(1)).await;
    server.running(&id, 1).await;
    cloud.listener().set_hung(true);
    server.increase(&id, 2).await.unwrap();
    let placeholders = server.instances(&id).await;

    let mut entry = cloud.entry();
    entry["priceEndpoint"] = json!("http://127.0.0.1:1");
    reconfigure(&server, entry).await;
    server.event("", "reloaded", "changed the entry").await;
    assert_eq!(server.instances(&id).await, placeholders);
    cloud.listener().set_hung(false);

    let machines = server.running(&id, 3).await;
    server.delete(&id, [real(&machines[0])]).await.unwrap();
    assert_holds(&cloud, &server, &server.running(&id, 2).await).await;
    assert_eq!(server.metric("outrigger_group_machines_launched_total", &[]).await, Some(2.0));
    assert_eq!(server.metric("outrigger_group_machines_lost_total", &[]).await, Some(0.0));
}

pub async fn a_dropped_group_finishes_its_writes_before_another_entry_has_it<B: Fake>() {
    let (cloud, server, id) = serve::<B>(GroupSpec::new("pool").size(2)).await;
    let before = server.running(&id, 2).await;
    cloud.listener().set_hung(true);
    server.increase(&id, 2).await.unwrap();
    server.delete(&id, [real(&before[0])]).await.unwrap();

    let (mut entry, renamed) = (cloud.entry(), format!("new/{id}"));
    entry["name"] = json!("new");
    reconfigure(&server, entry).await;
    server.event(&id, "dropped", "").await;
    assert!(server.groups().await.is_empty());
    assert!(server.increase(&id, 1).await.unwrap_err().message().contains("no longer selected"));
    cloud.listener().set_hung(false);

    until("the new entry serves the group", async || server.group_ids().await == [renamed.clone()]).await;
    let after = server.running(&renamed, 3).await;
    assert!(after.contains(&before[1]) && !after.contains(&before[0]));
    assert_holds(&cloud, &server, &after).await;
    assert!(!server.command(&["events"]).await.stdout.contains("contested"));
}
