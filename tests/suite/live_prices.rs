//! What the fleet does with live prices, whichever cloud quotes them.

use serde_json::{Value, json};

use crate::{
    fakes::{
        Backend, Fake, GroupSpec, Shape,
        aws::{FakeAws, PRICE_POLICY, REGION},
        azure::{FakeAzure, retail::row},
    },
    pricing::{container, node_price, pod_price, template_of},
    support::{Expander, Server, k8s, option, pod, until},
};

const SMALL: &str = "Standard_D2s_v5";
const ON_DEMAND: &str = r#"market="on-demand""#;

/// `small` costs 0.1 and has three machines; `large` costs 0.2.
async fn azure() -> FakeAzure {
    let large = GroupSpec { shape: Shape::Large, ..GroupSpec::new("large") };
    FakeAzure::start(&[GroupSpec::new("small").size(3), large]).await
}

fn config(azure: &FakeAzure, prices: Value) -> Value {
    json!({"clouds": [azure.entry()], "prices": prices})
}

async fn serve(azure: &FakeAzure, prices: Value) -> Server {
    Server::start(&config(azure, prices), &azure.env()).await
}

async fn price(server: &Server, group: &str, origin: &str) -> Option<f64> {
    let labels = [format!(r#"group="{group}""#), format!(r#"origin="{origin}""#)];
    server.metric("outrigger_group_price_hourly", &[&labels[0], &labels[1]]).await
}

async fn until_live(server: &Server, group: &str, hourly: f64) {
    until(&format!("{group} costs {hourly}"), async || price(server, group, "live").await == Some(hourly)).await;
}

async fn failures(server: &Server) -> f64 {
    server.metric("outrigger_price_refresh_failures_total", &[ON_DEMAND]).await.unwrap()
}

async fn price_of_a_cpu(server: &Server) -> f64 {
    let pod = k8s::PodSpec { containers: vec![container("cpu", "1")], ..Default::default() };
    (pod_price(server, pod).await.unwrap() / 2.0 * 1e4).round() / 1e4
}

#[tokio::test]
async fn live_prices_are_off_until_turned_on_and_then_price_nodes_and_pods() {
    let azure = azure().await;
    let server = serve(&azure, json!({})).await;
    assert_eq!(server.metric("outrigger_price_refresh_failures_total", &[]).await, None);
    assert_eq!(azure.retail().downloads, 0);

    server.reconfigure(&config(&azure, json!({"live": true})).to_string()).await;
    until_live(&server, "small", 0.1).await;
    assert_eq!(node_price(&server, template_of("large")).await.unwrap(), 0.4);
    assert_eq!(price_of_a_cpu(&server).await, 0.0333);
    assert_eq!(server.metric("outrigger_group_cost_hourly", &[r#"currency="USD""#]).await, Some(0.1 * 3.0));
    assert_eq!(failures(&server).await, 0.0);
    assert_eq!(azure.retail().downloads, 1);
}

#[tokio::test]
async fn while_prices_are_denied_the_server_scales_at_the_configured_ones_and_says_so_once() {
    let azure = azure().await;
    azure.retail().replies = vec![(403, json!({})); 1000].into();
    let server = serve(&azure, json!({"live": true, "refreshInterval": "1s", "perCpu": 0.25, "perGiB": 0.125})).await;
    until("it has failed three times", async || failures(&server).await >= 3.0).await;
    server.increase("large", 1).await.unwrap();
    assert_eq!(price(&server, "small", "rates").await, Some(1.5));
    assert_eq!(server.metric("outrigger_prices_age_seconds", &[]).await, None);

    azure.retail().replies.clear();
    until_live(&server, "small", 0.1).await;
    server.until_logged("prices-succeed").await;
    assert_eq!(server.log().matches("prices-failed").count(), 1);
}

#[tokio::test]
async fn known_prices_outlast_failures_and_a_changed_entry_and_their_age_shows() {
    let azure = azure().await;
    let mut config = config(&azure, json!({"live": true, "refreshInterval": "1s"}));
    let server = Server::start(&config, &azure.env()).await;
    until_live(&server, "small", 0.1).await;
    config["clouds"][0]["priceEndpoint"] = "http://127.0.0.1:1".into();
    server.reconfigure(&config.to_string()).await;
    until("it has failed three times", async || failures(&server).await >= 3.0).await;
    assert_eq!(price(&server, "small", "live").await, Some(0.1));
    assert!(server.metric("outrigger_prices_age_seconds", &[ON_DEMAND]).await.unwrap() > 2.0);
}

#[tokio::test]
async fn a_size_that_vanishes_keeps_its_last_price_while_the_others_move() {
    let azure = azure().await;
    let server = serve(&azure, json!({"live": true, "refreshInterval": "1s"})).await;
    until_live(&server, "large", 0.2).await;
    azure.retail().rows = vec![row(SMALL, "", "", 0.15)];
    until_live(&server, "small", 0.15).await;
    assert_eq!(price(&server, "large", "live").await, Some(0.2));
    server.until_logged("Standard_D4s_v5 in westeurope is no longer quoted").await;
}

#[tokio::test]
async fn a_size_with_no_row_costs_its_capacity_at_the_configured_rates_or_has_no_price() {
    let azure = azure().await;
    azure.retail().rows = vec![row(SMALL, "", "", 0.1)];
    let server = serve(&azure, json!({"live": true})).await;
    until_live(&server, "small", 0.1).await;
    assert_eq!(node_price(&server, template_of("large")).await.unwrap(), 0.4, "twice the size, for two hours");
    server.until_logged("quotes no price for what it launches, and prices.perCpu").await;

    server.reconfigure(&config(&azure, json!({"live": true, "perCpu": 0.25, "perGiB": 0.125})).to_string()).await;
    assert_eq!(price(&server, "large", "rates").await, Some(3.0));
    assert_eq!(price(&server, "small", "live").await, Some(0.1));
    assert_eq!(price_of_a_cpu(&server).await, 0.25);
}

#[tokio::test]
async fn a_configured_price_wins_over_the_live_one() {
    let azure = azure().await;
    let mut config = config(&azure, json!({"live": true, "machineTypes": {SMALL: {"onDemand": 0.01}}}));
    let server = Server::start(&config, &azure.env()).await;
    until_live(&server, "large", 0.2).await;
    assert_eq!(price(&server, "small", "table").await, Some(0.01));
    config["overrides"] = json!([{"group": "large", "price": 0.02}]);
    server.reconfigure(&config.to_string()).await;
    until("the override counts", async || price(&server, "large", "override").await == Some(0.02)).await;
}

#[tokio::test]
async fn the_pricing_calls_answer_in_one_currency() {
    let azure = azure().await;
    azure.retail().rows.iter_mut().for_each(|row| row["currencyCode"] = "CNY".into());
    let server = serve(&azure, json!({"live": true})).await;
    until_live(&server, "large", 0.2).await;
    assert_eq!(server.metric("outrigger_group_price_hourly", &["large", r#"currency="CNY""#]).await, Some(0.2));
    assert_eq!(node_price(&server, template_of("large")).await.unwrap(), 0.4);

    let mut prices = json!({"live": true, "machineTypes": {SMALL: {"onDemand": 0.01}}});
    server.reconfigure(&config(&azure, prices.clone()).to_string()).await;
    assert_eq!(node_price(&server, template_of("small")).await.unwrap(), 0.02);
    assert_eq!(node_price(&server, template_of("large")).await.unwrap(), 0.04, "an estimate from the price in dollars");
    server.until_logged("in CNY, which is never compared with USD").await;

    prices["currency"] = "CNY".into();
    server.reconfigure(&config(&azure, prices).to_string()).await;
    assert_eq!(node_price(&server, template_of("large")).await.unwrap(), 0.4);
    assert_eq!(price_of_a_cpu(&server).await, 0.0333);
}

/// Spot groups of `m5.large` in three zones, of which the last does not sell it, and an on-demand group.
async fn aws() -> FakeAws {
    let spot = [("a", 0), ("b", 1), ("c", 2)].map(|(name, zone)| GroupSpec { zone, ..GroupSpec::new(name) });
    let aws = FakeAws::start(&[&spot[..], &[GroupSpec::new("on-demand")]].concat()).await;
    aws.edit(|account| {
        account.policy.extend(PRICE_POLICY.map(String::from));
        for group in spot {
            account.launch_template(&group.name)["instanceMarketOptions"] = json!({"marketType": "spot"});
        }
        account.prices.set_spot("m5.large", &format!("{REGION}a"), 0.0625);
        account.prices.set_spot("m5.large", &format!("{REGION}b"), 0.03125);
    });
    aws
}

async fn best_of(expander: &Expander, groups: &[&str]) -> Vec<String> {
    expander.best(groups.iter().map(|group| option(group, 1, &[pod("cpu=1")])).collect()).await.unwrap()
}

#[tokio::test]
async fn a_zone_that_does_not_sell_a_type_has_no_price_and_is_the_last_to_be_chosen() {
    let aws = aws().await;
    let config = json!({"clouds": [aws.entry()], "prices": {"live": true, "perCpu": 0.001, "perGiB": 0.001}});
    let expander = Expander::start(&config, &aws.env()).await;
    until_live(&expander.server, "a", 0.0625).await;
    let refusal = node_price(&expander.server, template_of("c")).await.unwrap_err();
    assert!(refusal.message().contains("does not sell what it launches in us-east-1c"), "{refusal}");
    assert_eq!(best_of(&expander, &["a", "b", "c"]).await, ["b"]);
    assert_eq!(best_of(&expander, &["c", "unknown"]).await, ["unknown"]);
    assert_eq!(best_of(&expander, &["c"]).await, ["c"]);
}

#[tokio::test]
async fn a_group_of_several_types_or_zones_costs_the_mean_of_the_smallest_that_have_a_price() {
    let aws = aws().await;
    aws.edit(|account| {
        account.group("a").zones = ["a", "b", "c"].map(|zone| format!("{REGION}{zone}")).into();
        let types = ["m5.large", "m5.xlarge", "m5a.large"];
        account.group("on-demand").mix(types.iter().map(|name| json!({"InstanceType": name})).collect());
    });
    let mut config = json!({"clouds": [aws.entry()], "prices": {"live": true}});
    let server = Server::start(&config, &aws.env()).await;
    until_live(&server, "a", (0.0625 + 0.03125) / 2.0).await;
    until_live(&server, "on-demand", 0.096).await;
    config["prices"]["machineTypes"] = json!({"m5a.large": {"onDemand": 0.1}});
    server.reconfigure(&config.to_string()).await;
    assert_eq!(price(&server, "on-demand", "mixed").await, Some((0.096 + 0.1) / 2.0));
}

#[tokio::test]
async fn a_price_call_that_hangs_delays_neither_readiness_nor_a_scale_up_nor_a_mended_entry() {
    let (azure, hung) = (azure().await, azure().await);
    hung.listener().set_hung(true);
    let mended = config(&azure, json!({"live": true}));
    let mut config = mended.clone();
    config["clouds"][0]["priceEndpoint"] = json!(hung.listener().url);
    let server = Server::start(&config, &azure.env()).await;
    until("the call hangs", async || hung.listener().requests("prices") > 0).await;
    server.increase("large", 1).await.unwrap();
    server.running("large", 1).await;
    assert_eq!(price(&server, "small", "live").await, None);
    server.reconfigure(&mended.to_string()).await;
    until_live(&server, "small", 0.1).await;
}

#[tokio::test]
async fn a_new_group_is_priced_without_waiting_for_the_others_to_be_due() {
    let aws = aws().await;
    let config = json!({"refreshInterval": "300ms", "clouds": [aws.entry()], "prices": {"live": true}});
    let server = Server::start(&config, &aws.env()).await;
    until_live(&server, "on-demand", 0.096).await;
    aws.edit(|account| {
        account.add(&GroupSpec { shape: Shape::Large, ..GroupSpec::new("new") });
    });
    until_live(&server, "new", 0.192).await;
    assert_eq!(aws.calls("GetProducts"), 2);
}

#[tokio::test]
async fn the_expander_keeps_the_best_in_each_currency() {
    let (aws, azure) = (aws().await, azure().await);
    azure.retail().rows.iter_mut().for_each(|row| row["currencyCode"] = "CNY".into());
    let mut clouds = [aws.entry(), azure.entry()];
    clouds[1]["name"] = "cn".into();
    let config = json!({"clouds": clouds, "prices": {"live": true}});
    let expander = Expander::start(&config, &[aws.env(), azure.env()].concat()).await;
    until_live(&expander.server, "a", 0.0625).await;
    until_live(&expander.server, "cn/small", 0.1).await;
    assert_eq!(best_of(&expander, &["a", "b", "cn/large", "cn/small"]).await, ["b", "cn/small"]);
}
