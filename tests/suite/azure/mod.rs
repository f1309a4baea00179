//! The Azure backend, through its SDK, against a fake of Resource Manager.

mod credentials;
mod growing;
mod limits;
mod prices;
mod reading;
mod replies;
mod shrinking;
mod spot;
mod templates;

use std::process::Output;

use serde_json::{Value, json};

use crate::{
    fakes::{Backend, GroupSpec, azure::FakeAzure},
    support::{Server, outrigger},
};

crate::contract::suite!(FakeAzure, over_http);

/// A cloud with one scale set, called `pool`.
async fn pool_of(size: u32) -> FakeAzure {
    FakeAzure::start(&[GroupSpec { max: 300, ..GroupSpec::new("pool").size(size) }]).await
}

/// The fake's own entry, with these keys on top.
fn config_with(azure: &FakeAzure, keys: Value) -> Value {
    let mut entry = azure.entry();
    entry.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    json!({"refreshInterval": "300ms", "clouds": [entry]})
}

async fn serve_with(azure: &FakeAzure, keys: Value) -> Server {
    Server::start(&config_with(azure, keys), &azure.env()).await
}

/// Whether `outrigger check` passes, and all that it prints.
async fn check(config: &Value, env: &[(String, String)]) -> (bool, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    let run = outrigger().args(["check", "--config"]).arg(file.path()).envs(env.iter().cloned()).output();
    let Output { status, stdout, stderr } = run.await.unwrap();
    (status.success(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

async fn assert_check_fails(config: &Value, env: &[(String, String)], says: &str) -> String {
    let (passed, report) = check(config, env).await;
    assert!(!passed && report.contains(says), "expected {says:?} in:\n{report}");
    report
}
