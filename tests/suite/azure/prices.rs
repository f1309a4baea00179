//! Reading the Retail Prices API. What the fleet does with its prices is in `live_prices.rs`.

use serde_json::{Value, json};

use super::{config_with, pool_of};
use crate::{
    fakes::{
        Backend, Fake, GroupSpec,
        azure::{FakeAzure, retail::row},
    },
    pricing::{node_price, template_of},
    support::{Server, until},
};

const SIZE: &str = "Standard_D2s_v5";

/// What the configured rates make of that size. It is far from any live price.
const AT_THE_RATES: f64 = 2.0 * 100.0 + 8.0 * 10.0;

async fn serve(azure: &FakeAzure, keys: Value) -> Server {
    let prices = json!({"live": true, "perCpu": 100, "perGiB": 10});
    Server::start(&with(config_with(azure, keys), "prices", prices), &azure.env()).await
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

async fn hourly(server: &Server, id: &str) -> f64 {
    node_price(server, template_of(id)).await.unwrap() / 2.0
}

async fn live_price(server: &Server, id: &str) -> f64 {
    let labels = [&format!("group=\"{id}\""), "origin=\"live\""];
    until(&format!("{id} has a live price"), async || {
        server.metric("outrigger_group_price_hourly", &labels).await.is_some()
    })
    .await;
    hourly(server, id).await
}

#[tokio::test]
async fn both_markets_and_both_systems_get_their_own_price_from_one_download_with_no_credentials() {
    let sets = [("a", false, false, 0.1), ("b", true, false, 0.02), ("c", false, true, 0.19), ("d", true, true, 0.07)];
    let azure = FakeAzure::start(&sets.map(|(name, ..)| GroupSpec::new(name))).await;
    azure.retail().rows.clear();
    azure.retail().page_size = 2;
    for (name, spot, windows, price) in sets {
        let disk = json!({"osType": if windows { "Windows" } else { "Linux" }});
        let profile = json!({"priority": if spot { "Spot" } else { "Regular" }, "storageProfile": {"osDisk": disk}});
        azure.set(name).overlay = json!({"properties": {"virtualMachineProfile": profile}});
        azure.retail().rows.push(row(
            SIZE,
            if spot { " Spot" } else { "" },
            if windows { " Windows" } else { "" },
            price,
        ));
    }
    azure.set("a").vm_size = SIZE.to_lowercase();
    let server = serve(&azure, json!({})).await;
    for (name, .., price) in sets {
        assert_eq!(live_price(&server, name).await, price, "{name}");
    }
    let retail = azure.retail();
    assert_eq!((retail.downloads, retail.was_sent_credentials), (1, false));
}

#[tokio::test]
async fn the_smallest_size_of_a_mix_counts_even_if_its_stock_is_its_own() {
    let azure = pool_of(0).await;
    let mix = json!({"vmSizes": [{"name": SIZE}, {"name": "Standard_D4s_v5"}]});
    azure.set("pool").overlay =
        json!({"sku": {"name": "Mix"}, "properties": {"skuProfile": mix, "singlePlacementGroup": true}});
    assert_eq!(live_price(&serve(&azure, json!({})).await, "pool").await, 0.1);
}

#[tokio::test]
async fn the_linux_row_is_found_among_the_others_in_any_order() {
    let mut rows = vec![
        with(row(SIZE, "", "", 0.1), "isPrimaryMeterRegion", json!(false)),
        row(SIZE, "", " Cloud Services", 0.19),
        row(SIZE, "", " CloudServices", 0.19),
        row(SIZE, "", " Windows VM", 0.19),
        row(SIZE, "", " Srs Win", 0.19),
        row(SIZE, " Low Priority", "", 0.02),
        row(SIZE, " - Free", "", 0.0),
        with(row(SIZE, "", "", 0.3), "effectiveEndDate", json!("2022-01-01T00:00:00Z")),
        with(row(SIZE, "", "", 0.3), "effectiveStartDate", json!("2999-01-01T00:00:00Z")),
        with(row(SIZE, "", "", 0.3), "retailPrice", json!("dear")),
    ];
    for _ in 0..2 {
        let azure = pool_of(0).await;
        azure.retail().rows = rows.clone();
        assert_eq!(live_price(&serve(&azure, json!({})).await, "pool").await, 0.1);
        rows.reverse();
    }
}

#[tokio::test]
async fn rows_that_the_filter_should_have_left_out_do_not_count_and_a_primary_meter_wins() {
    let azure = pool_of(0).await;
    let items = json!([
        with(row(SIZE, "", "", 0.3), "isPrimaryMeterRegion", json!(false)),
        row(SIZE, "", "", 0.1),
        with(row(SIZE, "", "", 0.3), "armRegionName", json!("eastus")),
        with(row(SIZE, "", "", 9.0), "type", json!("Reservation")),
    ]);
    azure.retail().replies.push_back((200, json!({"Items": items, "NextPageLink": null})));
    assert_eq!(live_price(&serve(&azure, json!({})).await, "pool").await, 0.1);
}

#[tokio::test]
async fn a_size_that_has_only_a_windows_row_has_no_linux_price() {
    let azure = pool_of(0).await;
    azure.retail().rows = vec![row(SIZE, "", " Windows", 0.19)];
    let server = serve(&azure, json!({})).await;
    server.until_logged("Standard_D2s_v5 has no on-demand price").await;
    assert_eq!(hourly(&server, "pool").await, AT_THE_RATES);
}

#[tokio::test]
async fn a_list_that_is_not_whole_gives_no_price_and_says_why() {
    let page = |next: &str| (200, json!({"Items": [row(SIZE, "", "", 0.1)], "NextPageLink": next}));
    let elsewhere = pool_of(0).await;
    for (replies, says) in [
        (vec![page("?$skip=1"), (200, json!({"Error": {"Code": "BadRequest"}}))], "not a page of retail prices"),
        (vec![page("?$skip=1"), (429, json!({}))], "429"),
        (vec![page("?$skip=1")], "pages do not end"),
        (vec![page(&format!("{}/api/retail/prices", elsewhere.listener().url))], "the next page of prices is at"),
        (vec![(200, json!({"Items": [], "NextPageLink": null}))], "has no VMs in westeurope"),
    ] {
        let azure = pool_of(0).await;
        azure.retail().replies = replies.into_iter().cycle().take(1000).collect();
        let server = serve(&azure, json!({})).await;
        server.until_logged(says).await;
        assert_eq!(hourly(&server, "pool").await, AT_THE_RATES, "{says}");
    }
    assert_eq!(elsewhere.retail().downloads, 0);
}

#[tokio::test]
async fn prices_go_to_their_own_endpoint_or_else_to_the_entrys() {
    let (azure, other) = (pool_of(0).await, pool_of(0).await);
    other.retail().rows = vec![row(SIZE, "", "", 0.5)];
    other.serve_full_price_list();
    for (endpoint, price) in [(json!(other.listener().url), 0.5), (Value::Null, 0.1)] {
        assert_eq!(live_price(&serve(&azure, json!({"priceEndpoint": endpoint})).await, "pool").await, price);
    }
}

#[tokio::test]
async fn a_national_cloud_is_not_asked_for_prices() {
    let azure = pool_of(0).await;
    azure.arm().audience = "https://management.usgovcloudapi.net";
    let server = serve(&azure, json!({"cloud": "AzureUSGovernmentCloud", "priceEndpoint": null})).await;
    server.until_logged("only Azure's public cloud has a price API").await;
    assert_eq!(hourly(&server, "pool").await, AT_THE_RATES);
    assert_eq!(azure.retail().downloads, 0);
}
