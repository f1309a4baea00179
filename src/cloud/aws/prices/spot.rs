//! Spot prices, zone by zone, from EC2's price history.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use aws_sdk_ec2::types::SpotPrice;

use crate::{
    cloud::{
        CloudError, PriceList, Quote,
        aws::api::{client::Client, partition::Partition},
    },
    node::Product,
};

/// A price moves once or twice a day.
const LIFE: Duration = Duration::from_hours(1);

/// EC2 may take a page for each row, so one list is kept short enough to end within the bound on pages.
const TYPES_PER_LIST: usize = 10;

pub async fn prices(client: &Client, products: &[Product]) -> Result<PriceList, CloudError> {
    let currency = Partition::of(&client.region().await?).currency;
    let mut list = PriceList { quotes: Vec::new(), warnings: Vec::new(), life: LIFE };
    for (windows, systems) in
        [(false, ["Linux/UNIX", "Linux/UNIX (Amazon VPC)"]), (true, ["Windows", "Windows (Amazon VPC)"])]
    {
        let products = || products.iter().filter(|product| product.windows == windows);
        let types: BTreeSet<_> = products().map(|product| product.machine_type.as_str()).collect();
        for batch in Vec::from_iter(types).chunks(TYPES_PER_LIST) {
            let mut rows = client.spot_prices(batch, &systems).await?;
            rows.retain(|row| row.product_description().is_some_and(|system| systems.contains(&system.as_str())));
            rows.sort_by_key(|row| row.timestamp);
            for product in products().filter(|product| batch.contains(&product.machine_type.as_str())) {
                list.quotes.extend(quotes(product, &rows, currency));
            }
        }
    }
    Ok(list)
}

/// `rows` come oldest first. To leave a zone out would say that the type is not sold there, so a malformed price is
/// passed on as no number, which the fleet never takes.
fn quotes(product: &Product, rows: &[SpotPrice], currency: &str) -> Vec<Quote> {
    let own = rows.iter().filter(|row| row.instance_type().is_some_and(|name| name.as_str() == product.machine_type));
    let newest: BTreeMap<_, _> = own.filter_map(|row| Some((row.availability_zone()?, row.spot_price()))).collect();
    let quote = |(zone, amount): (&str, Option<&str>)| Quote {
        product: product.clone(),
        zone: Some(zone.to_owned()),
        hourly: amount.and_then(|text| text.parse().ok()).unwrap_or(f64::NAN),
        currency: currency.to_owned(),
    };
    newest.into_iter().map(quote).collect()
}
