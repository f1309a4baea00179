//! Odd documents and refused tokens.

use serde_json::json;

use super::{pool_of, serve_with};
use crate::{
    fakes::{
        Backend, Fake, GroupSpec,
        azure::{Call, FakeAzure, Fault},
    },
    support::Server,
};

#[tokio::test]
async fn a_set_that_cannot_be_read_fails_alone_and_is_not_gone() {
    for overlay in [json!({"sku": {"capacity": "two"}}), json!({"tags": "none"})] {
        let azure = FakeAzure::start(&["odd", "pool"].map(|name| GroupSpec::new(name).size(2))).await;
        for set in ["odd", "pool"] {
            azure.set(set).tags.insert("ours".into(), "yes".into());
        }
        let server = serve_with(&azure, json!({"nodes": [], "autoDiscovery": ["label:ours=yes,min=0,max=9"]})).await;
        azure.set("odd").overlay = overlay;
        server.until_logged("scale set odd cannot be read").await;
        server.increase("pool", 1).await.unwrap();
        server.running("pool", 3).await;
        assert_eq!((server.group_ids().await.len(), server.target("odd").await), (2, 2));
    }
}

#[tokio::test]
async fn a_refused_token_is_replaced_and_fails_no_increase() {
    let azure = pool_of(0).await;
    let server = Server::on(&azure).await;
    azure.spoil(Call::UpdateScaleSet, 1, Fault::Refuse(401, ("ExpiredAuthenticationToken", "It has expired.")));
    server.increase("pool", 2).await.unwrap();
    server.running("pool", 2).await;
    assert_eq!(azure.listener().requests("/msi/token"), 2);
}
