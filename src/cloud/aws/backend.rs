//! Finds and reads the groups of one `aws` entry.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use aws_sdk_autoscaling::types::AutoScalingGroup;

use super::{
    account::Account,
    api::{
        client::{GROUPS_PER_CALL, GroupQuery},
        item_by_item::Unreadable,
    },
    discovery::Selection,
    group::Group,
    prices::{on_demand, spot},
    state::{self, Described},
};
use crate::{
    cloud::{
        Cloud, CloudError, Found, GrowBy, Idle, Listing, Observation, PriceList, Pricer, Reading,
        http::reply::malformed,
    },
    node::Product,
};

pub struct Aws {
    selection: Selection,
    grow_by: Option<GrowBy>,
    account: Arc<Account>,
}

/// Selected groups, by name.
type Groups = BTreeMap<String, Result<Observation, CloudError>>;

#[async_trait]
impl Cloud for Aws {
    async fn list(&self, _: &Idle, hand_on: Found<'_>) -> Result<Listing, CloudError> {
        let (mut found, mut problems) = (Groups::new(), Vec::new());
        if let Some(tags) = self.selection.tags() {
            self.describe(GroupQuery::Tagged(tags), &mut found).await?;
            if found.is_empty() {
                problems.push(format!(
                    "no Auto Scaling group in {} matches \"{tags}\"; a group needs every one of these tags",
                    self.account.client.region().await?
                ));
            }
        }
        let named: Vec<_> = self.selection.names().filter(|name| !found.contains_key(*name)).cloned().collect();
        self.describe_named(&named, &mut found).await?;
        for name in named.iter().filter(|name| !found.contains_key(*name)) {
            problems.push(format!(
                "Auto Scaling group {name:?} does not exist in {}, or is being deleted; check its name and the region",
                self.account.client.region().await?
            ));
        }
        found.into_iter().for_each(|(name, observation)| hand_on(&name, observation));
        Ok(Listing { errors: Vec::new(), problems })
    }

    async fn read(&self, group: &str) -> Reading {
        let mut found = Groups::new();
        self.describe_named(&[group.to_owned()], &mut found).await?;
        found.remove(group).transpose()
    }

    fn poll_batch(&self) -> usize {
        GROUPS_PER_CALL
    }

    async fn poll(&self, groups: &[String]) -> Vec<Reading> {
        let mut found = Groups::new();
        if let Err(error) = self.describe_named(groups, &mut found).await {
            return groups.iter().map(|_| Err(error.clone())).collect();
        }
        groups.iter().map(|name| found.remove(name).transpose()).collect()
    }

    fn pricer(&self) -> Option<&dyn Pricer> {
        Some(self)
    }
}

#[async_trait]
impl Pricer for Aws {
    async fn prices(&self, products: &[Product]) -> Result<PriceList, CloudError> {
        match products.iter().any(|product| product.spot) {
            true => spot::prices(&self.account.client, products).await,
            false => on_demand::prices(&self.account.client, products).await,
        }
    }
}

impl Aws {
    pub fn new(account: Account, selection: Selection, grow_by: Option<GrowBy>) -> Self {
        Self { selection, grow_by, account: Arc::new(account) }
    }

    /// Makes no call for no names, which AWS would take to mean every group in the region.
    async fn describe_named(&self, names: &[String], found: &mut Groups) -> Result<(), CloudError> {
        for batch in names.chunks(GROUPS_PER_CALL) {
            self.describe(GroupQuery::Named(batch), found).await?;
        }
        Ok(())
    }

    async fn describe(&self, query: GroupQuery<'_>, found: &mut Groups) -> Result<(), CloudError> {
        let client = &self.account.client;
        let unreadable = || malformed("the group's description lacks its name or sizes, or has a malformed field");
        let has_unidentified = AtomicBool::new(false);
        let if_selected = |listed: Result<AutoScalingGroup, Unreadable>| {
            let group = listed.as_ref().unwrap_or_else(|Unreadable(identity)| identity);
            let name = group.auto_scaling_group_name().filter(|name| !name.is_empty());
            let Some(selected) = self.selection.select(group) else {
                if listed.is_err() || name.is_none() {
                    client.meter().skipped("groups", name, &unreadable());
                    has_unidentified.store(true, Relaxed);
                }
                return None;
            };
            let described =
                if listed.is_ok() { state::describe(group, selected, self.grow_by) } else { Err(unreadable()) };
            Some((selected.name.to_owned(), described.map(|it| self.observe(selected.name, it))))
        };
        found.extend(client.describe_groups(query, if_selected).await?);
        // A group that seems to be gone may be the one whose name or tags could not be read.
        if let (GroupQuery::Named(names), true) = (query, has_unidentified.into_inner()) {
            for name in names {
                found.entry(name.clone()).or_insert_with(|| Err(unreadable()));
            }
        }
        Ok(())
    }

    fn observe(&self, name: &str, described: Described) -> Observation {
        let Described { state, weight, blueprint, listed } = described;
        let (account, name, grows_by_name) = (self.account.clone(), name.to_owned(), state.launching.is_some());
        let group = Group { account, name, weight, blueprint, listed, grows_by_name };
        Observation { state, handle: Arc::new(group) }
    }
}
