//! Which groups an entry selects: those that it names, and those whose names begin with a prefix.

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
};

use anyhow::{Context, anyhow, bail, ensure};
use parking_lot::Mutex;
use regex::Regex;
use tokio::sync::OnceCell;

use super::api::{
    client::Client,
    errors,
    link::{GroupLink, Location, Project, Region, Scope, Zone},
    metadata,
};
use crate::{
    cloud::{Bounds, CloudError},
    node::scalar::deserialize_from_str,
};

/// `mig:namePrefix=PREFIX,min=MIN,max=MAX`
#[derive(Debug, Clone)]
pub struct Spec {
    prefix: String,
    pattern: Regex,
    bounds: Bounds,
}

impl PartialEq for Spec {
    fn eq(&self, other: &Self) -> bool {
        (&self.prefix, self.bounds) == (&other.prefix, other.bounds)
    }
}

impl FromStr for Spec {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        Self::parse(text).map_err(|error| anyhow!("{text:?} is not like mig:namePrefix=pool-,min=0,max=10: {error}"))
    }
}

deserialize_from_str!(Spec);

impl Spec {
    fn parse(text: &str) -> anyhow::Result<Self> {
        let parts = text.split_once(':').filter(|(word, _)| word.eq_ignore_ascii_case("mig"));
        let (_, pairs) = parts.context("it must begin with mig:")?;
        let (mut prefix, mut min, mut max) = (None, None, None);
        for pair in pairs.split(',') {
            let (key, value) = pair.split_once('=').with_context(|| format!("{pair:?} has no value"))?;
            ensure!(!value.contains([':', '=']), "a value may not contain : or =");
            let slot = match key.to_ascii_lowercase().as_str() {
                "nameprefix" => &mut prefix,
                "min" => &mut min,
                "max" => &mut max,
                _ => bail!("{key:?} is not namePrefix, min or max"),
            };
            ensure!(slot.replace(value).is_none(), "{key} is given twice");
        }
        let prefix = prefix.filter(|prefix| !prefix.is_empty()).context("namePrefix is required")?;
        let min = min.unwrap_or("0").parse().context("min must be 0 or more")?;
        let max = max.and_then(|max| max.parse().ok()).filter(|max| *max > 0).context("max must be 1 or more")?;
        // The built-in provider gives Google the filter `^PREFIX.+`, unescaped, which must match the whole name.
        let pattern = Regex::new(&format!("^{prefix}.+")).and_then(|filter| Regex::new(&format!("^(?:{filter})$")));
        let pattern = pattern.context("namePrefix is not a valid regular expression")?;
        Ok(Self { prefix: prefix.to_owned(), pattern, bounds: Bounds::new(min, max)? })
    }

    fn matches(&self, name: &str) -> bool {
        self.pattern.is_match(name)
    }
}

/// What to search for, and where. The metadata server fills in a missing project or scope.
pub struct Discovery {
    /// The entry's name, for the log.
    pub cloud: String,
    pub specs: Vec<Spec>,
    pub project: Option<Project>,
    pub scope: Option<Scope>,
    /// Whether a zone stands for all the zones of its region.
    pub whole_region: bool,
    pub regional_groups: bool,
}

pub struct Selection {
    named: BTreeMap<GroupLink, Bounds>,
    discovery: Discovery,
    /// The zone that is searched, or the region whose zones are.
    area: OnceCell<Location>,
    last_zones: Mutex<Vec<Zone>>,
}

impl Selection {
    pub fn new(named: BTreeMap<GroupLink, Bounds>, discovery: Discovery) -> Self {
        Self { named, discovery, area: OnceCell::new(), last_zones: Mutex::default() }
    }

    pub fn named(&self) -> impl Iterator<Item = &GroupLink> {
        self.named.keys()
    }

    /// The bounds of a group if it is selected. A name beats a prefix, and a later prefix beats an earlier one.
    pub fn bounds(&self, group: &GroupLink) -> Option<Bounds> {
        let spec = || self.discovery.specs.iter().rev().find(|spec| spec.matches(&group.name));
        let discovered = || spec().filter(|_| self.is_searched(&group.location)).map(|spec| spec.bounds);
        self.named.get(group).copied().or_else(discovered)
    }

    fn is_searched(&self, location: &Location) -> bool {
        self.area.get().filter(|area| area.project == location.project).is_some_and(|area| {
            match (&area.scope, &location.scope) {
                (Scope::Zone(searched), Scope::Zone(zone)) => zone == searched,
                (Scope::Region(searched), Scope::Zone(zone)) => zone.region() == *searched,
                (searched, Scope::Region(region)) => self.discovery.regional_groups && *region == searched.region(),
            }
        })
    }

