//! The AWS backend, through the real SDK.

mod access;
mod discovery;
mod groups;
mod interop;
mod launches;
mod launching;
mod replies;
mod templates;
mod writes;

use serde_json::json;

use crate::{
    fakes::{
        Backend, Fake, GroupSpec, Truth,
        aws::{Account, FakeAws},
    },
    support::Server,
};

crate::contract::suite!(FakeAws, over_http);

/// The one group of most tests.
const POOL: &str = "pool";

fn pool() -> GroupSpec {
    GroupSpec::new(POOL)
}

/// A server on an account with these groups, once `prepare` has had its way.
async fn serve(groups: &[GroupSpec], prepare: impl FnOnce(&mut Account)) -> (FakeAws, Server) {
    let aws = FakeAws::start(groups).await;
    aws.edit(prepare);
    let server = Server::on(&aws).await;
    (aws, server)
}

/// A server that learns nothing from the cloud, within a test's patience, unless a write makes it look.
async fn serve_seldom_refreshed(group: GroupSpec) -> (FakeAws, Server) {
    let aws = FakeAws::start(&[group]).await;
    let server = Server::start(&json!({"refreshInterval": "2m", "clouds": [aws.entry()]}), &aws.env()).await;
    (aws, server)
}

fn truth(aws: &FakeAws) -> Truth {
    aws.truth(POOL)
}

fn resizes(aws: &FakeAws) -> Vec<u32> {
    aws.edit(|account| account.group(POOL).resizes.clone())
}

fn terminates(aws: &FakeAws) -> usize {
    aws.edit(|account| account.group(POOL).terminates.len())
}

async fn bounds(server: &Server, group: &str) -> (i32, i32) {
    let group = server.group(group).await;
    (group.min_size, group.max_size)
}
