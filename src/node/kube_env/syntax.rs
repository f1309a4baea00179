//! kube-env's three layers: a YAML mapping, `name=value;...` in one of its values, and `key=value,...` in those.

use std::{collections::HashMap, fmt};

use serde::Deserialize;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

const AUTOSCALER_ENV_VARS: &str = "AUTOSCALER_ENV_VARS";
const KUBELET_TEST_ARGS: &str = "KUBELET_TEST_ARGS";
const NODE_LABELS: &str = "NODE_LABELS";
const NODE_TAINTS: &str = "NODE_TAINTS";

/// A kube-env from which no node can be worked out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("kube-env: {0}")]
pub struct Malformed(pub(super) String);

/// The top-level keys that are read. The others, and so the secrets, are dropped by the parser.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "SCREAMING_SNAKE_CASE")]
pub struct Document {
    autoscaler_env_vars: Option<String>,
    kubelet_test_args: Option<String>,
    node_labels: Option<String>,
    node_taints: Option<String>,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, Malformed> {
        let options = serde_saphyr::options! {
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            // A hexadecimal hash can look like a number too large to hold.
            non_finite_float_policy: NonFiniteFloatPolicy::AsString,
            with_snippet: false,
        };
        match serde_saphyr::from_str_with_options::<Option<Self>>(text, options) {
            Ok(document) => Ok(document.unwrap_or_default()),
            // The parser's own message may quote the text.
            Err(error) => Err(malformed_at(text, error.location().map_or(1, |location| location.line()))),
        }
    }

    pub fn node_labels(&self) -> Variable<'_> {
        Variable::new(NODE_LABELS, self.node_labels.as_deref().unwrap_or_default())
    }

    pub fn node_taints(&self) -> Variable<'_> {
        Variable::new(NODE_TAINTS, self.node_taints.as_deref().unwrap_or_default())
    }

    pub fn kube_reserved_flag(&self) -> Option<Variable<'_>> {
        let (_, rest) = self.kubelet_test_args.as_deref()?.split_once("--kube-reserved=")?;
        Some(Variable::new("--kube-reserved in KUBELET_TEST_ARGS", rest.split(char::is_whitespace).next()?))
    }
}

/// Names the key that a line belongs to only if it is one of ours: any other may be a piece of a secret.
fn malformed_at(text: &str, line: u64) -> Malformed {
    let lines = text.lines().take(usize::try_from(line).unwrap_or(usize::MAX));
    let opening = lines.filter(|line| line.starts_with(|c: char| c.is_ascii_alphabetic())).last().unwrap_or_default();
    let ours = [AUTOSCALER_ENV_VARS, KUBELET_TEST_ARGS, NODE_LABELS, NODE_TAINTS];
    Malformed(match ours.into_iter().find(|key| opening.split([':', '=', ' ']).next() == Some(key)) {
        Some(key) => format!("{key}, at line {line}, is not a single YAML value; check its quotes and indentation"),
        None => format!("line {line} is not valid in a YAML mapping of NAME: value; check its quotes and indentation"),
    })
}

/// The contents of `AUTOSCALER_ENV_VARS`. Of two with one name, the first counts.
pub struct Variables<'a>(HashMap<&'a str, &'a str>);

impl<'a> Variables<'a> {
    pub fn of(document: &'a Document, warnings: &mut Vec<String>) -> Self {
        let mut values = HashMap::new();
        let text = document.autoscaler_env_vars.as_deref().unwrap_or_default();
        for (place, piece) in Variable::new(AUTOSCALER_ENV_VARS, text).split(';') {
            match piece.split_once('=') {
                Some((name, value)) => _ = values.entry(name.trim()).or_insert(value),
                None => warnings.push(format!("{place} is skipped: expected name=value")),
            }
        }
        Self(values)
    }

    /// One with an empty value is present.
    pub fn get(&self, name: &'static str) -> Option<Variable<'a>> {
        self.0.get(name).map(|value| Variable::new(name, value))
    }

    pub fn value(&self, name: &'static str) -> Option<&'a str> {
        self.get(name).map(|variable| variable.value)
    }
}

#[derive(Clone, Copy)]
pub struct Variable<'a> {
    name: &'static str,
    value: &'a str,
}

impl<'a> Variable<'a> {
    fn new(name: &'static str, value: &'a str) -> Self {
        Self { name, value: value.trim_matches(|c: char| c.is_whitespace() || c == '"' || c == '\'') }
    }

    /// Trims each part, because a folded line leaves a space after a separator, and passes over the empty ones.
    fn split(self, separator: char) -> impl Iterator<Item = (Place, &'a str)> {
        let parts = self.value.split(separator).map(str::trim).filter(|part| !part.is_empty());
        (1..).zip(parts).map(move |(position, part)| (Place { variable: self.name, position }, part))
    }

    pub fn entries(self) -> impl Iterator<Item = (Place, &'a str)> {
        self.split(',')
    }

    /// The entries of a `key=value` list, less the malformed. Of two with one key, the last counts.
    pub fn pairs(self, warnings: &mut Vec<String>) -> Vec<Pair<'a>> {
        let mut pairs = indexmap::IndexMap::new();
        for (place, text) in self.entries() {
            match text.split_once('=') {
                Some((key, value)) => {
                    _ = pairs.insert(key.trim(), Pair { place, key: key.trim(), value: value.trim() })
                }
                None => warnings.push(format!("{place} is skipped: expected key=value")),
            }
        }
        pairs.into_values().collect()
    }
}

pub struct Pair<'a> {
    pub place: Place,
    pub key: &'a str,
    pub value: &'a str,
}

impl Pair<'_> {
    pub fn skipped(&self, expected: &'static str) -> String {
        format!("{} is skipped: expected {expected}", self.place)
    }
}

/// Points at an entry without quoting it.
#[derive(Clone, Copy)]
pub struct Place {
    variable: &'static str,
    position: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "entry {} of {}", self.position, self.variable)
    }
}
