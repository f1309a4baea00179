//! Live prices, from the Cloud Billing catalogue.

use serde_json::{Value, json};

use super::{credentials::key, file, pool};
use crate::{
    fakes::{
        Backend, GroupSpec,
        gce::{FakeGce, Fault, Identity, Trouble, kube_env, sku, template},
    },
    pricing::{node_price, template_of},
    support::{Server, until},
};

/// Far from any live price, so that it shows when the configured rates are used.
const PER_CPU: f64 = 100.0;

async fn serve(gce: &FakeGce, entry: Value) -> Server {
    let prices = json!({"live": true, "perCpu": PER_CPU, "perGiB": 10, "perGpu": 1000});
    Server::start(&json!({"refreshInterval": "300ms", "clouds": [entry], "prices": prices}), &gce.env()).await
}

fn machine(name: &str) -> Value {
    template(name, 100, "")
}

fn with(mut properties: Value, key: &str, value: Value) -> Value {
    properties[key] = value;
    properties
}

fn spot(properties: Value) -> Value {
    with(properties, "scheduling", json!({"provisioningModel": "SPOT"}))
}

/// The SKUs of a family's cores and memory.
fn family(stem: &str, core: f64, gib: f64) -> Vec<Value> {
    vec![
        sku(&format!("{stem} Core running in Iowa"), "h", core),
        sku(&format!("{stem} Ram running in Iowa"), "GiBy.h", gib),
    ]
}

/// Checks each machine's price with these SKUs in the catalogue. `None` is for one that has no live price.
async fn assert_prices(skus: Vec<Value>, machines: &[(Value, Option<f64>)]) {
    let gce = FakeGce::start(&[]).await;
    gce.world().billing.skus.extend(skus);
    gce.world().billing.page_size = 3;
    for (n, (properties, _)) in machines.iter().enumerate() {
        gce.world().add(&GroupSpec::new(&format!("pool-{n}")));
        gce.set_template(&format!("pool-{n}"), properties.clone());
    }
    let server = serve(&gce, gce.entry()).await;
    for (n, (properties, expected)) in machines.iter().enumerate() {
        let (id, name) = (gce.group_id(&format!("pool-{n}")), properties["machineType"].as_str().unwrap());
        match expected {
            Some(expected) => until_priced(&server, &id, *expected).await,
            None => {
                server.until_logged(&format!("{name} has no")).await;
                assert!(hourly(&server, &id).await > PER_CPU, "{name}");
            }
        }
    }
    assert_eq!(gce.world().billing.downloads, 1);
}

async fn hourly(server: &Server, id: &str) -> f64 {
    node_price(server, template_of(id)).await.unwrap() / 2.0
}

async fn until_priced(server: &Server, id: &str, expected: f64) {
    let labels = [&format!("group=\"{id}\""), "origin=\"live\""];
    until(&format!("{id} has a live price"), async || {
        server.metric("outrigger_group_price_hourly", &labels).await.is_some()
    })
    .await;
    let price = hourly(server, id).await;
    assert!((price - expected).abs() < 1e-6, "{id} costs {price}, not {expected}");
}

#[tokio::test]
async fn one_download_prices_both_markets_and_shared_cores_pay_for_their_share() {
    let skus = vec![sku("Micro Instance with burstable CPU running in Americas", "h", 0.0076)];
    let machines = [
        (machine("e2-standard-2"), Some(0.08)),
        (spot(machine("e2-standard-2")), Some(0.02)),
        (machine("e2-medium"), Some(0.024 + 4.0 * 0.004)),
        (machine("f1-micro"), Some(0.0076)),
    ];
    assert_prices(skus, &machines).await;
}

#[tokio::test]
async fn the_smallest_type_of_a_group_counts_even_if_its_stock_is_its_own() {
    let (gce, id) = pool(0).await;
    let selections = json!({"only": {"machineTypes": ["e2-standard-2", "e2-standard-4"]}});
    gce.mig("pool").fields["instanceFlexibilityPolicy"] = json!({"instanceSelections": selections});
    gce.set_template("pool", with(machine("e2-medium"), "reservationAffinity", json!({"values": ["ours"]})));
    until_priced(&serve(&gce, gce.entry()).await, &id, 0.08).await;
}

