//! Live prices, on demand and spot.

use serde_json::{Value, json};

use super::{POOL, pool};
use crate::{
    fakes::{
        Backend, Fake, GroupSpec,
        aws::{Account, FakeAws, Fault, PRICE_POLICY, WINDOWS_IMAGE, WINDOWS_LICENCE},
    },
    pricing::{node_price, template_of},
    support::{Server, repository_file, until},
};

const SPOT: &str = "spot";
const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];

/// An account in `region` with [`POOL`] on demand, and [`SPOT`] at 0.04.
async fn account_in(region: &str, prepare: impl FnOnce(&mut Account)) -> FakeAws {
    let aws = FakeAws::start(&[]).await;
    aws.edit(|account| {
        account.region = region.into();
        account.policy.extend(PRICE_POLICY.map(String::from));
        account.add(&pool());
        add_spot(account, SPOT, 0);
        account.prices.set_spot("m5.large", &format!("{region}a"), 0.04);
        prepare(account);
    });
    aws
}

async fn account(prepare: impl FnOnce(&mut Account)) -> FakeAws {
    account_in("us-east-1", prepare).await
}

fn add_spot(account: &mut Account, name: &str, zone: usize) {
    account.add(&GroupSpec { zone, ..GroupSpec::new(name) });
    account.launch_template(name)["instanceMarketOptions"] = json!({"marketType": "spot"});
}

fn config(aws: &FakeAws) -> Value {
    json!({"refreshInterval": "300ms", "clouds": [aws.entry()], "prices": {"live": true, "refreshInterval": "1s"}})
}

async fn serve(aws: &FakeAws) -> Server {
    Server::start(&config(aws), &aws.env()).await
}

