//! One server in front of all three fakes.

use serde_json::{Value, json};

use crate::{
    fakes::{Backend, Fake, GroupSpec, aws::FakeAws, azure::FakeAzure, gce::FakeGce},
    support::{Server, outrigger, real, until},
};

fn named(name: &str, mut entry: Value) -> Value {
    entry["name"] = json!(name);
    entry
}

pub struct Clouds {
    aws: FakeAws,
    azure: FakeAzure,
    gce: FakeGce,
}

impl Clouds {
    /// Each cloud has this one group.
    pub async fn start(pool: GroupSpec) -> Self {
        let groups = [pool];
        Self {
            aws: FakeAws::start(&groups).await,
            azure: FakeAzure::start(&groups).await,
            gce: FakeGce::start(&groups).await,
        }
    }

    pub async fn serve(&self) -> Server {
        let clouds = [self.aws.entry(), named("eu", self.azure.entry()), named("us", self.gce.entry())];
        let env = [self.aws.env(), self.azure.env(), self.gce.env()].concat();
        Server::start(&json!({"refreshInterval": "300ms", "clouds": clouds}), &env).await
    }

    pub fn ids(&self) -> [String; 3] {
        ["pool".into(), "eu/pool".into(), format!("us/{}", self.gce.group_id("pool"))]
    }

    fn set_hung(&self, cloud: usize, hung: bool) {
        [self.aws.listener(), self.azure.listener(), self.gce.listener()][cloud].set_hung(hung);
    }

    fn sizes(&self) -> [u32; 3] {
        [self.aws.truth("pool"), self.azure.truth("pool"), self.gce.truth("pool")].map(|truth| truth.size)
    }
}

#[tokio::test]
async fn with_any_one_cloud_hung_the_other_two_still_scale() {
    let with_hung = async |hung: usize| {
        let clouds = Clouds::start(GroupSpec::new("pool").size(1)).await;
        let (server, ids) = (clouds.serve().await, clouds.ids());
        clouds.set_hung(hung, true);
        for id in &ids {
            server.increase(id, 2).await.unwrap();
        }
        for id in ids.iter().filter(|id| **id != ids[hung]) {
            let machine = real(&server.running(id, 3).await[0]);
            assert_eq!(server.group_for(machine.clone()).await.as_ref(), Some(id));
            server.delete(id, [machine]).await.unwrap();
            server.running(id, 2).await;
        }
        assert_eq!(clouds.sizes(), [0, 1, 2].map(|cloud| if cloud == hung { 1 } else { 2 }));
        assert_eq!((server.admin_get("/readyz").await.0, server.groups().await.len()), (200, 3));
        assert_eq!(server.target(&ids[hung]).await, 3);
    };
    tokio::join!(with_hung(0), with_hung(1), with_hung(2));
}

#[tokio::test]
async fn accepted_writes_are_sent_on_sigterm() {
    let clouds = Clouds::start(GroupSpec::new("pool")).await;
    let mut server = clouds.serve().await;
    for (cloud, id) in clouds.ids().iter().enumerate() {
        clouds.set_hung(cloud, true);
        // The second has to wait for the first, so it cannot be on the wire when the signal comes.
        server.increase(id, 1).await.unwrap();
        server.increase(id, 2).await.unwrap();
    }
    server.terminate();
    server.until_logged("stopping").await;
    assert_eq!(clouds.sizes(), [0; 3]);
    (0..3).for_each(|cloud| clouds.set_hung(cloud, false));
    assert!(server.exited().await.success());
    assert_eq!(clouds.sizes(), [3; 3]);
}

#[tokio::test]
async fn a_cloud_that_is_down_from_the_start_keeps_no_other_from_being_served() {
    let aws = FakeAws::start(&[GroupSpec::new("pool")]).await;
    let mut down = named("down", aws.entry());
    down["endpoint"] = json!("http://127.0.0.1:1");
    let server = Server::start(&json!({"clouds": [down, aws.entry()]}), &aws.env()).await;
    assert_eq!(server.group_ids().await, ["pool"]);
    for (cloud, up) in [(r#"cloud="down""#, 0.0), (r#"cloud="aws""#, 1.0)] {
        assert_eq!(server.metric("outrigger_cloud_up", &[cloud]).await, Some(up));
    }
}

#[tokio::test]
async fn a_group_that_two_entries_claim_is_served_by_neither() {
    let aws = FakeAws::start(&[GroupSpec::new("shared").size(1), GroupSpec::new("own")]).await;
    let mut second = named("second", aws.entry());
    (second["autoDiscovery"], second["nodes"]) = (json!([]), json!(["0:5:shared"]));
    let config = json!({"clouds": [aws.entry(), second]});
    let server = Server::start(&config, &aws.env()).await;
    assert_eq!(server.group_ids().await, ["own"]);
    assert_eq!(server.group_for(real(&aws.truth("shared").machines[0])).await, None);
    for id in ["shared", "second/shared"] {
        assert!(server.increase(id, 1).await.unwrap_err().message().contains("more than one entry"));
    }

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    let checked = outrigger().args(["check", "--config"]).arg(file.path()).envs(aws.env()).output().await.unwrap();
    let report = String::from_utf8(checked.stdout).unwrap();
    assert!(!checked.status.success() && report.contains("shared is also claimed by the entry second"), "{report}");
}

#[tokio::test]
async fn a_clouds_names_stay_plain_text_and_a_vanished_groups_series_go() {
    const NAME: &str = "a\"b\\c\u{9b}31m\u{202e}";
    let aws = FakeAws::start(&[GroupSpec::new(NAME), GroupSpec::new("stays")]).await;
    let server = Server::on(&aws).await;
    server.increase(NAME, 1).await.unwrap();
    let (metrics, table) =
        (server.admin_get("/metrics").await.1, crate::support::run(&["groups", "--server", &server.address]).await);
    assert!(metrics.contains(r#"group="a\"b\\c 31m "#) && table.stdout.contains("a\"b\\c 31m"), "{metrics}{table:?}");
    assert!(!format!("{metrics}{}", table.stdout).contains(['\u{9b}', '\u{202e}']));

    aws.edit(|account| account.groups.remove(NAME));
    until("its series are gone", async || !server.admin_get("/metrics").await.1.contains("31m")).await;
    assert_eq!(server.metric("outrigger_group_max_size", &[]).await, Some(10.0));
}
