//! On-demand prices, from the Price List API. Its products are JSON documents, of which several share each type.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::Deserialize;

use crate::{
    cloud::{
        CloudError, PriceList, Quote,
        aws::api::{client::Client, partition::Partition},
        http::reply,
    },
    node::Product,
};

const LIFE: Duration = Duration::from_hours(12);

/// Beyond this many types, all of a region's take fewer calls than asking for each.
const MOST_ASKED_SINGLY: usize = 30;

/// An attribute of a product, and the value that it must have.
type Filter<'a> = (&'static str, &'a str);

/// An amount for each hour, and its currency.
type Rate = (f64, String);

pub async fn prices(client: &Client, products: &[Product]) -> Result<PriceList, CloudError> {
    let (region, mut quotes) = (client.region().await?, Vec::new());
    for windows in [false, true] {
        let products = || products.iter().filter(|product| product.windows == windows);
        let types: BTreeSet<_> = products().map(|product| product.machine_type.as_str()).collect();
        let query = |tenancy| Query { client, region: &region, windows, tenancy };
        let mut rates = query("Shared").rates(&types).await?;
        // Some bare metal is listed only as dedicated.
        let metal = types.iter().filter(|name| name.contains(".metal") && !rates.contains_key(**name));
        rates.extend(query("Dedicated").rates(&metal.copied().collect()).await?);
        quotes.extend(products().filter_map(|product| {
            let (hourly, currency) = rates.get(&product.machine_type)?.clone();
            Some(Quote { product: product.clone(), zone: None, hourly, currency })
        }));
    }
    Ok(PriceList { quotes, warnings: Vec::new(), life: LIFE })
}

struct Query<'a> {
    client: &'a Client,
    region: &'a str,
    windows: bool,
    tenancy: &'a str,
}

impl Query<'_> {
    /// By type. Of two products that both match, the dearer counts.
    async fn rates(&self, types: &BTreeSet<&str>) -> Result<BTreeMap<String, Rate>, CloudError> {
        let singly = types.iter().copied().map(Some);
        let asked: Vec<_> = if types.len() > MOST_ASKED_SINGLY { vec![None] } else { singly.collect() };
        let mut found = Vec::new();
        for name in asked {
            let filters = self.filters(name);
            let keep = |text: &str| self.read(text, &filters).filter(|(name, _)| types.contains(name.as_str()));
            found.extend(match self.client.products(&filters, keep).await {
                Err(error) if error.code() == "ExpiredNextTokenException" => self.client.products(&filters, keep).await,
                listed => listed,
            }?);
        }
        found.sort_by(|(_, (a, _)), (_, (b, _))| a.total_cmp(b));
        Ok(found.into_iter().collect())
    }

    fn filters<'a>(&'a self, machine_type: Option<&'a str>) -> Vec<Filter<'a>> {
        let mut filters = vec![
            ("regionCode", self.region),
            ("operatingSystem", if self.windows { "Windows" } else { "Linux" }),
            ("preInstalledSw", "NA"),
            ("capacitystatus", "Used"),
            ("marketoption", "OnDemand"),
            ("tenancy", self.tenancy),
        ];
        // The other Windows product is for those who bring their own licence.
        filters.extend(self.windows.then_some(("licenseModel", "No License required")));
        filters.extend(machine_type.map(|name| ("instanceType", name)));
        filters
    }

    /// Judges the product by itself, trusting no filter that was sent.
    fn read(&self, text: &str, filters: &[Filter<'_>]) -> Option<(String, Rate)> {
        let Ok(Document { product: Attributes { mut attributes }, terms }) = serde_json::from_str(text) else {
            self.client.meter().skipped("prices", None, &reply::malformed("a product's document is malformed"));
            return None;
        };
        if filters.iter().any(|(name, wanted)| attributes.get(*name).is_some_and(|value| value != wanted)) {
            return None;
        }
        let name = attributes.remove("instanceType")?.as_str()?.to_owned();
        Some((name, terms.hourly(Partition::of(self.region).currency)?))
    }
}

#[derive(Deserialize)]
struct Document {
    product: Attributes,
    terms: Terms,
}

#[derive(Deserialize)]
struct Attributes {
    attributes: BTreeMap<String, serde_json::Value>,
}

#[derive(Deserialize)]
struct Terms {
    #[serde(rename = "OnDemand", default)]
    on_demand: BTreeMap<String, Term>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Term {
    price_dimensions: BTreeMap<String, Dimension>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dimension {
    unit: String,
    /// By currency.
    price_per_unit: BTreeMap<String, String>,
}

impl Terms {
    fn hourly(&self, usual_currency: &str) -> Option<Rate> {
        let dimensions = self.on_demand.values().flat_map(|term| term.price_dimensions.values());
        let rates = dimensions.filter(|dimension| dimension.unit == "Hrs").filter_map(|dimension| {
            let amounts = &dimension.price_per_unit;
            let (currency, amount) = amounts.get_key_value(usual_currency).or(amounts.first_key_value())?;
            let hourly = amount.parse().ok().filter(|hourly: &f64| hourly.is_finite() && *hourly > 0.0)?;
            Some((hourly, currency.clone()))
        });
        rates.max_by(|(a, _), (b, _)| a.total_cmp(b))
    }
}
