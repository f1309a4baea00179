//! What one of a group's machines costs.

use super::{
    book::{Market, mean},
    rates::Size,
    settings::{DEFAULT_CURRENCY, Prices},
};
use crate::{
    fleet::group::Group,
    node::{Product, Template, label},
};

#[derive(Debug, Clone, PartialEq)]
pub struct Price {
    pub hourly: f64,
    pub currency: String,
    /// `override`, `table`, `live` or `rates`; `mixed` if that differs between its types.
    pub origin: &'static str,
}

/// A guess of zero would make an expander prefer exactly the groups that it knows least about.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum NoPrice {
    #[error("the configuration has no prices")]
    NotConfigured,
    #[error("prices.{0} is not set")]
    MissingRate(&'static str),
    #[error("its machine type is not under prices.machineTypes, and no group's template says how large it is")]
    UnknownSize,
    #[error("{why}, and prices.{rate} is not set")]
    NotQuoted { why: String, rate: &'static str },
    #[error("its cloud does not sell what it launches in {0}")]
    NotSold(String),
    #[error("its price is in {own}, which is never compared with {others}; see prices.currency")]
    OtherCurrency { own: String, others: String },
}

impl Group {
    /// An override's price, or else the table's, the cloud's, or its capacity at the configured rates.
    pub fn price(&self) -> Result<Price, NoPrice> {
        self.price_as(None, None)
    }

    /// Goes by the `labelled` type if the table has it, and passes over prices in any currency but `only`.
    pub(super) fn price_as(&self, labelled: Option<&str>, only: Option<&str>) -> Result<Price, NoPrice> {
        let policy = self.shared.policy();
        let currency = policy.prices.as_ref().map_or(DEFAULT_CURRENCY, Prices::currency);
        let configured = |hourly, origin| Price { hourly, currency: currency.to_owned(), origin };
        if let Some(price) = self.overridden_price() {
            return Ok(configured(price.get(), "override"));
        }
        let prices = policy.prices.as_ref().ok_or(NoPrice::NotConfigured)?;
        let template = self.template().ok();
        // A spot group whose next machine is still part of an on-demand base pays on demand.
        let spot = template.as_ref().is_some_and(|it| it.products.first().map_or(it.spot, |product| product.spot));
        let listed = |name| prices.listed(name, spot);
        // Without live prices, a node goes by its own type or else by the rates.
        let goes_by_group = prices.live || labelled.is_none();
        let sole_type = template.as_ref().filter(|it| goes_by_group && it.products.len() < 2);
        let sole_type = sole_type.and_then(|it| it.label(label::INSTANCE_TYPE));
        if let Some(hourly) = labelled.and_then(listed).or_else(|| sole_type.and_then(listed)) {
            return Ok(configured(hourly, "table"));
        }

        let template = template.as_deref().ok_or(NoPrice::UnknownSize)?;
        let (mut found, mut guessed, mut lack) = (Vec::new(), Vec::new(), None);
        for product in template.products.iter().filter(|_| goes_by_group) {
            let in_table = listed(&product.machine_type).map(|hourly| Ok(configured(hourly, "table")));
            match in_table.or_else(|| prices.live.then(|| self.live_price(product, template, only))?) {
                Some(Ok(price)) => found.push(price),
                Some(Err(cause)) => lack = Some(cause),
                None => {
                    guessed.extend(prices.rates().price(Size::of_product(product)).map(|it| configured(it, "rates")))
                }
            }
        }
        if !found.is_empty() {
            found.append(&mut guessed);
        }
        match (mean_of_types(found), lack, prices.rates().price(Size::of(&template.capacity))) {
            (Some(price), ..) => Ok(price),
            // No rate can make up for a machine that cannot be bought.
            (None, Some(cause @ NoPrice::NotSold(_)), _) => Err(cause),
            (None, _, Ok(hourly)) => Ok(configured(hourly, "rates")),
            (None, Some(cause), _) => Err(cause),
            (None, None, Err(rate)) if prices.live => {
                Err(NoPrice::NotQuoted { why: self.why_unquoted(template), rate })
            }
            (None, None, Err(rate)) => Err(NoPrice::MissingRate(rate)),
        }
    }

    /// `None` if the cloud has never quoted the product.
    fn live_price(&self, product: &Product, template: &Template, only: Option<&str>) -> Option<Result<Price, NoPrice>> {
        let quotes = self.source().prices.market(Market::of(product));
        let quoted = quotes.get(product)?;
        let currency = quoted.currency.clone();
        Some(match (quoted.in_zones(&template.zones), only.filter(|only| *only != currency)) {
            (None, _) => Err(NoPrice::NotSold(Vec::from_iter(template.zones.iter().cloned()).join(", "))),
            (Some(_), Some(others)) => Err(NoPrice::OtherCurrency { own: currency, others: others.to_owned() }),
            (Some(hourly), None) => Ok(Price { hourly, currency, origin: "live" }),
        })
    }

    fn why_unquoted(&self, template: &Template) -> String {
        let Some(product) = template.products.first() else { return "what it launches is not known".into() };
        let quotes = self.source().prices.market(Market::of(product));
        match &quotes.error {
            Some(error) => format!("live prices cannot be had ({error})"),
            None if quotes.answered.contains(product) => "its cloud quotes no price for what it launches".into(),
            None => "its live price has not come yet".into(),
        }
    }
}

/// The cloud chooses among a group's types, so each counts alike. If currencies differ, the table's prices win.
fn mean_of_types(mut prices: Vec<Price>) -> Option<Price> {
    let first = prices.iter().find(|price| price.origin == "table").or(prices.first())?.clone();
    prices.retain(|price| price.currency == first.currency);
    let origin = if prices.iter().all(|price| price.origin == first.origin) { first.origin } else { "mixed" };
    Some(Price { hourly: mean(prices.iter().map(|price| price.hourly))?, origin, ..first })
}