    /// The places in which to look for the prefixes.
    pub async fn searched(&self, client: &Client) -> Result<BTreeSet<Location>, CloudError> {
        if self.discovery.specs.is_empty() {
            return Ok(BTreeSet::new());
        }
        let Location { project, scope } = self.area.get_or_try_init(|| self.find_area()).await?;
        let zones = match scope {
            Scope::Zone(zone) => vec![zone.clone()],
            Scope::Region(region) => self.zones_of(client, project, region).await?,
        };
        if std::mem::replace(&mut *self.last_zones.lock(), zones.clone()) != zones {
            let zones = zones.iter().map(Zone::as_str).collect::<Vec<_>>().join(",");
            tracing::info!(cloud = self.discovery.cloud, %project, zones, "searching for managed instance groups");
        }
        let region = self.discovery.regional_groups.then(|| Scope::Region(scope.region()));
        let scopes = zones.into_iter().map(Scope::Zone).chain(region);
        Ok(scopes.map(|scope| Location { project: project.clone(), scope }).collect())
    }

    async fn find_area(&self) -> Result<Location, CloudError> {
        let project = match &self.discovery.project {
            Some(project) => project.clone(),
            None => metadata::project().await?,
        };
        let scope = match &self.discovery.scope {
            Some(scope) => scope.clone(),
            None => Scope::Zone(metadata::zone().await?),
        };
        Ok(Location { project, scope: if self.discovery.whole_region { Scope::Region(scope.region()) } else { scope } })
    }

    /// Zones hardly ever change, so the last answer will do when there is no new one.
    async fn zones_of(&self, client: &Client, project: &Project, region: &Region) -> Result<Vec<Zone>, CloudError> {
        client.zones(project, region).await.or_else(|error| {
            let known = Some(self.last_zones.lock().clone()).filter(|zones| !zones.is_empty());
            let known = known.inspect(|_| client.meter().stale("zones", &error));
            known.ok_or_else(|| errors::about(format_args!("finding the zones of {region}"), &error))
        })
    }

    /// Advice on each prefix that none of the groups `found` has.
    pub fn unmatched(&self, found: &BTreeSet<GroupLink>) -> Vec<String> {
        let Some(area) = self.area.get() else { return Vec::new() };
        let advice = match (&area.scope, self.discovery.regional_groups) {
            (Scope::Zone(_), _) => "check the prefix, or set regional (--regional) to search the other zones too",
            (Scope::Region(_), false) => "check the prefix, or set discoverRegionalGroups if the groups are regional",
            (Scope::Region(_), true) => "check the prefix",
        };
        let is_matched =
            |spec: &Spec| found.iter().any(|group| spec.matches(&group.name) && self.is_searched(&group.location));
        let unmatched = self.discovery.specs.iter().filter(|spec| !is_matched(spec));
        unmatched
            .map(|spec| format!("namePrefix={} matches no managed instance group in {area}; {advice}", spec.prefix))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_prefix_is_a_regular_expression_that_something_must_follow() {
        let spec: Spec = "MIG:Max=3,nameprefix=(web|db).".parse().unwrap();
        assert_eq!(spec.bounds, Bounds { min: 0, max: 3 });
        assert_eq!(["web-1", "db-22", "web-", "my-web-1"].map(|name| spec.matches(name)), [true, true, false, false]);
    }

    #[test]
    fn a_bad_spec_says_what_is_wrong() {
        for (text, cause) in [
            ("asg:tag=a", "begin with mig:"),
            ("mig:max=1", "namePrefix is required"),
            ("mig:namePrefix=a", "max must be"),
            ("mig:namePrefix=a,max=0", "max must be"),
            ("mig:namePrefix=a,min=-1,max=1", "min must be"),
            ("mig:namePrefix=a,min=2,max=1", "above max"),
            ("mig:namePrefix=a,max=1,max=2", "twice"),
            ("mig:namePrefix=a,max=1,zone=b", "\"zone\" is not"),
            ("mig:namePrefix=a,max", "no value"),
            ("mig:namePrefix=a:b,max=1", "may not contain"),
            ("mig:namePrefix=a)|(b,max=1", "regular expression"),
        ] {
            let error = text.parse::<Spec>().unwrap_err().to_string();
            assert!(error.contains(text) && error.contains(cause), "{error}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_parses_has_a_prefix_and_room_to_grow(
            text in r"mig:namePrefix=[a(|)\[\\*=]{0,3}(,(min|max|x)=-?[0-9]{0,11}){0,3}|\PC*"
        ) {
            if let Ok(Spec { prefix, bounds, .. }) = text.parse() {
                prop_assert!(!prefix.is_empty() && bounds.min <= bounds.max && bounds.max > 0);
            }
        }
    }
}