#[tokio::test]
async fn gpus_count_with_their_whole_units() {
    let gpus = vec![
        sku("Nvidia Tesla A100 GPU running in Americas", "h", 2.933_908),
        sku("Nvidia Tesla A100 80GB GPU running in Americas", "h", 3.9),
        sku("Nvidia Tesla A100 GPU attached to DWS Defined Duration VMs running in Americas", "h", 9.0),
        sku("Nvidia Tesla T4 GPU running in Americas", "h", 0.35),
        sku("Nvidia Tesla T4 GPU attached to Spot Preemptible VMs running in Americas", "h", 0.125),
        sku("RTX 6000 96GB running in Iowa", "h", 1.6),
    ];
    let families = [("A2 Instance", 0.03), ("Spot Preemptible N1 Predefined Instance", 0.01), ("G4 Instance", 0.05)];
    let skus = families.iter().flat_map(|(stem, core)| family(stem, *core, 0.004)).chain(gpus).collect();
    let two_t4s = json!([{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 2}]);
    let machines = [
        (machine("a2-highgpu-1g"), Some(12.0 * 0.03 + 85.0 * 0.004 + 2.933_908)),
        (spot(with(machine("n1-standard-1"), "guestAccelerators", two_t4s)), Some(0.01 + 3.75 * 0.004 + 0.25)),
        (machine("g4-standard-6"), Some(6.0 * 0.05 + 22.0 * 0.004 + 1.6 / 8.0)),
        (machine("ct5lp-hightpu-4t"), None),
    ];
    assert_prices(skus, &machines).await;
}

#[tokio::test]
async fn a_share_of_a_gpu_goes_by_its_own_rate_where_there_is_one() {
    assert_prices(vec![sku("1/8 vGPU no lssd running in Iowa", "h", 0.65)], &[(machine("g4-standard-6"), Some(0.65))])
        .await;
}

#[tokio::test]
async fn only_a_familys_own_list_price_is_its_rate_and_of_two_the_higher() {
    let others = [
        "N2 Sole Tenancy Premium for Instance",
        "Premium for N2 Instance",
        "Commitment v1: N2 Instance",
        "Reserved N2 Instance",
        "N2D AMD Instance",
        "N2 Custom Instance",
    ];
    let mut skus: Vec<_> = others.iter().flat_map(|stem| family(stem, 9.0, 9.0)).collect();
    skus.extend([family("N2 Instance", 0.03, 0.002), family("N2 Instance", 0.02, 0.004)].concat());
    skus.extend(
        family("N2 Instance", 9.0, 9.0).into_iter().map(|sku| with(sku, "serviceRegions", json!(["asia-east1"]))),
    );
    skus.push(with(sku("N2 Instance Core running in Iowa", "h", 9.0), "category", json!(7)));
    assert_prices(skus, &[(machine("n2-standard-2"), Some(2.0 * 0.03 + 8.0 * 0.004))]).await;
}

#[tokio::test]
async fn a_family_is_found_under_any_of_its_names_and_an_unknown_one_keeps_the_rates() {
    let names = [
        ("t2d", "T2D AMD Instance"),
        ("c2d", "C2D AMD Instance"),
        ("n4", "N4 Instance"),
        ("q7a", "Q7A Arm Instance"),
        ("c2", "Compute optimized"),
        ("m3", "M3 Memory-optimized Instance"),
        ("m1", "Memory-optimized Instance"),
    ];
    let (mut skus, mut machines) = (Vec::new(), Vec::new());
    for (core, (name, stem)) in (1..).map(f64::from).zip(names) {
        skus.extend(family(stem, core, 0.5));
        machines.push((machine(&format!("{name}-standard-2")), Some(2.0 * core + 4.0)));
    }
    skus.extend(family("Memory Optimized Upgrade Premium for Memory-optimized Instance", 0.5, 0.25));
    machines.extend([(machine("m2-standard-2"), Some(18.0 + 3.0)), (machine("q8-standard-2"), None)]);
    assert_prices(skus, &machines).await;
}

#[tokio::test]
async fn custom_types_and_extended_memory_have_their_own_rates() {
    let mut skus = [family("Custom Instance", 0.04, 0.005), family("N2D AMD Custom Instance", 0.03, 0.004)].concat();
    skus.extend(family("E2 Custom Instance", 0.02, 0.003));
    skus.push(sku("N2D AMD Custom Extended Ram running in Americas", "GiBy.h", 0.009));
    let machines = [
        (machine("custom-4-8192"), Some(4.0 * 0.04 + 8.0 * 0.005)),
        (machine("e2-custom-small-3072"), Some(0.5 * 0.02 + 3.0 * 0.003)),
        (machine("n2d-custom-2-20480-ext"), Some(2.0 * 0.03 + 16.0 * 0.004 + 4.0 * 0.009)),
        (machine("custom-2-20480-ext"), None),
    ];
    assert_prices(skus, &machines).await;
}

