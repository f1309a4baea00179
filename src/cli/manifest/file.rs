//! Finds the objects in JSON or YAML: one, a list, or several documents.
//!
//! A manifest may hold secrets, so an error gives a place and what was expected there, and never a value.

use std::{collections::BTreeSet, fmt, fs::File, io, path::Path};

use anyhow::{Context, anyhow, bail, ensure};
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
    core::v1::{Pod, PodTemplateSpec},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, error::Category};
use serde_saphyr::Error as YamlError;

use super::values::quote_texts;
use crate::{
    cloud::plain_text,
    config::yaml,
    node::odd_space::{OddSpace, as_it_looks},
    text_file,
};

/// Room for the 5,000 nodes of the largest cluster, with their lists of images, in UTF-16.
const MAX_MIB: u64 = 512;

const EXPECTED: &str = "what kubectl prints with -o json or -o yaml";

pub struct Manifest {
    /// The file's name, for errors.
    pub origin: String,
    objects: Vec<Object>,
}

/// An object of any kind. What no command reads, which is most of a node, is not kept.
#[derive(Deserialize, Serialize)]
pub struct Object {
    kind: Option<String>,
    metadata: Option<Metadata>,
    #[serde(default)]
    spec: Value,
    status: Option<Status>,
    #[serde(default)]
    data: Value,
    items: Option<Vec<Object>>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    #[serde(default)]
    namespace: Value,
    #[serde(default)]
    labels: Value,
    #[serde(default)]
    owner_references: Value,
    #[serde(default)]
    deletion_timestamp: Value,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    capacity: Value,
    allocatable: Value,
    conditions: Value,
    phase: Value,
    nominated_node_name: Value,
}

impl Manifest {
    /// `-` stands for standard input.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let is_piped = path == Path::new("-");
        let origin = if is_piped { "standard input".to_owned() } else { path.display().to_string() };
        let text = if is_piped {
            text_file::read_from(io::stdin(), &origin, MAX_MIB)?
        } else {
            text_file::read_from(File::open(path).with_context(|| format!("cannot read {origin}"))?, &origin, MAX_MIB)?
        };
        ensure_no_odd_space_counts(&text, &origin)?;
        let documents = parse(&text, &origin)?;
        ensure!(!documents.is_empty(), "{origin} is empty; it should hold {EXPECTED}");
        let mut objects = Vec::new();
        documents.into_iter().for_each(|document| document.unpack_into(&mut objects));
        Ok(Self { origin, objects })
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(move |object| object.kind.as_deref() == Some(kind))
    }

    /// Whether it is something else altogether, such as a chart's values.
    pub fn has_no_kind(&self) -> bool {
        !self.objects.is_empty() && self.objects.iter().all(|object| object.kind.is_none())
    }

    /// The objects of a kind, of which there must be some.
    pub fn some(&self, kind: &str) -> anyhow::Result<Vec<&Object>> {
        let (origin, found) = (&self.origin, Vec::from_iter(self.all(kind)));
        if !found.is_empty() {
            return Ok(found);
        }
        let others = BTreeSet::from_iter(self.objects.iter().filter_map(|object| object.kind.as_deref()));
        match plain_text(&Vec::from_iter(others).join(", ")) {
            _ if self.objects.is_empty() => bail!("{origin} holds no {kind}: its list is empty"),
            others if others.is_empty() => bail!("{origin} holds no {kind}, nor anything with a kind; give {EXPECTED}"),
            others => bail!("{origin} holds no {kind}, only: {others}"),
        }
    }
}

impl Object {
    pub fn name(&self) -> &str {
        self.metadata.as_ref().and_then(|metadata| metadata.name.as_deref()).unwrap_or("(unnamed)")
    }

