//! The live prices that one entry's cloud has quoted. Nothing but a newer price takes one away.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::{
    rates::{Rates, Size},
    settings::Hourly,
};
use crate::{
    cloud::{CloudError, Quote, plain_text},
    node::Product,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Market {
    OnDemand,
    Spot,
}

impl Market {
    pub const BOTH: [Self; 2] = [Self::OnDemand, Self::Spot];

    pub fn of(product: &Product) -> Self {
        if product.spot { Self::Spot } else { Self::OnDemand }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::OnDemand => "on-demand",
            Self::Spot => "spot",
        }
    }
}

#[derive(Default)]
pub struct PriceBook([Mutex<MarketPrices>; 2]);

impl PriceBook {
    pub fn market(&self, market: Market) -> MutexGuard<'_, MarketPrices> {
        self.0[market as usize].lock()
    }
}

/// One market's prices.
#[derive(Default)]
pub struct MarketPrices {
    known: BTreeMap<Product, Quoted>,
    /// What the entry's groups launch at present.
    wanted: BTreeSet<Product>,
    /// Worked out from the prices of those, by currency.
    pub rates: BTreeMap<String, Rates>,
    /// What the cloud has answered for, with a price or without.
    pub answered: BTreeSet<Product>,
    /// Why attempts are failing, as it was first reported.
    pub error: Option<CloudError>,
    pub failures: u64,
}

pub struct Quoted {
    /// Each price, and when it was quoted. A zone has none if all its quotes were malformed. The zone `None` stands for
    /// the whole region.
    by_zone: BTreeMap<Option<String>, Option<(f64, Instant)>>,
    pub currency: String,
}

impl Quoted {
    /// For those of the zones in which it is sold. To name no zone is to name them all.
    fn of_zones(&self, zones: &BTreeSet<String>) -> impl Iterator<Item = Option<(f64, Instant)>> {
        let applies = |zone: &Option<String>| zone.as_ref().is_none_or(|it| zones.is_empty() || zones.contains(it));
        self.by_zone.iter().filter(move |(zone, _)| applies(zone)).map(|(_, quote)| *quote)
    }

    pub fn in_zones(&self, zones: &BTreeSet<String>) -> Option<f64> {
        mean(self.of_zones(zones).flatten().map(|(hourly, _)| hourly))
    }

    /// Whether it is sold there, at a price that we could not read.
    pub fn is_unknown_in(&self, zones: &BTreeSet<String>) -> bool {
        self.of_zones(zones).next().is_some() && self.in_zones(zones).is_none()
    }

    /// That of the oldest price.
    pub fn age_in(&self, zones: &BTreeSet<String>) -> Option<Duration> {
        self.of_zones(zones).flatten().map(|(_, at)| at.elapsed()).max()
    }
}

pub fn mean(prices: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = prices.fold((0.0, 0.0), |(sum, count), price| (sum + price, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

impl MarketPrices {
    pub fn get(&self, product: &Product) -> Option<&Quoted> {
        self.known.get(product)
    }

    pub fn wanted(&self) -> &BTreeSet<Product> {
        &self.wanted
    }

    pub fn want(&mut self, products: BTreeSet<Product>) {
        if self.wanted != products {
            self.wanted = products;
            self.fit_rates();
        }
    }

    /// Takes in the answer for these products, and gives what is odd about it.
    pub fn take(&mut self, asked: &[Product], quotes: Vec<Quote>) -> Vec<String> {
        let (mut fresh, mut oddities, at) = (BTreeMap::new(), Vec::new(), Instant::now());
        for Quote { product, zone, hourly, currency } in quotes {
            let currency = plain_text(&currency).to_uppercase();
            let sound = Hourly::new(hourly).filter(|_| !currency.is_empty()).map(Hourly::get);
            if sound.is_none() {
                oddities.push(format!("ignored a price of {hourly} {currency} for {}", describe(&product)));
            }
            if sound.is_none() && zone.is_none() {
                continue;
            }
            let new = || Quoted { by_zone: BTreeMap::new(), currency: currency.clone() };
            let quoted = fresh.entry(product).or_insert_with(new);
            if quoted.currency == currency {
                quoted.by_zone.insert(zone, sound.map(|hourly| (hourly, at)));
            }
        }
        let vanished = asked.iter().filter(|it| self.known.contains_key(it) && !fresh.contains_key(it));
        oddities.extend(vanished.map(|it| format!("{} is no longer quoted, and keeps its last price", describe(it))));
        for (product, quoted) in &mut fresh {
            let old = self.known.get(product).filter(|old| old.currency == quoted.currency);
            for (zone, last) in old.iter().flat_map(|old| &old.by_zone).filter(|(_, last)| last.is_some()) {
                if let Some(name) = zone.as_ref().filter(|_| quoted.by_zone.get(zone).is_none_or(Option::is_none)) {
                    oddities
                        .push(format!("{} is no longer quoted in {name}, and keeps its last price", describe(product)));
                    quoted.by_zone.insert(zone.clone(), *last);
                }
            }
        }
        self.known.append(&mut fresh);
        self.answered.extend(asked.iter().cloned());
        self.fit_rates();
        oddities
    }

    fn fit_rates(&mut self) {
        let mut machines = BTreeMap::<_, Vec<_>>::new();
        for (product, quoted) in self.wanted.iter().filter_map(|product| self.known.get_key_value(product)) {
            let machine = quoted.in_zones(&BTreeSet::new()).map(|hourly| (Size::of_product(product), hourly));
            machines.entry(quoted.currency.clone()).or_default().extend(machine);
        }
        self.rates =
            machines.into_iter().map(|(currency, all)| (currency, Rates::fitted_to(all.into_iter()))).collect();
    }
}

fn describe(product: &Product) -> String {
    format!("{} {} in {}", Market::of(product).as_str(), product.machine_type, product.region)
}