#[tokio::test]
async fn local_ssds_decimal_gigabytes_and_the_windows_licence_count() {
    let licence = sku("Licensing Fee for Windows Server 2019 Datacenter Edition (CPU cost)", "h", 0.046);
    let mut skus = vec![
        sku("SSD backed Local Storage", "GiBy.mo", 0.073),
        sku("SSD backed Local Storage attached to Spot Preemptible VMs in Iowa", "GiBy.mo", 0.0365),
        sku("C4D Instance Local SSD running in Iowa", "GiBy.mo", 0.146),
        sku("C4D Instance Core running in Iowa", "h", 0.03),
        sku("C4D Instance Ram running in Iowa", "GBy.h", 0.004),
        with(licence, "serviceRegions", json!(["global"])),
    ];
    skus.extend(family("Spot Preemptible C4D Instance", 0.01, 0.001));
    let ssd = json!({"type": "SCRATCH", "initializeParams": {"diskType": "local-ssd"}});
    let with_ssds = with(machine("e2-standard-2"), "disks", json!([ssd, ssd]));
    let machines = [
        (with_ssds.clone(), Some(0.08 + 0.075)),
        (spot(with_ssds), Some(0.02 + 0.0375)),
        (machine("c4d-standard-8-lssd"), Some(8.0 * 0.03 + 32.0 * 1.073_741_824 * 0.004 + 0.15)),
        (spot(machine("c4d-standard-4-lssd")), None),
        (spot(template("e2-standard-2", 100, &kube_env("os=windows"))), Some(0.02 + 2.0 * 0.046)),
    ];
    assert_prices(skus, &machines).await;
}

#[tokio::test]
async fn a_part_that_is_missing_free_or_in_another_currency_costs_only_its_family_a_price() {
    let mut skus = [family("N4 Instance", 0.03, 0.0), family("C3 Instance", 0.03, 0.004)].concat();
    skus[3]["pricingInfo"][0]["pricingExpression"]["tieredRates"][0]["unitPrice"]["currencyCode"] = json!("IDR");
    skus.push(sku("C4A Arm Instance Core running in Iowa", "h", 0.03));
    let unpriced = ["c4a-standard-4", "n4-standard-4", "c3-standard-4"].map(|name| (machine(name), None));
    assert_prices(skus, &[&[(machine("e2-standard-2"), Some(0.08))], &unpriced[..]].concat()).await;
}

#[tokio::test]
async fn a_catalogue_of_real_size_is_read_in_small_pages() {
    let (gce, id) = pool(0).await;
    gce.serve_full_price_list();
    until_priced(&serve(&gce, gce.entry()).await, &id, 0.08).await;
    assert_eq!((gce.calls("skus"), gce.world().billing.largest_page), (61, 500));
}

#[tokio::test]
async fn a_catalogue_that_is_denied_or_goes_in_circles_leaves_the_rates_and_stops_nothing() {
    for (is_denied, says) in [(true, "Cloud Billing API"), (false, "pages do not end")] {
        let (gce, id) = pool(0).await;
        gce.world().billing.goes_in_circles = true;
        gce.world().faults.extend(is_denied.then(|| Fault::lasting("/skus", Trouble::Forbidden)));
        let server = serve(&gce, gce.entry()).await;
        server.until_logged(says).await;
        assert!(hourly(&server, &id).await > PER_CPU);
        server.increase(&id, 1).await.unwrap();
        server.running(&id, 1).await;
    }
}

#[tokio::test]
async fn an_error_in_place_of_a_page_fails_the_refresh_and_the_old_prices_stay() {
    let (gce, id) = pool(0).await;
    let config = json!({"clouds": [gce.entry()], "prices": {"live": true, "refreshInterval": "1s", "perCpu": PER_CPU, "perGiB": 1}});
    let server = Server::start(&config, &gce.env()).await;
    until_priced(&server, &id, 0.08).await;
    gce.inject(Fault::lasting("/skus", Trouble::Reply(json!({"error": {"code": 400, "message": "The key is bad."}}))));
    server.until_logged("not a page of SKUs").await;
    until_priced(&server, &id, 0.08).await;

    gce.world().billing.skus = family("E2 Instance", 1.0, 1.0);
    gce.world().faults.clear();
    until("the price has moved", async || server.metric("outrigger_group_price_hourly", &[]).await == Some(10.0)).await;
}

#[tokio::test]
async fn a_key_signs_for_the_catalogue_too_and_prices_go_to_their_own_endpoint_or_else_to_the_entrys() {
    let ((gce, id), other) = (pool(0).await, FakeGce::start(&[]).await);
    let key_file = file(&key("a@example.com").to_string());
    gce.world().identity = Identity::Key("a@example.com".into());
    other.world().identity = Identity::Key("a@example.com".into());
    other.world().billing.skus = family("E2 Instance", 1.0, 1.0);
    let entry = with(gce.entry(), "credentialsFile", json!(key_file.path()));
    for (endpoint, price) in [(other.entry()["endpoint"].clone(), 10.0), (Value::Null, 0.08)] {
        until_priced(&serve(&gce, with(entry.clone(), "priceEndpoint", endpoint)).await, &id, price).await;
    }
}
