//! The Compute Engine backend, through the real binary.

mod credentials;
mod discovery;
mod launches;
mod look_ups;
mod mixed_groups;
mod outages;
mod prices;
mod scaling;
mod templates;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{
    fakes::{Backend, Fake, GroupSpec, gce::FakeGce},
    support::{Server, outrigger},
};

crate::contract::suite!(FakeGce, over_http);

/// A cloud with one group, `pool`, of this size.
async fn pool(size: u32) -> (FakeGce, String) {
    let gce = FakeGce::start(&[GroupSpec::new("pool").size(size)]).await;
    let id = gce.group_id("pool");
    (gce, id)
}

/// A configuration whose one entry has these keys, and points at the fake.
fn config(gce: &FakeGce, mut keys: Value) -> Value {
    keys["provider"] = json!("gce");
    keys["endpoint"] = json!(gce.listener().url);
    json!({"refreshInterval": "300ms", "clouds": [keys]})
}

async fn serve(gce: &FakeGce, keys: Value) -> Server {
    Server::start(&config(gce, keys), &gce.env()).await
}

/// Whether `outrigger check` passes, and all that it prints.
async fn check(gce: &FakeGce, keys: Value) -> (bool, String) {
    let config = file(&config(gce, keys).to_string());
    let output = outrigger().args(["check", "--config"]).arg(config.path()).envs(gce.env()).output().await.unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}
