//! Prices as a cloud quotes them. Which to use, and how long to keep them, is the fleet's to decide.

use std::time::Duration;

use crate::node::Product;

#[derive(Debug, Clone)]
pub struct PriceList {
    /// A product that the cloud does not price, in whole, has none.
    pub quotes: Vec<Quote>,
    /// Why a product has no quote, where there is more to say than that it is not listed.
    pub warnings: Vec<String>,
    /// How soon these prices are worth asking for again.
    pub life: Duration,
}

impl PriceList {
    pub fn has(&self, product: &Product) -> bool {
        self.quotes.iter().any(|quote| quote.product == *product)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Quote {
    pub product: Product,
    /// `None` if it holds for the whole region. A product that is quoted by zone is not sold in the others.
    pub zone: Option<String>,
    pub hourly: f64,
    /// An ISO 4217 code, such as `USD`.
    pub currency: String,
}
