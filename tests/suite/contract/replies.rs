//! Replies that are not whole, or not what was asked for. Each test meets every kind of call that its story takes.

use serde_json::json;
use tonic::Code;

use super::{assert_holds, serve, sorted};
use crate::{
    fakes::{Damage, Fake, GroupSpec},
    support::{Server, outrigger, real, until},
};

const FAULTS: [Damage; 7] = [
    Damage::Cut,
    Damage::Oversized,
    Damage::OddItem,
    Damage::Replaced(""),
    Damage::Replaced("<html><body>Please sign in</body></html>"),
    Damage::Replaced("<GetCallerIdentityResponse><GetCallerIdentityResult/></GetCallerIdentityResponse>"),
    Damage::Replaced(r#"{"message": "ok"}"#),
];

/// What `outrigger check` reports.
async fn check(cloud: &impl Fake) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"clouds": [cloud.entry()]}).to_string()).unwrap();
    let output = outrigger().args(["check", "--config"]).arg(file.path()).envs(cloud.env()).output().await.unwrap();
    String::from_utf8(output.stdout).unwrap()
}

pub async fn no_damage_to_a_token_a_list_or_a_look_up_passes_in_silence<B: Fake>() {
    let cloud = B::start(&[GroupSpec::new("pool").size(2)]).await;
    let healthy = check(&cloud).await;
    // An item that is no group's shows only in the server's log, and has a test of its own.
    for damage in FAULTS.into_iter().filter(|damage| *damage != Damage::OddItem) {
        cloud.listener().damage(Some(damage));
        // Each run gets one call further than the last.
        loop {
            let before = cloud.listener().damaged().len();
            let report = check(&cloud).await;
            let hit = cloud.listener().damaged().split_off(before);
            if hit.is_empty() {
                assert!(before > 0 && report == healthy, "{damage:?}:\n{report}");
                break;
            }
            assert!(
                ["MalformedReply", "no access token", "NoToken"].iter().any(|cause| report.contains(cause)),
                "{damage:?} to {hit:?}:\n{report}"
            );
        }
    }
}

pub async fn a_field_that_is_not_used_costs_nothing<B: Fake>() {
    let cloud = B::start(&[GroupSpec::new("pool").size(2)]).await;
    let healthy = check(&cloud).await;
    cloud.listener().damage(Some(Damage::OddFields));
    assert_eq!(check(&cloud).await, healthy);
}

pub async fn an_odd_item_costs_no_other_and_is_warned_of<B: Fake>() {
    let cloud = B::start(&[GroupSpec::new("pool").size(2)]).await;
    cloud.listener().damage(Some(Damage::OddItem));
    let server = Server::start(&json!({"refreshInterval": "2m", "clouds": [cloud.entry()]}), &cloud.env()).await;
    let id = cloud.group_id("pool");
    for machine in cloud.truth("pool").machines {
        assert_eq!(server.group_for(real(&machine)).await.as_ref(), Some(&id));
    }
    server.until_logged("could not be read").await;
    assert!(server.metric("outrigger_cloud_items_skipped_total", &[]).await >= Some(1.0));
    assert!(!server.log().contains("a read failed"), "{}", server.log());
}

pub async fn an_increase_is_carried_out_once_whatever_becomes_of_its_replies<B: Fake>() {
    let story = async |damage| {
        let (cloud, server, id) = serve::<B>(GroupSpec::new("pool").size(1)).await;
        cloud.listener().damage(Some(damage));
        server.increase(&id, 2).await.unwrap();
        let machines = server.running(&id, 3).await;
        server.written(&id).await;
        assert_eq!((server.target(&id).await, cloud.truth("pool").size), (3, 3), "{damage:?}");
        assert_holds(&cloud, &server, &machines).await;
    };
    futures::future::join_all(FAULTS.into_iter().chain([Damage::Replaced("{}")]).map(story)).await;
}

pub async fn a_delete_is_carried_out_once_whatever_becomes_of_its_replies<B: Fake>() {
    let story = async |damage| {
        let (cloud, server, id) = serve::<B>(GroupSpec::new("pool").size(3)).await;
        let machines = server.running(&id, 3).await;
        cloud.listener().damage(Some(damage));
        server.delete(&id, [real(&machines[0])]).await.unwrap();
        until(&format!("the machine is gone despite {damage:?}"), async || cloud.truth("pool").size < 3).await;
        assert_eq!(sorted(&server.running(&id, 2).await), sorted(&machines[1..]), "{damage:?}");
        assert_holds(&cloud, &server, &machines[1..]).await;
    };
    futures::future::join_all(FAULTS.map(story)).await;
}

pub async fn retry_after_may_be_a_date<B: Fake>() {
    let (cloud, server, id) = serve::<B>(GroupSpec { max: 1000, ..GroupSpec::new("pool").size(1) }).await;
    cloud.listener().damage(Some(Damage::Throttled));
    until("increases are put off", async || {
        server.increase(&id, 1).await.is_err_and(|refusal| refusal.code() == Code::Unavailable)
    })
    .await;
    assert_eq!(cloud.truth("pool").size, 1);
}

pub async fn random_damage_removes_no_machine_and_loses_no_group<B: Fake>() {
    let story = async |seed| {
        let cloud = B::start(&[GroupSpec::new("pool").size(4)]).await;
        let server = Server::start(&json!({"refreshInterval": "100ms", "clouds": [cloud.entry()]}), &cloud.env()).await;
        let id = cloud.group_id("pool");
        let machines = server.running(&id, 4).await;
        cloud.listener().damage(Some(Damage::Random(seed)));
        until("many replies have been damaged", async || {
            assert!(server.group_ids().await.contains(&id), "seed {seed}");
            let mut failed = server.instances(&id).await;
            failed.retain(|instance| instance.error.is_some());
            if !failed.is_empty() {
                server.clean_up(&id, &failed).await.ok();
            }
            cloud.listener().damaged().len() >= 50
        })
        .await;
        cloud.listener().damage(None);
        server.refreshed().await;
        assert_holds(&cloud, &server, &machines).await;
    };
    futures::future::join_all((1..=3).map(story)).await;
}