    pub fn has_owner(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| !metadata.owner_references[0].is_null())
    }

    pub fn namespace(&self) -> Option<&Value> {
        self.metadata.as_ref().map(|metadata| &metadata.namespace).filter(|it| !it.is_null() && *it != "")
    }

    /// As one of Kubernetes' own types. An error gives the place and what was expected there.
    pub fn typed<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        let mut value = serde_json::to_value(self)?;
        quote_texts(&mut value);
        serde_path_to_error::deserialize(value).map_err(|error| {
            let cause = error.inner().to_string();
            // What comes before this quotes the value.
            let cause = match cause.rsplit_once(", expected ") {
                Some((_, "i32" | "i64")) => "expected a whole number, without quotes or a point".to_owned(),
                Some((_, "a boolean")) => "expected true or false, without quotes".to_owned(),
                Some((_, expected)) => format!("expected {expected}"),
                None => cause,
            };
            anyhow!("{}", plain_text(&format!("{self}: {}: {cause}", error.path())))
        })
    }

    /// The pod that it is, or that it runs.
    pub fn pod_template(&self) -> anyhow::Result<PodTemplateSpec> {
        Ok(match self.kind.as_deref() {
            Some("Pod") => self
                .typed::<Pod>()
                .map(|Pod { metadata, spec, .. }| PodTemplateSpec { metadata: Some(metadata), spec })?,
            Some("DaemonSet") => self.typed::<DaemonSet>()?.spec.unwrap_or_default().template,
            Some("StatefulSet") => self.typed::<StatefulSet>()?.spec.unwrap_or_default().template,
            Some("ReplicaSet") => self.typed::<ReplicaSet>()?.spec.and_then(|spec| spec.template).unwrap_or_default(),
            _ => self.typed::<Deployment>()?.spec.unwrap_or_default().template,
        })
    }

    pub fn spec(&self) -> &Value {
        &self.spec
    }

    fn unpack_into(mut self, objects: &mut Vec<Self>) {
        self.kind = self.kind.map(|kind| kind.trim().to_owned());
        let Some(item_kind) = self.kind.as_deref().and_then(|kind| kind.strip_suffix("List")) else {
            return objects.push(self);
        };
        for mut item in self.items.take().unwrap_or_default() {
            // The API server's own lists, such as a NodeList, leave the kind out of their items.
            item.kind = item.kind.or_else(|| Some(item_kind.to_owned()).filter(|kind| !kind.is_empty()));
            item.unpack_into(objects);
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&plain_text(&format!("{} {}", self.kind.as_deref().unwrap_or_default(), self.name())))
    }
}

/// To YAML a pasted non-breaking space is a letter, which can turn a key into one that is silently passed over.
fn ensure_no_odd_space_counts(text: &str, origin: &str) -> anyhow::Result<()> {
    if OddSpace::first_in(text).is_none() {
        return Ok(());
    }
    let meaning = |text: &str| Some(as_it_looks(&serde_json::to_string(&parse(text, origin).ok()?).ok()?));
    let (as_written, as_seen) = (meaning(text), meaning(&as_it_looks(text)));
    let blame = || yaml::blame_odd_space(text, origin, |fixed| meaning(fixed) == as_written);
    (as_written != as_seen).then(blame).flatten().map_or(Ok(()), Err)
}

/// JSON is YAML too, but its own reader is much faster, and takes the run of objects that `jq` prints.
fn parse(text: &str, origin: &str) -> anyhow::Result<Vec<Object>> {
    let start = text.trim_start();
    let as_json = match start.chars().next() {
        Some('[') => serde_json::from_str(text),
        Some('{' | '/') => serde_json::Deserializer::from_str(text).into_iter().collect(),
        _ => return parse_yaml(text, origin),
    };
    as_json.or_else(|error| {
        // YAML would take a comment for part of the next key.
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default().as_bytes();
        if matches!(line.get(error.column().saturating_sub(1)..), Some([b'/', b'/' | b'*', ..])) {
            bail!("{origin}, line {}: JSON has no comments; take this one out", error.line());
        }
        let cause = match error.classify() {
            Category::Eof => "it ends too soon".to_owned(),
            Category::Syntax => format!("column {} is not valid JSON", error.column()),
            Category::Data | Category::Io => format!("this is not {EXPECTED}"),
        };
        parse_yaml(text, origin).map_err(|_| anyhow!("{origin}, line {}: {cause}", error.line()))
    })
}

fn parse_yaml(text: &str, origin: &str) -> anyhow::Result<Vec<Object>> {
    let mut options = yaml::options_with_room(text.len());
    // What Kubernetes holds as text stays as it was written.
    (options.strict_booleans, options.leading_zero_numbers_as_strings) = (true, true);
    options.non_finite_float_policy = serde_saphyr::NonFiniteFloatPolicy::AsString;
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| match error.without_snippet() {
        YamlError::ExternalMessage { .. } | YamlError::DuplicateMappingKey { .. } => yaml::describe(&error, origin),
        _ if yaml::is_too_large(&error) => yaml::describe(&error, origin),
        _ => anyhow!("{origin}, line {}: this is not {EXPECTED}", error.location().map_or(1, |at| at.line())),
    })
}
