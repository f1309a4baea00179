//! The catalogue's SKUs as hourly rates. Only the prose of a description says what one is for.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use crate::cloud::{
    CloudError,
    http::{fields::fields, json::Object},
};

pub const LOCAL_SSD: &str = "ssd backed local storage";

/// Every edition but bring-your-own costs the same.
pub const WINDOWS_LICENCE: &str = "licensing fee for windows server 2019 datacenter edition (cpu cost)";

/// How the names end of what is sold by the piece, and by the GiB.
const BY_THE_PIECE: [&str; 7] = [" core", " gpu", " 96gb", " no lssd", " burstable cpu", " 1 vcpu", WINDOWS_LICENCE];
const BY_THE_GIB: [&str; 3] = [" ram", " local ssd", LOCAL_SSD];

/// Other ways to buy the same things.
const OTHER_TERMS: [&str; 4] = ["sole tenancy", "dws", "calendar mode", "reserved"];

const HOURS_A_MONTH: f64 = 730.0;
const GB_A_GIB: f64 = 1.073_741_824;

pub struct Sku {
    /// The description in lower case, less the market and the place: `n2 instance core`.
    part: String,
    spot: bool,
    regions: Vec<String>,
    rate: Rate,
}

#[derive(Clone)]
pub struct Rate {
    /// For one piece or GiB, and above zero.
    pub hourly: f64,
    pub currency: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    category: Category,
    #[serde(default)]
    service_regions: Vec<String>,
    #[serde(default)]
    pricing_info: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Category {
    usage_type: String,
}

impl Sku {
    /// `None` for a SKU that is no part of a machine at its list price, or is free.
    pub fn read(item: &Object) -> Result<Option<Self>, CloudError> {
        let description = item.get::<String>("description")?.unwrap_or_default().to_lowercase();
        let Some(part) = part_of(&description) else { return Ok(None) };
        let listed: Listed = item.model(fields!(
            serviceRegions,
            category { usageType },
            pricingInfo { pricingExpression { usageUnit, tieredRates { unitPrice } } },
        ))?;
        let spot = match listed.category.usage_type.as_str() {
            "Preemptible" => true,
            "OnDemand" => description.contains("preemptible"),
            _ => return Ok(None),
        };
        let rate = listed.pricing_info.first().and_then(|info| Rate::of(part, &info["pricingExpression"]));
        Ok(rate.map(|rate| Self { part: part.to_owned(), spot, regions: listed.service_regions, rate }))
    }
}

fn part_of(description: &str) -> Option<&str> {
    let text = description.trim_start_matches("spot ").trim_start_matches("preemptible ");
    let end = [" attached to ", " running in ", " in "].iter().filter_map(|words| text.find(words)).min();
    let part = text.get(..end.unwrap_or(text.len()))?;
    let is_known = BY_THE_PIECE.iter().chain(&BY_THE_GIB).any(|ending| part.ends_with(ending));
    (is_known && !OTHER_TERMS.iter().any(|terms| text.contains(terms))).then_some(part)
}

impl Rate {
    fn of(part: &str, expression: &Value) -> Option<Self> {
        let is_by_the_gib = BY_THE_GIB.iter().any(|ending| part.ends_with(ending));
        let scale = match (expression["usageUnit"].as_str()?, is_by_the_gib) {
            ("h", false) | ("GiBy.h", true) => 1.0,
            ("GBy.h", true) => GB_A_GIB,
            ("GiBy.mo", true) => 1.0 / HOURS_A_MONTH,
            _ => return None,
        };
        // The first tier may be a free allowance.
        expression["tieredRates"].as_array()?.iter().find_map(|tier| {
            let price = &tier["unitPrice"];
            let hourly = (whole(&price["units"])? + whole(&price["nanos"])? / 1e9) * scale;
            Some(Self { hourly, currency: price["currencyCode"].as_str()?.to_owned() }).filter(|_| hourly > 0.0)
        })
    }
}

/// Google writes a 64-bit number as a string, and may leave out a zero.
fn whole(number: &Value) -> Option<f64> {
    let whole = match number {
        Value::Null => 0,
        Value::String(text) => text.parse().ok()?,
        _ => number.as_u64()?,
    };
    Some(whole as f64)
}

/// Rates by part, and then by region and whether they are for spot.
#[derive(Default)]
pub struct Catalogue(HashMap<String, HashMap<(String, bool), Rate>>);

impl Catalogue {
    pub fn rate(&self, part: &str, region: &str, spot: bool) -> Option<&Rate> {
        self.0.get(part)?.get(&(region.to_owned(), spot))
    }

    pub fn has(&self, part: &str) -> bool {
        self.0.contains_key(part)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Two SKUs can cover one region, as Japan and Tokyo do. The higher counts.
    pub fn add(&mut self, Sku { part, spot, regions, rate }: Sku) {
        let rates = self.0.entry(part).or_default();
        for key in regions.into_iter().map(|region| (region, spot)) {
            if rates.get(&key).is_none_or(|other| other.currency == rate.currency && other.hourly < rate.hourly) {
                rates.insert(key, rate.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_rate_is_finite_and_above_zero(
            description in r"(Spot |Preemptible |N2 | in |İ){0,3} (Core|Ram)( running in \PC{0,5})?|\PC*",
            unit in "h|GiBy.h|GBy.h|GiBy.mo|s",
            units in "-?[0-9]{0,22}|0|NaN|inf",
            nanos in prop_oneof![Just(0), any::<i32>()],
        ) {
            let tiers = json!([{"unitPrice": {"currencyCode": "USD", "units": units, "nanos": nanos}}]);
            let pricing = json!([{"pricingExpression": {"usageUnit": unit, "tieredRates": tiers}}]);
            let sku = json!({"description": description, "category": {"usageType": "OnDemand"}, "pricingInfo": pricing});
            if let Some(Sku { rate, .. }) = Sku::read(&Object::parse(sku.to_string().as_bytes()).unwrap()).unwrap() {
                prop_assert!(rate.hourly.is_finite() && rate.hourly > 0.0);
            }
        }
    }
}
