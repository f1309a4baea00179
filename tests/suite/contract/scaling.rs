//! Growing and shrinking, when launches succeed.

use futures::future::join_all;
use tonic::Code;

use super::{assert_holds, serve, sorted, writes};
use crate::{
    fakes::{Backend, GroupSpec},
    support::{Deleting, Running, Server, made_up, real},
};

fn pool() -> GroupSpec {
    GroupSpec::new("pool")
}

pub async fn a_group_grows_from_zero_and_loses_exactly_the_named_machine<B: Backend>() {
    let (cloud, server, id) = serve::<B>(pool()).await;
    let group = server.group(&id).await;
    assert_eq!((group.min_size, group.max_size, server.target(&id).await), (0, 10, 0));

    server.increase(&id, 3).await.unwrap();
    assert_eq!((server.target(&id).await, server.instances(&id).await.len()), (3, 3));
    let mut machines = server.running(&id, 3).await;
    for machine in &machines {
        assert_eq!(server.group_for(real(machine)).await.as_ref(), Some(&id));
    }

    let doomed = machines.remove(1);
    server.delete(&id, [real(&doomed)]).await.unwrap();
    assert_eq!(server.target(&id).await, 2);
    assert!(server.instances(&id).await.iter().all(|it| (it.id == doomed) == (it.state == Deleting)));
    assert_eq!(sorted(&server.running(&id, 2).await), sorted(&machines));
    assert_eq!((server.target(&id).await, server.group_for(real(&doomed)).await), (2, None));
    assert_holds(&cloud, &server, &machines).await;
}

pub async fn increases_in_a_row_add_up<B: Backend>() {
    let (cloud, server, id) = serve::<B>(pool().size(1)).await;
    for (delta, target) in [(1, 2), (2, 4), (3, 7)] {
        server.increase(&id, delta).await.unwrap();
        assert_eq!(server.target(&id).await, target);
    }
    let machines = server.running(&id, 7).await;
    server.written(&id).await;
    assert_eq!(server.target(&id).await, 7);
    assert_holds(&cloud, &server, &machines).await;
}

pub async fn parallel_and_repeated_deletes_each_count_once<B: Backend>() {
    let (cloud, server, id) = serve::<B>(pool().size(5)).await;
    let machines = server.running(&id, 5).await;
    let (doomed, kept) = machines.split_at(3);
    let delete_twice = async || {
        let deletes = doomed.iter().chain(doomed).map(|machine| server.delete(&id, [real(machine)]));
        join_all(deletes).await.into_iter().for_each(Result::unwrap);
        assert_eq!(server.target(&id).await, 2);
    };
    delete_twice().await;
    assert_eq!(sorted(&server.running(&id, 2).await), sorted(kept));
    delete_twice().await;
    server.written(&id).await;
    assert_holds(&cloud, &server, kept).await;
    assert_eq!(cloud.truth_behind(&server, "pool").await.size, 2);
}

pub async fn a_delete_and_an_increase_are_not_netted<B: Backend>() {
    let (cloud, server, id) = serve::<B>(pool().size(2)).await;
    let before = server.running(&id, 2).await;
    let (deleted, increased) = tokio::join!(server.delete(&id, [real(&before[0])]), server.increase(&id, 1));
    deleted.and(increased).unwrap();
    assert_eq!(server.target(&id).await, 2);
    let after = server.running(&id, 2).await;
    assert!(!after.contains(&before[0]) && after.contains(&before[1]), "{before:?} became {after:?}");
    assert_holds(&cloud, &server, &after).await;
}

