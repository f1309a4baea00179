//! How long a real autoscaler takes to get past sold-out groups.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::providers::Provider;
use crate::{
    fakes::Fake,
    sold_out::{self, SOLD_OUT},
};

const GIVE_UP: Duration = Duration::from_mins(10);

pub async fn run() {
    println!("\nFrom the first request for a sold-out group until the request for the good one:\n");
    println!("| Provider | Time |\n|---|---|");
    for provider in Provider::ALL {
        println!("| {} | {:.1} s |", provider.name(), measure(provider).await.as_secs_f64());
    }
}

async fn measure(provider: Provider) -> Duration {
    let aws = sold_out::account().await.0;
    let (setup, _server) = provider.on(&aws).await;
    let cluster = sold_out::start(setup).await;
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
