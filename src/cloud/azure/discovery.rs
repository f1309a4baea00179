//! Which scale sets are node groups, and within what bounds.

use std::{collections::HashMap, str::FromStr};

use anyhow::{Context, bail, ensure};

use super::api::{
    names::{ResourceGroup, SetName},
    scale_set::ScaleSet,
};
use crate::{
    cloud::{Bounds, NamedGroup, settings::ensure_selected},
    node::{Invalid, scalar::deserialize_from_str},
};

/// `label:name=value,...`, where `min` and `max` select nothing and stand in for missing tags of those names.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Spec {
    tags: Vec<(String, String)>,
    min: Option<u32>,
    max: Option<u32>,
}

impl FromStr for Spec {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let malformed = || Invalid::new(text, "a selector such as label:cluster-autoscaler-name=prod,min=0,max=10");
        let parts =
            text.split_once(':').filter(|(word, pairs)| word.eq_ignore_ascii_case("label") && !pairs.contains(':'));
        let (_, pairs) = parts.ok_or_else(malformed)?;
        let mut spec = Self::default();
        for pair in pairs.split(',') {
            let is_plain = |part: &str| !part.is_empty() && !part.contains('=');
            let (name, value) =
                pair.split_once('=').filter(|(a, b)| is_plain(a) && is_plain(b)).ok_or_else(malformed)?;
            let bound = || value.parse().map_err(|_| anyhow::anyhow!("{text:?}: {name} is not a whole number from 0"));
            match name {
                "min" => spec.min = Some(bound()?),
                "max" => spec.max = Some(bound()?),
                _ => spec.tags.push((name.to_owned(), value.to_owned())),
            }
        }
        ensure!(!spec.tags.is_empty(), "{text:?} names no tag, so it would match no scale set");
        if let (Some(min), Some(max)) = (spec.min, spec.max) {
            ensure!(min <= max, "{text:?}: min {min} is above max {max}");
        }
        Ok(spec)
    }
}

deserialize_from_str!(Spec);

impl Spec {
    /// What both specs match, within the narrower bounds.
    fn and(mut self, other: Self) -> Self {
        self.tags.extend(other.tags);
        Self { tags: self.tags, min: self.min.max(other.min), max: self.max.into_iter().chain(other.max).min() }
    }

    /// Case counts, as in the built-in provider, so that switching never adopts more sets.
    fn matches(&self, set: &ScaleSet) -> bool {
        self.tags.iter().all(|(name, value)| set.blueprint.tag(name) == Some(value))
    }

    fn bounds(&self, set: &ScaleSet) -> anyhow::Result<Bounds> {
        let bound = |name, default: Option<u32>| match set.blueprint.tag(name) {
            Some(value) => {
                value.parse().ok().with_context(|| format!("its tag {name}={value:?} is not a number from 0"))
            }
            None => default.with_context(|| format!("it has no tag {name}; add one, or add {name}=N to the selector")),
        };
        Bounds::new(bound("min", self.min)?, bound("max", self.max)?)
    }
}

pub struct Selection {
    /// By the set's name in lower case.
    named: HashMap<String, Selected>,
    /// Every spec in one, since a set must satisfy them all.
    discovery: Option<Spec>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Selected {
    /// The name as the user spelled it, or else as Azure does.
    pub id: String,
    /// Or why the set cannot be scaled.
    pub bounds: Result<Bounds, String>,
}

impl Selection {
    pub fn new(nodes: &[NamedGroup<SetName>], specs: &[Spec]) -> anyhow::Result<Self> {
        ensure_selected(nodes, specs)?;
        let mut named = HashMap::new();
        for NamedGroup { bounds, name } in nodes {
            let id = name.to_string();
            if named.insert(id.to_lowercase(), Selected { id, bounds: Ok(*bounds) }).is_some() {
                bail!("scale set {name} is named twice");
            }
        }
        Ok(Self { named, discovery: specs.iter().cloned().reduce(Spec::and) })
    }

