//! Keeps one entry's live prices fresh. Each market goes its own way, so that a failure of one leaves the other.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::{book::Market, settings::Prices};
use crate::{
    cloud::{Cloud, CloudError, ErrorKind, PriceList},
    fleet::{
        directory::Directory,
        events::Event,
        group::Group,
        policy::Policy,
        shared::Shared,
        source::Source,
        tasks::guarded,
        timing::{PARTIAL_PRICE_LIFE, PRICE_LIFE, PRICE_WATCH, price_retry},
    },
    node::{Product, Template},
};

pub async fn keep_fresh(source: Arc<Source>, shared: Arc<Shared>, directory: Arc<Directory<Group>>) {
    // One call for all the groups that are there at the start.
    source.tried().await;
    timeout(PRICE_WATCH, join_all(directory.all().iter().map(|group| group.templates.tried()))).await.ok();
    let refresher =
        |market| Refresher { source: &source, shared: &shared, market, pace: None, reported: BTreeSet::new() };
    join_all(Market::BOTH.map(|market| refresher(market).run(&directory))).await;
}

/// Waits until the prices of every one of the `sources` have been asked for once.
pub async fn tried(sources: &[Arc<Source>], shared: &Shared, directory: &Directory<Group>) {
    let is_tried = |source: &Arc<Source>| {
        templates_of(source, directory).iter().flat_map(|template| &template.products).all(|product| {
            let quotes = source.prices.market(Market::of(product));
            quotes.error.is_some() || quotes.answered.contains(product)
        })
    };
    while live(&shared.policy()).is_some() && !sources.iter().all(is_tried) {
        sleep(PRICE_WATCH / 10).await;
    }
}

/// The longest that the configuration lets a price go unrefreshed, if it wants live ones.
fn live(policy: &Policy) -> Option<Duration> {
    let interval = |prices: &Prices| prices.refresh_interval.unwrap_or(*PRICE_LIFE.end());
    policy.prices.as_ref().filter(|prices| prices.live).map(interval)
}

pub fn templates_of(source: &Arc<Source>, directory: &Directory<Group>) -> Vec<Arc<Template>> {
    let groups = directory.all();
    let own = groups.iter().filter(|group| Arc::ptr_eq(group.source(), source) && !group.is_gone());
    own.filter_map(|group| group.template().ok()).collect()
}

struct Refresher<'a> {
    source: &'a Arc<Source>,
    shared: &'a Shared,
    market: Market,
    pace: Option<Pace>,
    /// The warnings that have been reported, and still hold.
    reported: BTreeSet<String>,
}

/// When one client is next to be asked. A changed entry has a new client, which is asked at once.
struct Pace {
    cloud: Arc<dyn Cloud>,
    /// When all prices were last had, and when the first of those that we have is worth asking for again.
    fresh: Option<(Instant, Instant)>,
    failures_in_a_row: u32,
    failed_at: Instant,
    /// How long the cloud then asked us to stay away.
    retry_after: Duration,
}

impl Pace {
    fn new(cloud: Arc<dyn Cloud>) -> Self {
        Self { cloud, fresh: None, failures_in_a_row: 0, failed_at: Instant::now(), retry_after: Duration::ZERO }
    }

    fn is_backing_off(&self, interval: Duration) -> bool {
        let pause = price_retry(self.failures_in_a_row).min(interval).max(self.retry_after);
        self.failures_in_a_row > 0 && self.failed_at.elapsed() < pause
    }

    fn are_all_due(&self, interval: Duration) -> bool {
        self.fresh.is_none_or(|(since, until)| Instant::now() >= until.min(since + interval))
    }

    fn succeeded(&mut self, for_all: bool, life: Duration) {
        let now = Instant::now();
        let until = now + life.clamp(*PRICE_LIFE.start(), *PRICE_LIFE.end());
        let older = self.fresh.filter(|_| !for_all);
        self.fresh = Some(older.map_or((now, until), |(since, theirs)| (since, until.min(theirs))));
        self.failures_in_a_row = 0;
    }

    fn failed(&mut self, error: &CloudError) {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        (self.failed_at, self.retry_after) = (Instant::now(), error.retry_after().unwrap_or_default());
    }
}

