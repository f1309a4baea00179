//! Looks for room for an increase: in the group's other zones, and in smaller amounts if it is refused whole.

use indexmap::IndexMap;

use crate::cloud::{Failure, FailureKind};

#[derive(Default)]
pub struct Search {
    /// Empty unless it is we who choose where machines go.
    zones: IndexMap<String, Zone>,
    probe: Option<Probe>,
    /// The autoscaler has no use for a part of this group's increases.
    pub is_all_or_nothing: bool,
}

#[derive(Default)]
struct Zone {
    machines: u32,
    /// Why it could not take its share of the present increase.
    failure: Option<Failure>,
}

/// What is known of a limit that has refused an increase whole.
struct Probe {
    cause: Failure,
    /// How many machines have been accepted since, and how many more could be at most.
    found: u32,
    at_most: u32,
}

impl Search {
    /// Takes in how many machines a read shows in each zone.
    pub fn set_zones(&mut self, zones: &[(String, u32)]) {
        let mut earlier = std::mem::take(&mut self.zones);
        let zone = |(name, machines): &(String, u32)| {
            (name.clone(), Zone { machines: *machines, ..earlier.swap_remove(name).unwrap_or_default() })
        };
        self.zones = zones.iter().map(zone).collect();
    }

    /// How many of the `wanted` machines to ask for next, and where.
    pub fn next(&self, wanted: u32) -> (u32, Option<&str>) {
        let open = || self.zones.iter().filter(|(_, zone)| zone.failure.is_none());
        let emptiest = open().min_by_key(|(_, zone)| zone.machines).or(self.zones.first());
        let share = emptiest.map_or(wanted, |(_, zone)| {
            let level = level_after(open().map(|(_, zone)| zone.machines).collect(), wanted);
            level.saturating_sub(zone.machines).max(1)
        });
        (self.amount(wanted).min(share), emptiest.map(|(name, _)| name.as_str()))
    }

    /// How many of them may fit under a limit that has refused more.
    pub fn amount(&self, wanted: u32) -> u32 {
        self.probe.as_ref().map_or(wanted, |probe| probe.next_try().min(wanted))
    }

    /// Takes in that machines were accepted. Gives the failure for the rest if the search is over.
    pub fn accepted(&mut self, machines: u32, zone: Option<&str>) -> Option<Failure> {
        if let Some(zone) = zone.and_then(|zone| self.zones.get_mut(zone)) {
            zone.machines = zone.machines.saturating_add(machines);
        }
        let probe = self.probe.as_mut()?;
        (probe.found, probe.at_most) = (probe.found + machines, probe.at_most.saturating_sub(machines));
        probe.verdict()
    }

    /// Takes in that a limit refused this many machines whole. Gives the failure for the rest if the search is over.
    pub fn refused_whole(&mut self, machines: u32, cause: &Failure) -> Option<Failure> {
        if self.is_all_or_nothing {
            return Some(cause.clone());
        }
        let found = self.probe.as_ref().map_or(0, |probe| probe.found);
        self.probe.insert(Probe { cause: cause.clone(), found, at_most: machines.saturating_sub(1) }).verdict()
    }

    /// Takes in that a zone could not launch its share. Gives the failure for the rest if no zone is left.
    pub fn failed_in(&mut self, zone: &str, cause: &Failure) -> Option<Failure> {
        self.zones.entry(zone.to_owned()).or_default().failure = Some(cause.clone());
        let failures: Vec<_> = self.zones.values().map(|zone| zone.failure.as_ref()).collect::<Option<_>>()?;
        let of_kind = |kind| failures.iter().copied().find(|failure| failure.kind() == kind);
        Some(match (of_kind(FailureKind::Limit), of_kind(FailureKind::Stockout), of_kind(FailureKind::Other)) {
            (Some(limit), ..) => limit.clone(),
            // A stock-out holds other groups too, which is right only if every zone has one.
            (None, Some(stockout), Some(_)) => Failure::new(FailureKind::Limit, stockout.code(), stockout.message()),
            _ => cause.clone(),
        })
    }

    /// The limit that smaller amounts are being tried against.
    pub fn limit(&self) -> Option<&Failure> {
        self.probe.as_ref().map(|probe| &probe.cause)
    }

    /// The next increase starts afresh.
    pub fn end(&mut self) {
        self.probe = None;
        self.zones.values_mut().for_each(|zone| zone.failure = None);
    }
}

impl Probe {
    /// The geometric mean of what fits and what might, but enough to end the search if it is refused.
    /// That takes at most five tries in 1,000.
    fn next_try(&self) -> u32 {
        let half_way = (u64::from(self.found.max(1)) * u64::from(self.found + self.at_most)).isqrt() as u32;
        half_way.saturating_sub(self.found).max(self.found + 1).min(self.at_most)
    }

    /// Ends the search once what might still fit is no more than was found, so that at least half of the room is used.
    fn verdict(&self) -> Option<Failure> {
        (self.at_most <= self.found).then(|| self.cause.clone())
    }
}

/// How many machines the emptiest zones have once `added` more have been spread to even them out.
fn level_after(mut machines: Vec<u32>, added: u32) -> u32 {
    machines.sort_unstable();
    let totals = machines.iter().scan(added, |total, machines| {
        *total = total.saturating_add(*machines);
        Some(*total)
    });
    totals.zip(1..).map(|(total, zones)| total.div_ceil(zones)).min().unwrap_or(u32::MAX)
}