async fn price(server: &Server, group: &str, origin: &str) -> Option<f64> {
    let labels = [format!(r#"group="{group}""#), format!(r#"origin="{origin}""#)];
    server.metric("outrigger_group_price_hourly", &[&labels[0], &labels[1]]).await
}

async fn until_live(server: &Server, group: &str, hourly: f64) {
    let is_right = async || price(server, group, "live").await.is_some_and(|price| (price - hourly).abs() < 1e-9);
    until(&format!("{group} costs {hourly}"), is_right).await;
}

async fn until_failed(server: &Server, market: &str, times: usize) {
    let label = format!(r#"market="{market}""#);
    let failures = async || server.metric("outrigger_price_refresh_failures_total", &[&label]).await;
    until(&format!("{market} has failed {times} times"), async || failures().await >= Some(times as f64)).await;
}

#[tokio::test]
async fn of_a_types_many_products_the_plain_one_counts_on_either_system_and_on_metal() {
    let aws = account(|account| {
        account.add(&GroupSpec::new("windows"));
        add_spot(account, "windows-spot", 0);
        for group in ["windows", "windows-spot"] {
            account.launch_template(group)["imageId"] = json!(WINDOWS_IMAGE);
        }
        account.add(&GroupSpec::new("metal"));
        account.launch_template("metal")["instanceType"] = json!("m5.metal");
        add_type(account, "m5.metal", 4.608);
    })
    .await;
    let server = serve(&aws).await;
    until_live(&server, POOL, 0.096).await;
    until_live(&server, "metal", 4.608).await;
    until_live(&server, "windows", 0.096 + WINDOWS_LICENCE).await;
    until_live(&server, "windows-spot", 0.04 + WINDOWS_LICENCE).await;
    assert_eq!(node_price(&server, template_of(POOL)).await.unwrap(), 2.0 * 0.096);
    for call in ["GetProducts", "DescribeSpotPriceHistory"] {
        assert!(server.metric("outrigger_cloud_calls_total", &[call]).await > Some(0.0), "{call}");
    }
}

fn add_type(account: &mut Account, name: &str, hourly: f64) {
    let description = json!({"instanceType": name, "vCpuInfo": {"defaultVCpus": 2}, "memoryInfo": {"sizeInMiB": 8192}});
    account.instance_types.push(description);
    account.prices.on_demand.insert(name.into(), hourly);
}

#[tokio::test]
async fn many_types_are_read_in_pages_which_begin_again_if_a_token_expires() {
    let names: Vec<_> = (0..250).map(|n| format!("x{n:03}.large")).collect();
    let aws = account(|account| {
        (1..).zip(&names).for_each(|(n, name)| add_type(account, name, f64::from(n)));
        account.group(POOL).mix(names.iter().step_by(8).map(|name| json!({"InstanceType": name})).collect());
        account.next("GetProducts", Fault::After(Box::new(|_| {})));
        account.next("GetProducts", Fault::Reply(400, json!({"__type": "ExpiredNextTokenException"}).to_string()));
    })
    .await;
    let server = Server::start(&json!({"clouds": [aws.entry()], "prices": {"live": true}}), &aws.env()).await;
    until_live(&server, POOL, 125.0).await;
    assert_eq!(aws.calls("GetProducts"), 2 + 6);
    assert_eq!(server.metric("outrigger_price_refresh_failures_total", &[]).await, Some(0.0));
}

#[tokio::test]
async fn each_zone_has_its_newest_spot_price_across_pages_and_a_zone_with_none_sells_none() {
    let aws = account(|account| {
        add_spot(account, "second", 1);
        add_spot(account, "third", 2);
        for (zone, hourly) in [(1, 0.09), (0, 0.01), (1, 0.05), (0, 0.03)] {
            account.prices.set_spot("m5.large", ZONES[zone], hourly);
        }
    })
    .await;
    let server = serve(&aws).await;
    until_live(&server, SPOT, 0.03).await;
    until_live(&server, "second", 0.05).await;
    let refusal = node_price(&server, template_of("third")).await.unwrap_err();
    assert!(refusal.message().contains("does not sell"), "{refusal}");

    aws.edit(|account| {
        account.prices.set_spot("m5.large", ZONES[0], 0.0);
        account.prices.set_spot("m5.large", ZONES[1], 0.02);
    });
    until_live(&server, "second", 0.02).await;
    assert_eq!(price(&server, SPOT, "live").await, Some(0.03));
}

#[tokio::test]
async fn a_zone_that_an_answer_leaves_out_keeps_its_last_price() {
    let aws = account(|account| account.prices.set_spot("m5.large", ZONES[1], 0.05)).await;
    let server = serve(&aws).await;
    until_live(&server, SPOT, 0.04).await;
    aws.edit(|account| account.prices.forget_spot(ZONES[0]));
    server.event("", "warning", "no longer quoted in us-east-1a").await;
    assert_eq!(price(&server, SPOT, "live").await, Some(0.04));
}

#[tokio::test]
async fn the_table_goes_by_what_a_group_would_launch_next_and_the_rates_price_the_types_that_it_lacks() {
    let aws = account(|account| {
        let base = account.add(&GroupSpec::new("base")).mix(json!([{"InstanceType": "m5.xlarge"}]));
        base.fields["MixedInstancesPolicy"]["InstancesDistribution"] =
            json!({"OnDemandBaseCapacity": 2, "OnDemandPercentageAboveBaseCapacity": 0});
        account.add(&GroupSpec::new("mixed")).mix(json!([{"InstanceType": "m5.large"}, {"InstanceType": "m5.xlarge"}]));
    })
    .await;
    let mut config = config(&aws);
    config["prices"] = json!({"machineTypes": {"m5.xlarge": {"onDemand": 8, "spot": 3}}, "perCpu": 1, "perGiB": 0.25});
    let server = Server::start(&config, &aws.env()).await;
    assert_eq!(price(&server, "base", "table").await, Some(8.0));
    assert_eq!(price(&server, "mixed", "rates").await.map(f64::round), Some(4.0));

    let mut node = template_of("mixed");
    node.labels.insert("node.kubernetes.io/instance-type".into(), "m5.large".into());
    let hourly = node_price(&server, node).await.unwrap() / 2.0;
    assert!((3.8..=4.0).contains(&hourly), "{hourly}");
}

#[tokio::test]
async fn a_group_is_priced_in_the_market_that_comes_next_or_as_their_blend() {
    let rows =
        [("all", 0, 0, 0.04), ("blended", 0, 25, 0.054), ("above-base", 1, 0, 0.04), ("below-base", 2, 0, 0.096)];
    let aws = account(|account| {
        for (name, base, share, _) in rows {
            let group = account.add(&GroupSpec::new(name).size(1)).mix(json!([]));
            group.fields["MixedInstancesPolicy"]["InstancesDistribution"] =
                json!({"OnDemandBaseCapacity": base, "OnDemandPercentageAboveBaseCapacity": share});
        }
        account.add(&GroupSpec::new("placed")).fields["PlacementGroup"] = json!("close");
    })
    .await;
    let server = serve(&aws).await;
    for (name, _, _, hourly) in rows {
        until_live(&server, name, hourly).await;
    }
    until_live(&server, "placed", 0.096).await;
}

#[tokio::test]
async fn govcloud_is_asked_only_for_spot_prices_and_says_so_once() {
    let aws = account_in("us-gov-west-1", |_| {}).await;
    let mut config = config(&aws);
    config["prices"]["machineTypes"] = json!({"m5.large": {"onDemand": 0.121}});
    let server = Server::start(&config, &aws.env()).await;
    until_live(&server, SPOT, 0.04).await;
    until_failed(&server, "on-demand", 3).await;
    assert_eq!(price(&server, POOL, "table").await, Some(0.121));
    assert_eq!((aws.calls("GetProducts"), server.log().matches("no API for on-demand prices").count()), (0, 1));
}

#[tokio::test]
async fn while_on_demand_prices_are_denied_they_stay_and_age_and_spot_prices_move() {
    let aws = account(|_| {}).await;
    let server = serve(&aws).await;
    until_live(&server, POOL, 0.096).await;
    aws.edit(|account| account.policy.remove("pricing:GetProducts"));
    until_failed(&server, "on-demand", 3).await;
    aws.edit(|account| account.prices.set_spot("m5.large", ZONES[0], 0.05));
    until_live(&server, SPOT, 0.05).await;
    assert_eq!(price(&server, POOL, "live").await, Some(0.096));
    assert!(server.metric("outrigger_prices_age_seconds", &["on-demand"]).await > Some(2.0));
    server.until_logged("allow pricing:GetProducts").await;
}

#[tokio::test]
async fn while_the_price_endpoint_does_not_answer_the_server_is_ready_and_scales() {
    let (aws, silent) = (account(|_| {}).await, FakeAws::start(&[]).await);
    silent.listener().set_hung(true);
    let mut config = config(&aws);
    config["clouds"][0]["priceEndpoint"] = json!(silent.listener().url);
    let server = Server::start(&config, &aws.env()).await;
    server.increase(POOL, 1).await.unwrap();
    server.running(POOL, 1).await;
    until_live(&server, SPOT, 0.04).await;
    assert_eq!((price(&server, POOL, "live").await, aws.calls("GetProducts")), (None, 0));
}

#[tokio::test]
async fn a_reply_that_is_no_whole_price_list_fails_the_refresh_and_takes_no_price_away() {
    let cut = r#"{"PriceList": ["{}", "#;
    let unlisted = "<DescribeSpotPriceHistoryResponse></DescribeSpotPriceHistoryResponse>";
    let circling = json!({"PriceList": [], "NextToken": "again"}).to_string();
    let aws = account(|_| {}).await;
    let server = serve(&aws).await;
    until_live(&server, POOL, 0.096).await;
    until_live(&server, SPOT, 0.04).await;
    aws.edit(|account| {
        for body in [r#"{"message": "down"}"#, cut, "<html></html>", &circling, &circling] {
            account.next("GetProducts", Fault::Reply(200, body.into()));
        }
        for body in [unlisted, "<DescribeSpotPriceHistoryResponse><spotPriceHistorySet>"] {
            account.next("DescribeSpotPriceHistory", Fault::Reply(200, body.into()));
        }
    });
    until_failed(&server, "on-demand", 4).await;
    until_failed(&server, "spot", 2).await;
    assert_eq!([price(&server, POOL, "live").await, price(&server, SPOT, "live").await], [Some(0.096), Some(0.04)]);
}

#[tokio::test]
async fn a_product_that_is_free_malformed_or_not_asked_for_is_passed_over() {
    let product = |status, amount| {
        let terms =
            json!({"OnDemand": {"a": {"priceDimensions": {"b": {"unit": "Hrs", "pricePerUnit": {"USD": amount}}}}}});
        let attributes = json!({"instanceType": "m5.large", "capacitystatus": status});
        json!({"product": {"attributes": attributes}, "terms": terms}).to_string()
    };
    let listed =
        ["{".into(), product("Used", "0.5"), product("Unused", "0.9"), product("Used", "0"), product("Used", "inf")];
    let aws =
        account(|account| account.next("GetProducts", Fault::Reply(200, json!({"PriceList": listed}).to_string())));
    let aws = aws.await;
    let server = Server::start(&json!({"clouds": [aws.entry()], "prices": {"live": true}}), &aws.env()).await;
    until_live(&server, POOL, 0.5).await;
}

#[tokio::test]
async fn any_region_is_found_by_its_code_at_a_price_region_that_can_be_chosen() {
    for (region, chosen, asked_in) in [
        ("xx-new-9", None, "us-east-1"),
        ("eu-central-1", None, "eu-central-1"),
        ("ap-northeast-1", None, "us-east-1"),
        ("ap-south-1", Some("us-east-1"), "us-east-1"),
    ] {
        let aws = account_in(region, |account| _ = account.prices.forbidden_regions.insert("ap-south-1")).await;
        let mut config = config(&aws);
        config["clouds"][0]["priceRegion"] = json!(chosen);
        until_live(&Server::start(&config, &aws.env()).await, POOL, 0.096).await;
        assert_eq!(aws.edit(|account| account.prices.asked_in[0].clone()), asked_in, "{region}");
    }
}

#[tokio::test]
async fn chinas_prices_are_in_yuan_and_never_compared_with_dollars() {
    let aws = account_in("cn-north-1", |_| {}).await;
    let mut config = config(&aws);
    config["prices"]["currency"] = json!("USD");
    let server = Server::start(&config, &aws.env()).await;
    for (group, hourly) in [(POOL, 0.096), (SPOT, 0.04)] {
        until_live(&server, group, hourly).await;
        assert_ne!(node_price(&server, template_of(group)).await.unwrap(), 2.0 * hourly);
        server.until_logged("in CNY, which is never compared with USD").await;
    }
}

#[tokio::test]
async fn a_savings_plan_in_the_table_makes_on_demand_cheaper_than_live_spot() {
    let aws = account(|_| {}).await;
    let mut config = config(&aws);
    config["prices"]["machineTypes"] = json!({"m5.large": {"onDemand": 0.03}});
    let server = Server::start(&config, &aws.env()).await;
    until_live(&server, SPOT, 0.04).await;
    assert_eq!(node_price(&server, template_of(POOL)).await.unwrap(), 2.0 * 0.03);
}

#[test]
fn the_prices_policy_allows_just_what_prices_need() {
    let text = std::fs::read_to_string(repository_file("deploy/aws/policy-prices.json")).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["Statement"][0]["Action"], json!(PRICE_POLICY));
}

#[tokio::test]
async fn a_mixed_group_costs_what_it_launches_first_of_the_size_that_its_template_has() {
    let rows = [("prioritized", 3.0), ("lowest-price", 1.0), ("unheard-of", 2.0)];
    let aws = account(|account| {
        for (strategy, _) in rows {
            let types = json!(["m5.xlarge", "m5a.large", "m5.large"].map(|name| json!({"InstanceType": name})));
            account.add(&GroupSpec::new(strategy)).mix(types).fields["MixedInstancesPolicy"]["InstancesDistribution"] =
                json!({"OnDemandAllocationStrategy": strategy});
        }
    })
    .await;
    let table = json!({"m5.xlarge": {"onDemand": 9}, "m5a.large": {"onDemand": 3}, "m5.large": {"onDemand": 1}});
    let server = Server::start(&json!({"clouds": [aws.entry()], "prices": {"machineTypes": table}}), &aws.env()).await;
    for (strategy, hourly) in rows {
        assert_eq!(price(&server, strategy, "table").await, Some(hourly), "{strategy}");
    }
}

#[tokio::test]
async fn an_empty_price_list_is_a_failure_and_is_asked_for_again() {
    let aws = account(|account| account.next("GetProducts", Fault::Reply(200, r#"{"PriceList": []}"#.into()))).await;
    let server = Server::start(&json!({"clouds": [aws.entry()], "prices": {"live": true}}), &aws.env()).await;
    until_failed(&server, "on-demand", 1).await;
    until_live(&server, POOL, 0.096).await;
}

#[tokio::test]
async fn a_malformed_spot_price_is_no_sign_that_none_is_sold_and_one_that_is_kept_grows_old() {
    let aws = account(|account| {
        add_spot(account, "odd", 1);
        account.prices.set_spot("m5.large", ZONES[1], -1.0);
    })
    .await;
    let server = serve(&aws).await;
    until_live(&server, SPOT, 0.04).await;
    let groups = server.json(&["groups"]).await;
    assert!(groups[0]["noPrice"].as_str().unwrap().contains("quotes no price"), "{groups}");

    aws.edit(|account| {
        account.prices.set_spot("m5.large", ZONES[0], -1.0);
        account.prices.set_spot("m5.large", ZONES[1], 0.05);
    });
    let age = async || server.metric("outrigger_prices_age_seconds", &[r#"market="spot""#]).await;
    until("the kept price is older than any read", async || age().await > Some(5.0)).await;
}
