//! The token buckets that Resource Manager and the Compute provider document, as a burst and a refill a minute.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::Value;

use crate::cloud::{Pacer, http::rest::Reply};

/// The VM lists of a set that routine reads leave alone. The read before a write may be made a dozen times while
/// Azure's answers do not yet show an earlier write.
const RESERVED_LISTS: u32 = 14;

/// Those of a subscription.
pub struct Limits {
    pub reads: Pacer,
    pub writes: Pacer,
    /// Lists of scale sets, and of a Uniform set's VMs.
    pub lists: ListBucket,
    pub flexible_lists: ListBucket,
    pub gets: Pacer,
    pub updates: Pacer,
    pub deletes: Pacer,
    pub operations: Pacer,
    pub skus: Pacer,
}

/// Those of one scale set.
pub struct SetLimits {
    pub gets: Pacer,
    pub updates: Pacer,
    pub deletes: Pacer,
    pub lists: Pacer,
    pub flexible_lists: Pacer,
    /// The pages that the last list of its VMs took, each of which costs a token. Zero until there has been one.
    list_pages: AtomicU32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// One of a series, so it may wait.
    Routine,
    /// A write may be waiting for it.
    Fresh,
}

/// A bucket of which routine reads get three quarters. The rest is for the reads that writes wait on, and for the
/// cloud controller manager, which draws on the same subscription.
pub struct ListBucket {
    pub whole: Pacer,
    routine_share: Pacer,
}

/// The buckets that one call draws on.
#[derive(Clone, Copy)]
pub struct Buckets<'a> {
    own: Option<&'a Pacer>,
    share: Option<&'a Pacer>,
    /// The Compute provider's, for this kind of call in the whole subscription.
    compute: &'a Pacer,
    /// Resource Manager's, for all reads or all writes.
    manager: &'a Pacer,
    /// Whether Azure also keeps a bucket for the one thing that is asked about.
    is_about_one: bool,
}

/// Keeps within one of Azure's buckets. Calls arrive less evenly than they leave, and a full bucket does not refill
/// until the first of them has arrived. So what it gains in a second, and at least one token, is never spent.
fn within(burst: u32, per_minute: u32) -> Pacer {
    Pacer::new(burst - per_minute.div_ceil(60), per_minute)
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            reads: within(250, 1500),
            writes: within(200, 600),
            lists: ListBucket::new(1080, 360),
            flexible_lists: ListBucket::new(900, 300),
            gets: within(2400, 800),
            updates: within(1500, 500),
            deletes: within(1500, 500),
            operations: within(15_000, 5000),
            // None is documented, and we need a few calls a day.
            skus: Pacer::new(60, 60),
        }
    }
}

impl Default for SetLimits {
    fn default() -> Self {
        Self {
            gets: within(36, 12),
            updates: within(12, 4),
            lists: within(30, 10),
            // No limit is documented for these two. They have the subscription's, and let a 429 pause just one set.
            deletes: Pacer::new(1500, 500),
            flexible_lists: Pacer::new(900, 300),
            list_pages: AtomicU32::new(0),
        }
    }
}

impl SetLimits {
    /// Whether a routine list of a Uniform set's VMs would eat into the reserve. The first is always made.
    pub fn must_spare_lists(&self) -> bool {
        let pages = self.list_pages.load(Relaxed);
        pages > 0 && self.lists.is_short_of(RESERVED_LISTS + pages)
    }

    pub fn listed(&self, pages: u32) {
        self.list_pages.store(pages, Relaxed);
    }
}

impl ListBucket {
    fn new(burst: u32, per_minute: u32) -> Self {
        Self { whole: within(burst, per_minute), routine_share: Pacer::new(burst / 4 * 3, per_minute / 4 * 3) }
    }
}

impl Limits {
    pub fn read<'a>(&'a self, compute: &'a Pacer) -> Buckets<'a> {
        Buckets { own: None, share: None, compute, manager: &self.reads, is_about_one: false }
    }