    pub fn select(&self, set: &ScaleSet) -> Option<Selected> {
        let mut selected = match (self.named.get(&set.name.to_lowercase()), &self.discovery) {
            (Some(named), _) => named.clone(),
            (None, Some(spec)) if spec.matches(set) => {
                Selected { id: set.name.clone(), bounds: spec.bounds(set).map_err(|error| error.to_string()) }
            }
            _ => return None,
        };
        if !set.can_launch {
            selected.bounds = Err("it has no VM profile, so Azure cannot launch VMs in it; create it with one".into());
        }
        Some(selected)
    }

    /// What was asked for and is not among `sets`, which go by their names in lower case.
    pub fn unmet(&self, sets: &HashMap<String, ScaleSet>, place: &ResourceGroup) -> Vec<String> {
        let missing =
            self.named.iter().filter(|(name, _)| !sets.contains_key(*name)).map(|(_, Selected { id, .. })| {
                format!("resource group {place} has no scale set {id}; on AKS, use the node resource group (MC_...)")
            });
        let unmatched = self.discovery.iter().filter(|spec| !sets.values().any(|set| spec.matches(set))).map(|spec| {
            let tags: Vec<_> = spec.tags.iter().map(|(name, value)| format!("{name}={value}")).collect();
            format!("no scale set in resource group {place} has all of the tags {}; case counts", tags.join(", "))
        });
        missing.chain(unmatched).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn select(nodes: &[&str], specs: &[&str], tags: &[(&str, &str)]) -> Result<Option<String>, String> {
        let nodes: Vec<_> = nodes.iter().map(|text| text.parse().unwrap()).collect();
        let specs: Vec<_> = specs.iter().map(|text| text.parse().unwrap()).collect();
        let mut set = ScaleSet { name: "Pool".into(), can_launch: true, ..ScaleSet::default() };
        set.blueprint.tags = tags.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let selected = Selection::new(&nodes, &specs).unwrap().select(&set);
        selected.map(|Selected { id, bounds }| Ok(format!("{}:{id}", bounds?))).transpose()
    }

    #[test]
    fn malformed_specs_are_refused() {
        for text in [
            "a=b",
            "label:",
            "label:a",
            "label:a=",
            "label:=b",
            "label:a=b=c",
            "label:a=b:c",
            "label:a=b,",
            "label:a=b,min=-1",
            "label:a=b,min=3,max=2",
            "label:min=0,max=2",
        ] {
            assert!(text.parse::<Spec>().unwrap_err().to_string().contains(text), "{text}");
        }
    }

    #[test]
    fn a_set_must_satisfy_every_spec_and_gets_the_narrowest_bounds() {
        let specs = ["label:a=1,min=1,max=9", "Label:b=2,min=2,max=20"];
        assert_eq!(select(&[], &specs, &[("a", "1"), ("b", "2")]), Ok(Some("2:9:Pool".into())));
        assert_eq!(select(&[], &specs, &[("a", "1"), ("b", "2"), ("max", "30")]), Ok(Some("2:30:Pool".into())));
        assert_eq!(select(&[], &specs, &[("a", "1")]), Ok(None));
        assert_eq!(select(&[], &specs, &[("a", "1"), ("B", "2")]), Ok(None));
    }

    #[test]
    fn a_bad_bound_is_named_and_does_not_fall_back() {
        for (tag, says) in [(("max", "ten"), "max=\"ten\""), (("max", "-1"), "max=\"-1\""), (("min", "10"), "above")] {
            assert!(select(&[], &["label:a=1,min=0,max=9"], &[("a", "1"), tag]).unwrap_err().contains(says));
        }
        assert!(select(&[], &["label:a=1"], &[("a", "1"), ("min", "0")]).unwrap_err().contains("no tag max"));
    }

    #[test]
    fn a_name_wins_over_tags_whatever_its_case() {
        assert_eq!(select(&["1:3:pool"], &["label:a=1"], &[("a", "1"), ("max", "x")]), Ok(Some("1:3:pool".into())));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_parses_names_a_tag_and_has_ordered_bounds(
            text in r"label:((min|max|[a:=]{0,2})=-?[0-9]{0,11},?){0,4}|\PC*"
        ) {
            if let Ok(spec) = text.parse::<Spec>() {
                prop_assert!(!spec.tags.is_empty() && spec.min.unwrap_or(0) <= spec.max.unwrap_or(u32::MAX));
            }
        }
    }
}
