//! How long a real autoscaler takes to get past sold-out groups, on its built-in AWS provider and through us.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    cluster::Setup,
    fakes::{
        Backend, Fake,
        aws::{DISCOVERY, LaunchingAws, REGION},
    },
    sold_out::{self, SOLD_OUT},
    support::Server,
};

const GIVE_UP: Duration = Duration::from_mins(10);

pub async fn run() {
    println!("\nFrom the first request for a sold-out group until the request for the good one:");
    for grow_by in ["launch", "resize"] {
        let aws = sold_out::account().await;
        let mut entry = aws.entry();
        entry["growBy"] = json!(grow_by);
        let server = Server::start(&json!({"clouds": [entry]}), &aws.env()).await;
        println!("  Outrigger, growBy {grow_by}: {:.1?}", measure(&aws, Setup::new(&server, &[])).await);
    }
    let aws = sold_out::account().await;
    println!("  the built-in provider: {:.1?}", measure(&aws, built_in(&aws)).await);
}

async fn measure(aws: &LaunchingAws, setup: Setup) -> Duration {
    let cluster = sold_out::start(Setup { kubelets: None, ..setup }).await;
    cluster.add_pods(1, json!({})).await;
    let first_write = async |groups: &[&str]| {
        while groups.iter().all(|name| aws.truth(name).writes == 0) {
            sleep(Duration::from_millis(10)).await;
        }
        Instant::now()
    };
    let began = timeout(GIVE_UP, first_write(&SOLD_OUT)).await.unwrap();
    let ended = timeout(GIVE_UP, first_write(&["good"])).await.unwrap();
    assert!(SOLD_OUT.iter().all(|name| aws.truth(name).writes > 0), "a sold-out group was never tried");
    ended - began
}

/// Every service is pointed at the fake, and instance metadata is off.
fn built_in(aws: &LaunchingAws) -> Setup {
    let url = &aws.listener().url;
    let endpoint = |service| {
        format!(
            "[ServiceOverride \"{service}\"]\nService={service}\nRegion={REGION}\nURL={url}\nSigningRegion={REGION}\n"
        )
    };
    let sealed = [("AWS_REGION", REGION), ("AWS_EC2_METADATA_DISABLED", "true"), ("AWS_ENDPOINT_URL", url)];
    Setup {
        cloud_config: ["autoscaling", "ec2", "eks"].map(endpoint).concat(),
        flags: vec![
            "--cloud-provider=aws".into(),
            "--aws-use-static-instance-list".into(),
            format!("--node-group-auto-discovery={DISCOVERY}"),
        ],
        env: sealed.map(|(name, value)| (name.into(), value.into())).into_iter().chain(aws.env()).collect(),
        kubelets: None,
        priorities: None,
    }
}