impl Refresher<'_> {
    async fn run(mut self, directory: &Directory<Group>) {
        let mut seen = Vec::new();
        loop {
            if let Some((interval, cloud)) = live(&self.shared.policy()).zip(self.source.cloud()) {
                let templates = templates_of(self.source, directory);
                if !templates.iter().map(Arc::as_ptr).eq(seen.iter().map(Arc::as_ptr)) {
                    let products = templates.iter().flat_map(|template| &template.products);
                    let products: BTreeSet<_> = products.filter(|it| Market::of(it) == self.market).collect();
                    self.source.prices.market(self.market).want(products.into_iter().cloned().collect());
                    seen = templates;
                }
                let known = self.pace.take().filter(|pace| Arc::ptr_eq(&pace.cloud, &cloud));
                let mut pace = known.unwrap_or_else(|| Pace::new(cloud));
                if !pace.is_backing_off(interval) {
                    self.refresh(&mut pace, interval).await;
                }
                self.pace = Some(pace);
            } else {
                self.pace = None;
                self.shared.policy.subscribe().wait_for(|policy| live(policy).is_some()).await.ok();
            }
            sleep(PRICE_WATCH).await;
        }
    }

    /// Asks for all prices if they are due, and else for those of new products.
    async fn refresh(&mut self, pace: &mut Pace, interval: Duration) {
        let for_all = pace.are_all_due(interval);
        let products: Vec<_> = {
            let quotes = self.source.prices.market(self.market);
            quotes.wanted().iter().filter(|it| for_all || !quotes.answered.contains(it)).cloned().collect()
        };
        if products.is_empty() {
            return;
        }
        let outdated = async {
            while self.source.uses(&pace.cloud) && live(&self.shared.policy()).is_some() {
                sleep(PRICE_WATCH).await;
            }
        };
        let none = || CloudError::refused("NoPriceApi", "this cloud publishes no prices; configure them");
        let answer = tokio::select! {
            answer = guarded(async { pace.cloud.pricer().ok_or_else(none)?.prices(&products).await }) => answer,
            () = outdated => return,
        };
        let empty = || CloudError::new(ErrorKind::Unknown, "NoPrices", "the reply prices none of what was asked for");
        // A backend that gives warnings has read a list, and knows why. A new product may really have no price.
        let is_empty = |list: &PriceList| for_all && list.quotes.is_empty() && list.warnings.is_empty();
        match answer.and_then(|list| if is_empty(&list) { Err(empty()) } else { Ok(list) }) {
            Ok(list) => {
                let is_whole = !list.warnings.is_empty() || products.iter().all(|it| list.has(it));
                pace.succeeded(for_all, if is_whole { list.life } else { list.life.min(PARTIAL_PRICE_LIFE) });
                self.take(&products, list, for_all);
            }
            Err(error) => {
                pace.failed(&error);
                self.fail(error);
            }
        }
    }

    fn take(&mut self, asked: &[Product], list: PriceList, for_all: bool) {
        let mut quotes = self.source.prices.market(self.market);
        if for_all {
            // A product that no group launches has been left out, and must be asked for if one does again.
            quotes.answered.clear();
        }
        let warnings: BTreeSet<_> = quotes.take(asked, list.quotes).into_iter().chain(list.warnings).collect();
        let had_failed = quotes.error.take().is_some();
        drop(quotes);

        let (cloud, history) = (|| self.source.name().to_owned(), &self.shared.history);
        if had_failed {
            history.record(None, Event::PricesSucceed { cloud: cloud(), market: self.market.as_str() });
        }
        for warning in warnings.difference(&self.reported).cloned() {
            history.record(None, Event::CloudWarning { cloud: cloud(), warning });
        }
        self.reported.retain(|_| !for_all);
        self.reported.extend(warnings);
    }

    fn fail(&self, error: CloudError) {
        let mut quotes = self.source.prices.market(self.market);
        quotes.failures += 1;
        if quotes.error.as_ref().is_none_or(|last| last.code() != error.code()) {
            quotes.error = Some(error.clone());
            drop(quotes);
            let (cloud, market) = (self.source.name().to_owned(), self.market.as_str());
            self.shared.history.record(None, Event::PricesFailed { cloud, market, error });
        }
    }
}
