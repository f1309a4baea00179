//! Chooses among the options for one scale-up, by their cost divided by the resources of the pods that they would hold.
//!
//! Cost alone would favour a group that holds only a few of the pods. No size of machine is preferred.

use std::collections::BTreeMap;

use super::{
    events::{Bid, Event},
    fleet::Fleet,
    group_id::GroupId,
    prices::{machine::NoPrice, rates::Size},
};

/// Options that cost no more than this share above the best are left to the next expander.
const MARGIN: f64 = 0.03;

/// An event names no more options than this.
const MOST_SHOWN: usize = 6;

/// A pod that asks for nothing still takes a place. The scheduler scores it as this much.
const IDLE_POD: Size = Size { cpus: 0.1, gib: 200.0 / 1024.0, gpus: 0.0 };

/// What the autoscaler calls an option: new nodes of one group, and the pending pods that they would hold.
#[derive(Debug, Default)]
pub struct Candidate {
    pub group: String,
    pub nodes: u32,
    pods: u32,
    requests: Size,
}

impl Candidate {
    pub fn add_pod(&mut self, requests: Size) {
        self.pods = self.pods.saturating_add(1);
        self.requests += if requests == Size::default() { IDLE_POD } else { requests };
    }
}

pub struct Choice {
    /// Empty only if there was no candidate.
    pub groups: Vec<String>,
    /// False if no price had a say.
    pub is_by_price: bool,
}

/// Why a candidate has no place in the ranking.
#[derive(Debug, thiserror::Error)]
enum Unranked {
    #[error("the server is not ready")]
    NotReady,
    #[error("the server has no such group")]
    UnknownGroup,
    #[error("the option has no nodes")]
    NoNodes,
    #[error(transparent)]
    NoPrice(#[from] NoPrice),
}

impl Fleet {
    /// Keeps the best in each currency. A candidate that only lacks a price may be cheaper still, so it is kept too.
    pub fn choose(&self, candidates: &[Candidate]) -> Choice {
        let (rates, mut by_currency, mut unranked) = (self.pod_rates(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for candidate in candidates {
            let worth = rates.worth(if candidate.pods == 0 { IDLE_POD } else { candidate.requests });
            match self.cost(candidate) {
                Ok((cost, currency)) => by_currency.entry(currency).or_default().push((cost / worth, cost, candidate)),
                Err(cause) => unranked.push((candidate.group.clone(), cause)),
            }
        }
        if by_currency.is_empty() {
            return self.abstain(unranked);
        }

        unranked.retain(|(_, cause)| !matches!(cause, Unranked::NoNodes | Unranked::NoPrice(NoPrice::NotSold(_))));
        let mut groups = Vec::new();
        for (currency, mut ranked) in by_currency {
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
            let Some(&(best, _, winner)) = ranked.first() else { continue };
            let bids = ranked.iter().enumerate().map(|(place, &(score, hourly, candidate))| {
                let (Candidate { group, nodes, pods, .. }, excess) = (candidate, score / best - 1.0);
                let is_kept = place == 0 || excess <= MARGIN;
                Bid { group: group.clone(), nodes: *nodes, pods: *pods, hourly, excess, is_kept }
            });
            groups.extend(bids.clone().filter(|bid| bid.is_kept).map(|bid| bid.group));
            let (bids, unpriced) = (bids.take(MOST_SHOWN).collect(), unranked.len());
            let winner = GroupId::new(None, &winner.group);
            self.events().record(Some(&winner), Event::Chose { bids, ranked: ranked.len(), currency, unpriced });
        }
        groups.extend(unranked.into_iter().map(|(group, _)| group));
        Choice { groups, is_by_price: true }
    }

    /// What all its nodes cost for an hour, and the currency.
    fn cost(&self, candidate: &Candidate) -> Result<(f64, String), Unranked> {
        if !self.is_ready() {
            return Err(Unranked::NotReady);
        }
        let price = self.group(&candidate.group).ok_or(Unranked::UnknownGroup)?.price()?;
        if candidate.nodes == 0 {
            return Err(Unranked::NoNodes);
        }
        Ok((price.hourly * f64::from(candidate.nodes), price.currency))
    }

    /// Keeps all but those whose machines are known not to be sold, and even those if there is nothing else.
    fn abstain(&self, mut unranked: Vec<(String, Unranked)>) -> Choice {
        if let Some((group, cause)) = unranked.first() {
            self.report_once(cause, |cause| Event::Abstained { group: group.clone(), cause });
        }
        let may_be_sold = |(_, cause): &(String, Unranked)| !matches!(cause, Unranked::NoPrice(NoPrice::NotSold(_)));
        if unranked.iter().any(may_be_sold) {
            unranked.retain(may_be_sold);
        }
        Choice { groups: unranked.into_iter().map(|(group, _)| group).collect(), is_by_price: false }
    }
}
