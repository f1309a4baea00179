//! What is compared, and what a comparison gives.

use std::collections::BTreeSet;

use crate::node::{
    Quantity, Resources, Taint, Template,
    label::{self, Labels},
    transient,
};

#[derive(Debug, Clone, Default)]
pub struct Node {
    pub name: String,
    pub provider_id: String,
    /// One that is not may have yet to get its labels and devices.
    pub is_ready: bool,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub capacity: Resources,
    pub allocatable: Resources,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    pub harm: Harm,
    /// It says what to do, unless there is a fix.
    pub description: String,
    pub fix: Option<Fix>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Harm {
    /// The template errs a little high, as it is meant to.
    None,
    /// The nodes disagree, or are too few to tell.
    Possible,
    /// The template leaves a pod pending that would fit, or gets a node launched for one that does not.
    Certain,
}

/// What an override would have to say.
#[derive(Debug, Clone, PartialEq)]
pub enum Fix {
    Label {
        key: String,
        value: String,
    },
    Taint(Taint),
    /// `reserved` is given wherever the template or the nodes hold any back.
    Resource {
        name: String,
        capacity: Quantity,
        reserved: Option<Quantity>,
    },
}

/// A template, and the nodes that are like those which its group would launch now.
pub struct Sample<'a> {
    pub template: &'a Template,
    pub nodes: Vec<&'a Node>,
    /// The group's machine types of which there is no node.
    pub unseen_types: Vec<&'a str>,
    pub ignored: &'a [String],
}

impl Node {
    pub(super) fn machine_type(&self) -> Option<&str> {
        self.labels.get(label::INSTANCE_TYPE).map(String::as_str)
    }

    /// Azure varies the case.
    pub(super) fn is_of_type(&self, name: &str) -> bool {
        self.machine_type().is_some_and(|own| own.eq_ignore_ascii_case(name))
    }
}

impl Difference {
    pub(super) fn new(harm: Harm, description: String) -> Self {
        Self { harm, description, fix: None }
    }

    pub(super) fn fixed_by(fix: Fix, description: String) -> Self {
        Self { harm: Harm::Certain, description, fix: Some(fix) }
    }
}

impl Sample<'_> {
    pub(super) fn ignores(&self, key: &str) -> bool {
        transient::is_among(key, self.ignored)
    }

    pub(super) fn has_several_types(&self) -> bool {
        let first = self.nodes.iter().find_map(|node| node.machine_type());
        let is_another = |node: &&Node| node.machine_type().is_some() && !first.is_some_and(|it| node.is_of_type(it));
        !self.unseen_types.is_empty() || self.nodes.iter().any(is_another)
    }

    /// Such as `2 of its 5 nodes (a, b)`.
    pub(super) fn some_nodes(&self, chosen: impl Fn(&Node) -> bool) -> String {
        let names: Vec<_> = self.nodes.iter().filter(|node| chosen(node)).map(|node| node.name.as_str()).collect();
        format!("{} of its {} nodes ({})", names.len(), self.nodes.len(), list(names))
    }
}

/// The first few that differ.
pub fn list<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 3;
    let items = BTreeSet::from_iter(items);
    let more = (items.len() > SHOWN).then_some("...");
    items.into_iter().take(SHOWN).chain(more).collect::<Vec<_>>().join(", ")
}
