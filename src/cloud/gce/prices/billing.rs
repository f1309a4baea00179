//! The Cloud Billing catalogue of Compute Engine. It has no filter and is tens of megabytes, so it is read in small
//! pages, and only the rates that machines are priced from are kept.

use http::Method;
use parking_lot::Mutex;

use super::skus::{Catalogue, Sku};
use crate::{
    cloud::{
        CloudError, Meter, Pacer, PriceList,
        gce::api::transport::Transport,
        http::{
            json::Object,
            reply::{self, Page},
        },
        price_cache::PriceCache,
    },
    node::Product,
};

const COMPUTE_ENGINE_SKUS: &str = "services/6F81-5844-456A/skus";

/// Under 1 MiB a page.
const PAGE_SIZE: &str = "500";

pub struct Billing {
    transport: Transport,
    meter: Meter,
    pacer: Pacer,
    cache: PriceCache<Catalogue>,
}

impl Billing {
    pub fn new(transport: Transport, meter: Meter) -> Self {
        // One download fits in the burst.
        Self { transport, meter, pacer: Pacer::new(100, 120), cache: PriceCache::default() }
    }

    pub async fn prices(&self, products: &[Product]) -> Result<PriceList, CloudError> {
        self.cache.quote(products, self.download()).await
    }

    async fn download(&self) -> Result<Catalogue, CloudError> {
        let catalogue = Mutex::new(Catalogue::default());
        reply::all_pages(|token| async {
            let Page { items, next } = self.get(token).await?;
            Ok(Page { items: items.into_iter().map(|sku| catalogue.lock().add(sku)).collect(), next })
        })
        .await?;
        let catalogue = Some(catalogue.into_inner()).filter(|catalogue| !catalogue.is_empty());
        catalogue.ok_or_else(|| reply::malformed("the catalogue has no rates for machines"))
    }

    async fn get(&self, token: Option<String>) -> Result<Page<Sku>, CloudError> {
        let mut query = vec![("pageSize", PAGE_SIZE)];
        query.extend(token.as_deref().map(|token| ("pageToken", token)));
        let request = self.transport.request(Method::GET, COMPUTE_ENGINE_SKUS, &query)?;
        let needs = "the Cloud Billing API to be enabled";
        let page = Box::pin(async { self.page(&self.transport.send(request, needs).await?.body) });
        self.meter.call("skus.list", &[&self.pacer], page).await
    }

    fn page(&self, body: &[u8]) -> Result<Page<Sku>, CloudError> {
        let page = Object::parse(body)?;
        let items = page.items("skus")?;
        // Google leaves out an empty list. A page that has none must at least say that it is a page.
        if items.is_none() && !page.keys().eq(["nextPageToken"]) {
            return Err(reply::unexpected("a page of SKUs"));
        }
        let read = |item: Object| {
            let skip = |error| self.meter.skipped("prices", item.text("description").as_deref(), &error);
            Sku::read(&item).map_err(skip).ok()?
        };
        Ok(Page { items: items.into_iter().flatten().filter_map(read).collect(), next: page.get("nextPageToken")? })
    }
}