pub async fn bad_requests_are_refused_and_change_nothing<B: Backend>() {
    let cloud = B::start(&[GroupSpec { min: 2, max: 4, ..pool().size(3) }, GroupSpec::new("other").size(1)]).await;
    let (server, id) = (Server::on(&cloud).await, cloud.group_id("pool"));
    let (own, foreign) = (server.running(&id, 3).await, server.running(&cloud.group_id("other"), 1).await);

    for (result, code, cause) in [
        (server.increase(&id, 0).await, Code::InvalidArgument, "delta must be positive"),
        (server.increase(&id, i32::MIN).await, Code::InvalidArgument, "delta must be positive"),
        (server.increase(&id, 2).await, Code::FailedPrecondition, "max of 4"),
        (server.increase(&id, i32::MAX).await, Code::FailedPrecondition, "max of 4"),
        (server.increase("nowhere", 1).await, Code::NotFound, "nowhere"),
        (server.increase("", 1).await, Code::InvalidArgument, "no id"),
        (server.decrease(&id, 0).await, Code::InvalidArgument, "delta must be negative"),
        (server.delete(&id, []).await, Code::InvalidArgument, "no nodes"),
        (server.delete(&id, [real(&own[0]), real(&foreign[0])]).await, Code::InvalidArgument, &foreign[0]),
        (server.delete(&id, [real(&own[0]), real("")]).await, Code::InvalidArgument, "providerID"),
        (server.delete(&id, [real(&own[0]), real(&own[1])]).await, Code::FailedPrecondition, "min of 2"),
    ] {
        let status = result.unwrap_err();
        assert!(status.code() == code && status.message().contains(cause), "{cause}: {status}");
    }
    server.refreshed().await;
    assert_eq!((server.target(&id).await, server.running(&id, 3).await), (3, own));
    assert_eq!(writes(&cloud, &server).await, 0);
}

pub async fn decreasing_the_target_removes_no_machine<B: Backend>() {
    let (cloud, server, id) = serve::<B>(pool().size(2)).await;
    let machines = server.running(&id, 2).await;
    server.decrease(&id, i32::MIN).await.unwrap();
    server.refreshed().await;
    assert_eq!(server.target(&id).await, 2);
    assert_eq!(writes(&cloud, &server).await, 0);
    assert_holds(&cloud, &server, &machines).await;
}

pub async fn other_peoples_nodes_have_no_group<B: Backend>() {
    let (_cloud, server, id) = serve::<B>(pool().size(1)).await;
    let near_miss = format!("{}0", server.running(&id, 1).await[0]);
    for stranger in
        ["", "k3s://control-plane", "aws:///", "gce://a/b", "outrigger://nowhere/1-1", "\0\u{202e}", &near_miss]
    {
        assert_eq!(server.group_for(real(stranger)).await, None, "{stranger:?}");
    }
}

pub async fn an_empty_group_has_a_template_with_its_labels_and_taints<B: Backend>() {
    let labels = vec![("example.com/team".into(), "ml".into())];
    let taints = vec!["dedicated=ml:NoSchedule".into()];
    let (_cloud, server, id) = serve::<B>(GroupSpec { labels, taints: taints.clone(), ..pool() }).await;
    let template = server.template(&id).await.unwrap();
    assert_eq!((template.labels["example.com/team"].as_str(), &template.taints), ("ml", &taints));
    assert_eq!((template.labels["kubernetes.io/os"].as_str(), template.capacity["cpu"].as_str()), ("linux", "2"));
    for label in [
        "kubernetes.io/arch",
        "kubernetes.io/hostname",
        "node.kubernetes.io/instance-type",
        "topology.kubernetes.io/zone",
    ] {
        assert!(template.labels.contains_key(label), "{label}");
    }
    assert!(["cpu", "memory", "pods"].iter().all(|name| template.allocatable.contains_key(*name)));
    assert_eq!(server.options(&id).await, None);
}

pub async fn a_machine_that_never_joins_stays_running_and_can_be_reaped<B: Backend>() {
    let (cloud, server, id) = serve::<B>(pool()).await;
    server.increase(&id, 1).await.unwrap();
    let node = made_up(&server.running(&id, 1).await[0], "unregistered");
    server.refreshed().await;
    let listed = server.instances(&id).await;
    assert_eq!((listed[0].state, &listed[0].error), (Running, &None));
    assert_eq!(server.group_for(node.clone()).await.as_ref(), Some(&id));

    server.delete(&id, [node]).await.unwrap();
    assert_eq!(server.target(&id).await, 0);
    server.running(&id, 0).await;
    assert_holds(&cloud, &server, &[]).await;
}
