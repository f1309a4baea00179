//! Which row of the retail price list is a VM's price. One size can have a dozen.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    cloud::{
        CloudError,
        http::{fields::fields, json::Object},
        price_cache::Rates,
    },
    node::Product,
};

/// They go by a VM's size too.
const OTHER_PRODUCTS: [&str; 3] = ["Cloud Services", "CloudServices", "Dedicated Host"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    r#type: String,
    arm_region_name: String,
    product_name: String,
    retail_price: f64,
    currency_code: String,
    #[serde(default)]
    arm_sku_name: String,
    #[serde(default)]
    sku_name: String,
    #[serde(default)]
    meter_name: String,
    #[serde(default)]
    is_primary_meter_region: bool,
    unit_of_measure: Option<String>,
    effective_start_date: Option<String>,
    effective_end_date: Option<String>,
}

pub struct Row(Key, Price);

#[derive(PartialEq, Eq, Hash)]
struct Key {
    /// In lower case.
    size: String,
    windows: bool,
    spot: bool,
}

/// Of several for one key, the greatest counts. Many sizes have no primary meter at all.
#[derive(PartialEq, PartialOrd)]
struct Price {
    is_in_force: bool,
    is_primary: bool,
    hourly: f64,
    currency: String,
}

impl Row {
    /// `None` for a row that is not what a VM in `region` costs by the hour.
    pub fn read(item: &Object, region: &str, now: Timestamp) -> Result<Option<Self>, CloudError> {
        let row: Listed = item.model(fields!(
            type,
            armRegionName,
            productName,
            retailPrice,
            currencyCode,
            armSkuName,
            skuName,
            meterName,
            isPrimaryMeterRegion,
            unitOfMeasure,
            effectiveStartDate,
            effectiveEndDate,
        ))?;
        let is_named = |ending| row.sku_name.ends_with(ending) || row.meter_name.ends_with(ending);
        let counts = row.r#type == "Consumption"
            && row.arm_region_name == region
            && row.unit_of_measure.as_ref().is_none_or(|unit| unit == "1 Hour")
            && row.retail_price > 0.0
            && !is_named(" Low Priority")
            && !OTHER_PRODUCTS.iter().any(|other| row.product_name.contains(other));
        let has_come = |date: &Option<String>| Some(date.as_ref()?.parse::<Timestamp>().ok()? <= now);
        let key = Key {
            size: row.arm_sku_name.to_lowercase(),
            windows: row.product_name.split(' ').any(|word| matches!(word, "Windows" | "Win")),
            spot: is_named(" Spot"),
        };
        let price = Price {
            is_in_force: has_come(&row.effective_start_date) != Some(false)
                && has_come(&row.effective_end_date) != Some(true),
            is_primary: row.is_primary_meter_region,
            hourly: row.retail_price,
            currency: row.currency_code,
        };
        Ok(counts.then_some(Self(key, price)))
    }
}

pub struct RegionPrices(HashMap<Key, Price>);

impl FromIterator<Row> for RegionPrices {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let mut prices = HashMap::new();
        for Row(key, price) in rows {
            if prices.get(&key).is_none_or(|other| price > *other) {
                prices.insert(key, price);
            }
        }
        Self(prices)
    }
}

impl Rates for RegionPrices {
    fn price(&self, product: &Product) -> Result<(f64, &str), String> {
        let Product { windows, spot, .. } = *product;
        let price = self.0.get(&Key { size: product.machine_type.to_lowercase(), windows, spot });
        let missing =
            || format!("Azure's retail list has no row for it on {}", if windows { "Windows" } else { "Linux" });
        price.map(|price| (price.hourly, price.currency.as_str())).ok_or_else(missing)
    }
}
