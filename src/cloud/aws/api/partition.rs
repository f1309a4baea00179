//! What differs between AWS's partitions, which are told apart by how their regions' names begin.

pub struct Partition {
    pub currency: &'static str,
    /// Each serves the prices of the whole partition.
    price_regions: &'static [&'static str],
}

impl Partition {
    pub fn of(region: &str) -> Self {
        let others: [(_, _, &[_]); 7] = [
            ("cn-", "CNY", &["cn-northwest-1"]),
            ("us-gov-", "USD", &[]),
            ("eusc-", "EUR", &["eusc-de-east-1"]),
            ("us-iso-", "USD", &["us-iso-east-1"]),
            ("us-isob-", "USD", &["us-isob-east-1"]),
            ("eu-isoe-", "USD", &["eu-isoe-west-1"]),
            ("us-isof-", "USD", &["us-isof-south-1"]),
        ];
        match others.into_iter().find(|(opening, ..)| region.starts_with(opening)) {
            Some((_, currency, price_regions)) => Self { currency, price_regions },
            None => Self { currency: "USD", price_regions: &["us-east-1", "eu-central-1", "ap-south-1"] },
        }
    }

    /// Where to ask for on-demand prices: the region itself if it serves them. `None` if no region does.
    pub fn price_region(&self, region: &str) -> Option<&'static str> {
        self.price_regions.iter().find(|served| **served == region).or(self.price_regions.first()).copied()
    }
}
