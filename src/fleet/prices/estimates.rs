//! Puts a price on the fleet's machines and on pods.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    book::Market,
    machine::NoPrice,
    rates::{Rates, Size},
    refresh::templates_of,
    settings::{DEFAULT_CURRENCY, Prices},
};
use crate::fleet::{events::Event, fleet::Fleet, group::Group};

/// About what a CPU costs an hour on the three clouds, in dollars.
const USUAL_CPU_PRICE: f64 = 0.032;

/// About what a spot machine costs, as a share of the same on demand.
const USUAL_SPOT_SHARE: f64 = 0.4;

/// How one entry's live prices are doing, in one market.
pub struct PriceHealth {
    pub cloud: String,
    pub market: &'static str,
    /// That of the oldest price in use.
    pub age: Option<Duration>,
    pub failures: u64,
}

/// The autoscaler's own price expander knows no currencies, so all that it is told is in one.
impl Fleet {
    /// `labelled` is the machine type in the node's own label.
    pub fn node_price(&self, group: Option<&Group>, labelled: Option<&str>) -> Result<f64, NoPrice> {
        let Some(group) = group else {
            let listed = labelled.and_then(|name| self.policy().prices.as_ref()?.listed(name, false));
            return listed.ok_or(NoPrice::UnknownSize);
        };
        match (group.price_as(labelled, Some(&self.currency())), group.template()) {
            (Ok(price), _) => Ok(price.hourly),
            (Err(cause @ NoPrice::NotSold(_)), _) | (Err(cause), Err(_)) => Err(cause),
            (Err(cause), Ok(template)) => {
                let share = if template.spot { USUAL_SPOT_SHARE } else { 1.0 };
                Ok(share * self.estimate(group.id(), Size::of(&template.capacity), &cause))
            }
        }
    }

    pub fn pod_price(&self, requests: Size) -> f64 {
        let price = self.pod_rates().price(requests);
        price.unwrap_or_else(|rate| self.estimate("a pod", requests, &NoPrice::MissingRate(rate)))
    }

    /// That expander drops every option for which it lacks a price, so with none it would never scale up. An estimate
    /// is on demand, and goes by size at the rate of the dearest group that has a price.
    fn estimate(&self, what: &str, size: Size, cause: &NoPrice) -> f64 {
        self.report_once(cause, |cause| Event::Unpriced { what: what.into(), cause });
        let (rates, currency) = (self.pod_rates(), self.currency());
        let rate_of = |group: &Arc<Group>| {
            let template = group.template().ok()?;
            let worth = rates.worth(Size::of(&template.capacity)) * if template.spot { USUAL_SPOT_SHARE } else { 1.0 };
            Some(group.price_as(None, Some(&currency)).ok()?.hourly / worth).filter(|rate| rate.is_finite())
        };
        rates.worth(size) * self.directory.all().iter().filter_map(rate_of).reduce(f64::max).unwrap_or(USUAL_CPU_PRICE)
    }

    /// Reports each cause of a missing price once, since the autoscaler asks again in every loop.
    pub fn report_once(&self, cause: &impl ToString, event: impl FnOnce(String) -> Event) {
        if self.shared.reported_unpriced.lock().insert(cause.to_string()) {
            self.events().record(None, event(cause.to_string()));
        }
    }

    /// Empty while live prices are off.
    pub fn price_health(&self) -> Vec<PriceHealth> {
        let mut all = Vec::new();
        for source in self.sources().iter().filter(|_| self.has_live_prices()) {
            let templates = templates_of(source, &self.directory);
            all.extend(Market::BOTH.map(|market| {
                let (cloud, quotes) = (source.name().to_owned(), source.prices.market(market));
                let in_use = templates.iter().flat_map(|it| it.products.iter().map(|product| (product, &it.zones)));
                let age = in_use.filter_map(|(product, zones)| quotes.get(product)?.age_in(zones)).max();
                PriceHealth { cloud, market: market.as_str(), age, failures: quotes.failures }
            }));
        }
        all
    }

    fn has_live_prices(&self) -> bool {
        self.policy().prices.as_ref().is_some_and(|prices| prices.live)
    }

    /// The configuration's. If that has no price and names no currency, the one that all live prices are in.
    fn currency(&self) -> String {
        let policy = self.policy();
        let Some(prices) = &policy.prices else { return DEFAULT_CURRENCY.into() };
        if prices.currency.is_some() || prices.names_a_price() || policy.overrides.iter().any(|it| it.price.is_some()) {
            return prices.currency().into();
        }
        let mut live: BTreeSet<_> = self.live_rates().into_iter().map(|(currency, _)| currency).collect();
        live.pop_first().filter(|_| live.is_empty()).unwrap_or_else(|| DEFAULT_CURRENCY.into())
    }

    /// One set for all groups, since a pod is priced with no word of where it would run.
    pub(in crate::fleet) fn pod_rates(&self) -> Rates {
        let (configured, currency) = (self.policy().prices.as_ref().map(Prices::rates), self.currency());
        let live = self.live_rates().into_iter().filter(|(own, _)| *own == currency);
        live.fold(configured.unwrap_or_default(), |rates, (_, live)| rates.or(live))
    }

    /// With their currencies. On-demand ones come first, since they move least.
    fn live_rates(&self) -> Vec<(String, Rates)> {
        let sources = if self.has_live_prices() { self.sources() } else { Vec::new() };
        let rates_in = |market| sources.iter().flat_map(move |source| source.prices.market(market).rates.clone());
        Market::BOTH.into_iter().flat_map(rates_in).collect()
    }
}
