//! Peak memory with 5,000 machines in 200 groups, while a price list as large as the real one is loaded twice.

use serde_json::json;
use tokio::time::Instant;

use crate::{
    fakes::{self, Fake, GroupSpec},
    load::{autoscaler_loop, mebibytes},
    support::{Server, until},
};

const GROUPS: usize = 200;
const SIZE: u32 = 25;

pub async fn run() {
    println!(
        "\n| Cloud | Pages | Time to load | Peak before | Peak memory | Data at the end |\n|---|---|---|---|---|---|"
    );
    #[cfg(feature = "aws")]
    measure("AWS", "GetProducts", fill_aws).await;
    #[cfg(feature = "azure")]
    measure("Azure", "ListRetailPrices", fakes::azure::FakeAzure::serve_full_price_list).await;
    #[cfg(feature = "gce")]
    measure("GCE", "skus.list", fakes::gce::FakeGce::serve_full_price_list).await;
}

/// Lists 1,400 types, and has the groups use enough of them that the whole region is asked for.
#[cfg(feature = "aws")]
fn fill_aws(aws: &fakes::aws::FakeAws) {
    aws.edit(|account| {
        account.policy.extend(fakes::aws::PRICE_POLICY.map(String::from));
        account.prices.on_demand.extend((0..1400).map(|n| (format!("x{n}.large"), 0.1)));
        for n in 0..GROUPS {
            let name = format!("x{n}.large");
            account.launch_template(&format!("pool-{n}"))["instanceType"] = json!(name);
            account.instance_types.push(json!({
                "instanceType": name, "processorInfo": {"supportedArchitectures": ["x86_64"]},
                "vCpuInfo": {"defaultVCpus": 2}, "memoryInfo": {"sizeInMiB": 8192},
            }));
        }
    });
}

async fn measure<F: Fake>(name: &str, call: &str, fill: impl FnOnce(&F)) {
    let groups: Vec<_> =
        (0..GROUPS).map(|n| GroupSpec { max: 50, ..GroupSpec::new(&format!("pool-{n}")).size(SIZE) }).collect();
    let cloud = F::start(&groups).await;
    fill(&cloud);
    let mut config = json!({"clouds": [cloud.entry()]});
    let server = Server::start(&config, &cloud.env()).await;
    let has_templates = async || server.metric("outrigger_group_has_template", &[]).await == Some(GROUPS as f64);
    until("every group has a template", has_templates).await;
    for call in autoscaler_loop(&server).await {
        call.time(&server).await;
    }
    let (before, began) = (mebibytes(&server, "VmHWM"), Instant::now());

    config["prices"] = json!({"live": true});
    server.reconfigure(&config.to_string()).await;
    let age = async || server.metric("outrigger_prices_age_seconds", &[]).await;
    until("prices are loaded", async || age().await.is_some()).await;
    let (took, loaded) = (began.elapsed(), Instant::now());
    let pages = server.metric("outrigger_cloud_calls_total", &[call]).await.unwrap();
    assert_eq!(server.admin_get("/metrics").await.1.matches(r#"origin="live""#).count(), GROUPS);

    config["prices"]["refreshInterval"] = json!("1s");
    server.reconfigure(&config.to_string()).await;
    until("they are loaded again", async || loaded.elapsed().as_secs_f64() > age().await.unwrap()).await;
    let [peak, data] = ["VmHWM", "RssAnon"].map(|field| mebibytes(&server, field));
    println!("| {name} | {pages} | {took:.1?} | {before:.1} MiB | {peak:.1} MiB | {data:.1} MiB |");
}
