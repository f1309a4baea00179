//! The Retail Prices API, which is public and so is sent no token.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use http::StatusCode;
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::Url;

use super::rows::{RegionPrices, Row};
use crate::{
    cloud::{
        CloudError, ErrorKind, Meter, Pacer, PriceList,
        azure::api::errors,
        http::{
            json::Object,
            reply::{self, Page},
            rest::{self, Reply},
        },
        price_cache::PriceCache,
    },
    node::Product,
};

const PATH: &str = "/api/retail/prices";
const VERSION: &str = "2023-01-01-preview";
const RETRY_AFTER: &str = "x-ms-ratelimit-retailprices-retry-after";

/// A page of 1,000 rows is under 1 MiB.
const PAGE_BYTES: usize = 8 << 20;

/// The API has been known to leave rows out for a while.
const LIFE_IF_LACKING: Duration = Duration::from_hours(1);

pub struct Retail {
    http: reqwest::Client,
    url: Url,
    meter: Meter,
    pacer: Pacer,
    regions: Mutex<HashMap<String, Arc<PriceCache<RegionPrices>>>>,
}

impl Retail {
    pub fn new(http: reqwest::Client, endpoint: &str, meter: Meter) -> anyhow::Result<Self> {
        let url = format!("{}{PATH}", endpoint.trim_end_matches('/').trim_end_matches(PATH));
        let url = url.parse().context("priceEndpoint is not a URL")?;
        // No limit is published. A region has some ten pages.
        Ok(Self { http, url, meter, pacer: Pacer::new(20, 60), regions: Mutex::default() })
    }

    pub async fn prices(&self, products: &[Product]) -> Result<PriceList, CloudError> {
        let mut by_region = BTreeMap::<_, Vec<_>>::new();
        for product in products {
            by_region.entry(&product.region).or_default().push(product.clone());
        }
        let mut lists = Vec::new();
        for (region, products) in by_region {
            let cache = self.regions.lock().entry(region.clone()).or_default().clone();
            lists.push(cache.quote(&products, self.download(region)).await?);
        }
        let life = |list: &PriceList| if list.warnings.is_empty() { list.life } else { list.life.min(LIFE_IF_LACKING) };
        Ok(PriceList {
            life: lists.iter().map(life).min().unwrap_or(LIFE_IF_LACKING),
            quotes: lists.iter().flat_map(|list| list.quotes.clone()).collect(),
            warnings: lists.into_iter().flat_map(|list| list.warnings).collect(),
        })
    }

    /// Asks for every size, since a filter on one would have to match its case.
    async fn download(&self, region: &str) -> Result<RegionPrices, CloudError> {
        let filter =
            format!("serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and armRegionName eq '{region}'");
        let mut first = self.url.clone();
        first.query_pairs_mut().extend_pairs([("api-version", VERSION), ("$filter", &filter)]);
        let rows = reply::all_pages(|link| async {
            let url = link.map_or_else(|| Ok(first.clone()), |link| self.follow(&link))?;
            let page = Box::pin(async { self.page(&self.get(url).await?, region) });
            self.meter.call("ListRetailPrices", &[&self.pacer], page).await
        })
        .await?;
        if rows.is_empty() {
            return Err(reply::malformed(&format!("the retail price list has no VMs in {region}")));
        }
        Ok(rows.into_iter().collect())
    }

    fn follow(&self, link: &str) -> Result<Url, CloudError> {
        let url = self.url.join(link).map_err(|_| reply::malformed("the link to the next page is not a URL"))?;
        if url.origin() == self.url.origin() {
            return Ok(url);
        }
        let [ours, theirs] = [&self.url, &url].map(|url| url.origin().ascii_serialization());
        let message = format!("the next page of prices is at {theirs}, and only {ours} is asked; check priceEndpoint");
        Err(CloudError::refused(errors::FOREIGN_LINK, &message))
    }

    async fn get(&self, url: Url) -> Result<Reply, CloudError> {
        let reply = rest::send(self.http.get(url), PAGE_BYTES).await?;
        let status = reply.status;
        let kind = match status {
            _ if status.is_success() => return Ok(reply),
            StatusCode::TOO_MANY_REQUESTS => {
                let own = || reply.header(RETRY_AFTER)?.parse().ok().map(Duration::from_secs);
                ErrorKind::Throttled { retry_after: reply.retry_after().or_else(own) }
            }
            _ => errors::from_reply(status, None, &[]).kind,
        };
        let message =
            format!("{} answered {status}, and must serve the Retail Prices API; see priceEndpoint", self.url);
        Err(CloudError::new(kind, &format!("Http{}", status.as_u16()), &message))
    }

    fn page(&self, reply: &Reply, region: &str) -> Result<Page<Row>, CloudError> {
        let (page, now) = (Object::parse(&reply.body)?, Timestamp::now());
        let items = page.items("Items")?.ok_or_else(|| reply::unexpected("a page of retail prices"))?;
        let read = |item: Object| {
            let skip = |error| self.meter.skipped("prices", item.text("armSkuName").as_deref(), &error);
            Row::read(&item, region, now).map_err(skip).ok()?
        };
        Ok(Page { items: items.filter_map(read).collect(), next: page.get("NextPageLink")? })
    }
}
