//! Deletes.

use futures::future::join_all;
use serde_json::json;

use super::{pool_of, serve_with};
use crate::{
    fakes::{
        Backend, GroupSpec,
        azure::{Call, Ending, FakeAzure, Fault, Write},
    },
    support::{Deleting, PATIENCE, Server, real, until},
};

fn delete_of(name: &str, force: bool) -> Write {
    Write::Delete { names: vec![name.into()], force }
}

#[tokio::test]
async fn parallel_deletes_never_collide_and_send_no_resize() {
    let azure = pool_of(5).await;
    let server = Server::on(&azure).await;
    let ids = server.running("pool", 5).await;
    for outcome in join_all(ids[..3].iter().map(|id| server.delete("pool", [real(id)]))).await {
        outcome.unwrap();
    }
    assert_eq!(server.running("pool", 2).await, ids[3..]);
    assert_eq!(azure.arm().collisions, 0);
    assert_eq!(azure.set("pool").patches(), [0; 0]);
}

#[tokio::test]
async fn a_delete_that_collides_with_another_writer_is_sent_again() {
    let azure = pool_of(2).await;
    let server = Server::on(&azure).await;
    let ids = server.running("pool", 2).await;
    azure.spoil(Call::DeleteInstances, 1, Fault::Refuse(409, ("Conflict", "A concurrent request conflicts.")));
    server.delete("pool", [real(&ids[0])]).await.unwrap();
    assert_eq!(server.running("pool", 1).await, ids[1..]);
}

#[tokio::test]
async fn a_preempted_delete_is_sent_again_and_counts_once() {
    for location_only in [false, true] {
        let azure = pool_of(3).await;
        azure.arm().location_only = location_only;
        azure.set("pool").endings.push_back(Ending::Preempted);
        let server = Server::on(&azure).await;
        let ids = server.running("pool", 3).await;
        server.delete("pool", [real(&ids[1])]).await.unwrap();

        until("the VM is gone", async || {
            assert_eq!(server.target("pool").await, 2);
            server.instances("pool").await.len() == 2
        })
        .await;
        assert_eq!(azure.set("pool").writes, [delete_of("1", false), delete_of("1", false)]);
        assert_eq!(azure.set("pool").model.capacity, 2);
    }
}

#[tokio::test]
async fn deletes_that_keep_failing_do_not_erode_the_next_resize() {
    let azure = pool_of(86).await;
    azure.set("pool").endings.extend([Ending::Failed(("InternalExecutionError", "An internal error occurred.")); 3]);
    let server = Server::on(&azure).await;
    let ids = server.running("pool", 86).await;
    server.delete("pool", ids[..11].iter().map(|id| real(id))).await.unwrap();
    until("the deletes are given up", async || server.target("pool").await == 86).await;

    server.increase("pool", 5).await.unwrap();
    server.running("pool", 91).await;
    assert_eq!(azure.set("pool").patches(), [91]);
}

#[tokio::test]
async fn a_read_that_lags_behind_a_delete_does_not_allow_another_below_min() {
    let azure = FakeAzure::start(&[GroupSpec { min: 3, ..GroupSpec::new("pool").size(4) }]).await;
    azure.set("pool").read_lag = PATIENCE;
    let server = Server::on(&azure).await;
    let ids = server.running("pool", 4).await;
    server.delete("pool", [real(&ids[0])]).await.unwrap();
    server.refreshed().await;

    assert_eq!(azure.set("pool").visible().capacity, 4);
    assert_eq!(server.target("pool").await, 3);
    assert_eq!(server.instances("pool").await[0].state, Deleting);
    server.delete("pool", [real(&ids[1])]).await.unwrap_err();
    assert_eq!(azure.set("pool").writes.len(), 1);
}

#[tokio::test]
async fn a_vm_that_has_just_been_evicted_does_not_spoil_its_batch() {
    let azure = pool_of(3).await;
    let server = Server::start(&json!({"refreshInterval": "1m", "clouds": [azure.entry()]}), &azure.env()).await;
    let ids = server.running("pool", 3).await;
    azure.set("pool").evict(0);
    server.delete("pool", [real(&ids[0]), real(&ids[1])]).await.unwrap();
    assert_eq!(server.running("pool", 1).await, ids[2..]);
    assert_eq!(server.target("pool").await, 1);
}

#[tokio::test]
async fn a_delete_whose_reply_is_lost_removes_one_vm() {
    let azure = pool_of(3).await;
    let server = Server::on(&azure).await;
    let ids = server.running("pool", 3).await;
    azure.spoil(Call::DeleteInstances, 1, Fault::LoseReply);
    server.delete("pool", [real(&ids[0])]).await.unwrap();
    assert_eq!(server.running("pool", 2).await, ids[1..]);
    assert_eq!(server.target("pool").await, 2);
}

#[tokio::test]
async fn force_is_used_when_asked_for_except_where_azure_refuses_it() {
    let names = ["plain", "isolated", "hosted"];
    let azure = FakeAzure::start(&names.map(|name| GroupSpec::new(name).size(1))).await;
    azure.set("isolated").isolated = true;
    azure.set("hosted").overlay = json!({"properties": {"hostGroup": {"id": "/hosts"}}});
    let server = serve_with(&azure, json!({"forceDelete": true})).await;
    for name in names {
        let ids = server.running(name, 1).await;
        server.delete(name, [real(&ids[0])]).await.unwrap();
        server.running(name, 0).await;
    }
    assert_eq!(azure.set("plain").writes, [delete_of("0", true)]);
    assert_eq!(azure.set("isolated").writes, [delete_of("0", true), delete_of("0", false)]);
    assert_eq!(azure.set("hosted").writes, [delete_of("0", false)]);
}

#[tokio::test]
async fn a_delete_that_is_answered_200_is_made_once() {
    let azure = pool_of(2).await;
    azure.set("pool").deletes_with_ok = true;
    let server = Server::on(&azure).await;
    let machines = server.running("pool", 2).await;
    server.delete("pool", [real(&machines[0])]).await.unwrap();
    server.event("pool", "write", "done").await;
    assert_eq!((server.running("pool", 1).await, azure.count(Call::DeleteInstances)), (machines[1..].to_vec(), 1));
}
