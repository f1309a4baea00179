//! A price list that is downloaded whole, and so serves both markets and any group that turns up later.

use std::{collections::BTreeSet, time::Duration};

use tokio::{sync::Mutex, time::Instant};

use super::{
    error::CloudError,
    prices::{PriceList, Quote},
};
use crate::node::Product;

/// Both clouds that have one renew it about daily.
const LIFE: Duration = Duration::from_hours(12);

/// What is kept of a download.
pub trait Rates {
    /// The hourly price and its currency, or else why there is none.
    fn price(&self, product: &Product) -> Result<(f64, &str), String>;
}

/// Locked during a download, so that those who ask at the same time share it.
pub struct PriceCache<R>(Mutex<Option<Download<R>>>);

struct Download<R> {
    rates: R,
    downloaded_at: Instant,
    asked_for: BTreeSet<Product>,
}

impl<R> Default for PriceCache<R> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<R: Rates> PriceCache<R> {
    /// The last download answers for products that are new to it. To ask again for the same ones is to ask for newer
    /// prices, and old ones are never given in their place.
    pub async fn quote(
        &self,
        products: &[Product],
        download: impl Future<Output = Result<R, CloudError>>,
    ) -> Result<PriceList, CloudError> {
        let mut last = self.0.lock().await;
        let will_do = |kept: &Download<R>| {
            kept.downloaded_at.elapsed() < LIFE && products.iter().any(|it| !kept.asked_for.contains(it))
        };
        let kept = match last.take().filter(will_do) {
            Some(kept) => kept,
            None => Download { rates: download.await?, downloaded_at: Instant::now(), asked_for: BTreeSet::new() },
        };
        let Download { rates, downloaded_at, asked_for } = last.insert(kept);
        asked_for.extend(products.iter().cloned());

        let life = LIFE.saturating_sub(downloaded_at.elapsed());
        let mut list = PriceList { quotes: Vec::new(), warnings: Vec::new(), life };
        for product in products {
            match rates.price(product) {
                Ok((hourly, currency)) => {
                    list.quotes.push(Quote { product: product.clone(), zone: None, hourly, currency: currency.into() });
                }
                Err(why) => {
                    let market = if product.spot { "spot" } else { "on-demand" };
                    list.warnings
                        .push(format!("{} has no {market} price in {}: {why}", product.machine_type, product.region));
                }
            }
        }
        Ok(list)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Rates for f64 {
        fn price(&self, _: &Product) -> Result<(f64, &str), String> {
            Ok((*self, "USD"))
        }
    }

    #[tokio::test(start_paused = true)]
    async fn one_download_answers_each_product_once_and_only_while_it_is_young() {
        let cache = PriceCache::default();
        let quote = async |name: &str, download| {
            let product = Product { machine_type: name.into(), ..Product::default() };
            let list = cache.quote(&[product], async { download }).await.ok()?;
            Some((list.quotes[0].hourly, list.life))
        };
        assert_eq!(quote("a", Ok(1.0)).await, Some((1.0, LIFE)));
        tokio::time::sleep(LIFE / 2).await;
        assert_eq!(quote("b", Ok(2.0)).await, Some((1.0, LIFE / 2)));
        assert_eq!(quote("a", Err(CloudError::refused("Down", ""))).await, None);
        assert_eq!(quote("a", Ok(3.0)).await, Some((3.0, LIFE)));
        tokio::time::sleep(LIFE).await;
        assert_eq!(quote("c", Ok(4.0)).await, Some((4.0, LIFE)));
    }
}
