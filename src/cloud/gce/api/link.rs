//! The names of Compute Engine resources, and the URLs and providerIDs that carry them.
//!
//! Links in replies are parsed and never followed, so a request can only go to the configured endpoint.

use std::{fmt, str::FromStr};

use crate::{
    cloud::{InstanceId, name::checked_name},
    node::Invalid,
};

/// The built-in provider's ids begin so, whichever host was typed.
const ROOT: &str = "https://www.googleapis.com/compute/v1";

checked_name!(
    /// An id, with its domain if it has one (`example.com:prod`), or a number.
    Project,
    |text| text.len() <= 253 && text.split(['.', ':']).all(is_name),
    "a project id, such as my-project"
);
checked_name!(Region, |text| is_place(text, |c| c.is_ascii_digit()), "a region, such as us-central1");
checked_name!(Zone, |text| is_place(text, |c| c.is_ascii_lowercase()), "a zone, such as us-central1-a");

pub fn is_name(text: &str) -> bool {
    (1..=63).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// Regions and zones differ in how they end, not in how many dashes they have.
fn is_place(text: &str, is_ending: fn(char) -> bool) -> bool {
    is_name(text) && text.contains('-') && !text.starts_with('-') && text.ends_with(is_ending)
}

impl Region {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Zone {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn of_link(link: &str) -> Option<Self> {
        last_segment(link).parse().ok()
    }

    pub fn region(&self) -> Region {
        Region(self.0.rsplit_once('-').map_or("", |(region, _)| region).into())
    }
}

/// The name in a field that may hold either a name or a link.
pub fn last_segment(link: &str) -> &str {
    link.rsplit_once('/').map_or(link, |(_, name)| name)
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Zone(Zone),
    Region(Region),
}

impl Scope {
    pub fn region(&self) -> Region {
        match self {
            Self::Zone(zone) => zone.region(),
            Self::Region(region) => region.clone(),
        }
    }
}

/// A place that has a list of groups.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    pub project: Project,
    pub scope: Scope,
}

impl Location {
    /// The id of a VM that has no URL. In a region its zone is not chosen yet, so this is an id that no node has.
    pub fn id_of(&self, name: &str) -> InstanceId {
        match &self.scope {
            Scope::Zone(zone) => format!("gce://{}/{zone}/{name}", self.project).into(),
            Scope::Region(region) => format!("gce://{}/{region}/{name}", self.project).into(),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.scope {
            Scope::Zone(zone) => write!(f, "projects/{}/zones/{zone}", self.project),
            Scope::Region(region) => write!(f, "projects/{}/regions/{region}", self.project),
        }
    }
}

/// A managed instance group. It prints as the group's id.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupLink {
    pub location: Location,
    pub name: String,
}

impl FromStr for GroupLink {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let link = match split(text) {
            Some((project, Some(scope), "instanceGroups" | "instanceGroupManagers", name)) => {
                Some(Self { location: Location { project, scope }, name: name.into() })
            }
            _ => None,
        };
        let expected = "a group's URL, such as \
                        https://www.googleapis.com/compute/v1/projects/PROJECT/zones/ZONE/instanceGroups/NAME";
        link.ok_or_else(|| Invalid::new(text, expected))
    }
}

impl fmt::Display for GroupLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{ROOT}/{}/instanceGroups/{}", self.location, self.name)
    }
}

#[derive(Debug, PartialEq, Hash)]
pub struct TemplateLink {
    pub project: Project,
    /// `None` for a global template.
    pub region: Option<Region>,
    pub name: String,
}

impl TemplateLink {
    pub fn parse(link: &str) -> Option<Self> {
        let (project, scope, "instanceTemplates", name) = split(link)? else { return None };
        Some(Self { project, region: scope.as_ref().map(Scope::region), name: name.into() })
    }
}

#[derive(Debug, PartialEq)]
pub struct InstanceLink {
    pub project: Project,
    pub zone: Zone,
    pub name: String,
}

impl InstanceLink {
    pub fn parse(link: &str) -> Option<Self> {
        let (project, Some(Scope::Zone(zone)), "instances", name) = split(link)? else { return None };
        Some(Self { project, zone, name: name.into() })
    }

    pub fn of_provider_id(id: &InstanceId) -> Option<Self> {
        let id = id.as_str().to_ascii_lowercase();
        let [project, zone, name] = id.strip_prefix("gce://")?.splitn(3, '/').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            project: project.parse().ok()?,
            zone: zone.parse().ok()?,
            name: is_name(name).then_some(name)?.into(),
        })
    }

    pub fn provider_id(&self) -> InstanceId {
        format!("gce://{}/{}/{}", self.project, self.zone, self.name).into()
    }

    pub fn url(&self) -> String {
        format!("{ROOT}/projects/{}/zones/{}/instances/{}", self.project, self.zone, self.name)
    }
}

/// The project, scope (`None` for global), collection and name that a link ends in.
fn split(link: &str) -> Option<(Project, Option<Scope>, &str, &str)> {
    let segments: Vec<_> = link.trim_end_matches('/').split('/').collect();
    let (project, scope, collection, name) = match segments[..] {
        [.., "projects", project, "zones", zone, collection, name] => {
            (project, Some(Scope::Zone(zone.parse().ok()?)), collection, name)
        }
        [.., "projects", project, "regions", region, collection, name] => {
            (project, Some(Scope::Region(region.parse().ok()?)), collection, name)
        }
        [.., "projects", project, "global", collection, name] => (project, None, collection, name),
        _ => return None,
    };
    Some((project.parse().ok()?, scope, collection, is_name(name).then_some(name)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn every_spelling_of_a_group_has_the_built_in_providers_id() {
        for text in [
            "https://content.googleapis.com/compute/v1/projects/a.com:p/zones/us-east1-b/instanceGroups/g",
            "https://compute.googleapis.com/compute/beta/projects/a.com:p/zones/us-east1-b/instanceGroupManagers/g/",
            "projects/a.com:p/zones/us-east1-b/instanceGroups/g",
        ] {
            assert_eq!(
                text.parse::<GroupLink>().unwrap().to_string(),
                "https://www.googleapis.com/compute/v1/projects/a.com:p/zones/us-east1-b/instanceGroups/g"
            );
        }
    }

    #[test]
    fn anything_else_is_no_group() {
        for text in [
            "pool",
            "projects/p/global/instanceGroups/g",
            "projects/p/zones/us-east1/instanceGroups/g",
            "projects/p/regions/us-east1-b/instanceGroups/g",
            "projects/../zones/us-east1-b/instanceGroups/g",
            "projects/p/zones/us-east1-b/instances/g",
            "projects/p/zones/us-east1-b/instanceGroups/g?x=1",
        ] {
            assert!(text.parse::<GroupLink>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_group_that_parses_prints_as_the_same_group(
            text in r"projects/[a1.:]{0,3}/(zones|regions|global)/[a-]{0,2}-[a1]/instanceGroups/[a/?]{0,3}|\PC*"
        ) {
            if let Ok(link) = text.parse::<GroupLink>() {
                prop_assert_eq!(link.to_string().parse(), Ok(link));
            }
        }

        #[test]
        fn a_provider_id_that_parses_survives_the_trip_through_its_url(
            text in r"(gce|k3s)://[aA1.]{0,3}/[a-]{0,2}-[a1]/[a/-]{0,3}|\PC*"
        ) {
            let id = InstanceId::from(text);
            if let Some(link) = InstanceLink::of_provider_id(&id) {
                prop_assert_eq!(InstanceLink::parse(&link.url()).map(|link| link.provider_id()), Some(id));
            }
        }
    }
}