    pub fn write<'a>(&'a self, compute: &'a Pacer) -> Buckets<'a> {
        Buckets { manager: &self.writes, ..self.read(compute) }
    }

    pub fn list<'a>(&'a self, bucket: &'a ListBucket, urgency: Urgency) -> Buckets<'a> {
        Buckets { share: (urgency == Urgency::Routine).then_some(&bucket.routine_share), ..self.read(&bucket.whole) }
    }

    /// An operation's own bucket needs no pacer: it has one caller, who asks seldom enough and heeds `Retry-After`.
    pub fn operation(&self) -> Buckets<'_> {
        Buckets { is_about_one: true, ..self.read(&self.operations) }
    }
}

impl<'a> Buckets<'a> {
    pub fn and_own(self, own: &'a Pacer) -> Self {
        Self { own: Some(own), is_about_one: true, ..self }
    }

    pub fn all(self) -> Vec<&'a Pacer> {
        self.own.into_iter().chain(self.share).chain([self.compute, self.manager]).collect()
    }

    /// Pauses the bucket that a 429 names, or the narrowest if it names none.
    pub fn pause(self, refusal: &Reply) {
        let bucket = match exhausted(refusal) {
            Level::Manager => Some(self.manager),
            Level::Resource if self.is_about_one => self.own,
            Level::Resource | Level::Subscription => Some(self.compute),
        };
        bucket.inspect(|bucket| bucket.throttled(refusal.retry_after()));
    }
}

#[derive(Debug, PartialEq)]
enum Level {
    Resource,
    Subscription,
    Manager,
}

/// Resource Manager's own refusals have codes of their own. The Compute provider names its policy in the details and
/// in a header, and the name of one that is kept for each resource ends in `Resource`.
fn exhausted(refusal: &Reply) -> Level {
    let body: Value = serde_json::from_slice(&refusal.body).unwrap_or_default();
    let error = body.get("error").unwrap_or(&body);
    if matches!(error["code"].as_str(), Some("SubscriptionRequestsThrottled" | "TenantRequestsThrottled")) {
        return Level::Manager;
    }
    let details = error["details"].as_array().into_iter().flatten().filter(|it| it["code"] == "TooManyRequests");
    let budgets = refusal.headers.get_all("x-ms-ratelimit-remaining-resource").into_iter();
    let budgets = budgets.filter_map(|value| value.to_str().ok()).flat_map(|value| value.split(','));
    let spent = budgets.filter_map(|budget| budget.trim().strip_suffix(";0"));
    let mut policies = details.filter_map(|detail| detail["target"].as_str()).chain(spent);
    let is_shared = |policy: &str| !policy.is_empty() && !policy.ends_with("Resource");
    if policies.any(is_shared) { Level::Subscription } else { Level::Resource }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_429_is_the_resources_own_unless_it_names_a_wider_bucket() {
        let naming = |policy| json!({"details": [{"code": "TooManyRequests", "target": policy}]});
        for (body, budgets, level) in [
            (json!("busy"), "", Level::Resource),
            (naming("HighCostGetVMScaleSetResource"), "Microsoft.Compute/GetSubscriptionMaximum;10", Level::Resource),
            (json!({"error": naming("HighCostGetVMScaleSet30Min")}), "", Level::Subscription),
            (
                json!({}),
                "Microsoft.Compute/GetResource;7, Microsoft.Compute/GetSubscriptionMaximum;0",
                Level::Subscription,
            ),
            (json!({"error": {"code": "SubscriptionRequestsThrottled"}}), "", Level::Manager),
        ] {
            let mut refusal = Reply { body: body.to_string().into(), ..Reply::default() };
            refusal.headers.insert("x-ms-ratelimit-remaining-resource", budgets.parse().unwrap());
            assert_eq!(exhausted(&refusal), level, "{body} {budgets}");
        }
    }
}
