//! Finds the autoscaler's container, and works out its command line.

use anyhow::{Context, bail};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{flags::Flags, shell, variables::Variables};
use crate::{
    cli::manifest::{Manifest, Object, Part, Text, Texts},
    node::scalar::or_empty,
};

pub struct Autoscaler {
    /// Its kind and name.
    pub deployment: String,
    pub flags: Flags,
    pub variables: Variables,
    /// The Secrets and ConfigMaps that give it more variables, whose names are not known.
    pub variable_sources: Vec<String>,
    pub mounts: Vec<Mount>,
    pub pod: PodTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    template: PodTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodTemplate {
    #[serde(deserialize_with = "or_empty")]
    pub metadata: Metadata,
    pub spec: PodSpec,
}

/// Only the keys are used.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    #[serde(deserialize_with = "or_empty")]
    pub labels: Map<String, Value>,
    #[serde(deserialize_with = "or_empty")]
    pub annotations: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub service_account_name: Text,
    pub host_network: Text,
    #[serde(deserialize_with = "or_empty")]
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: Text,
    image: Text,
    #[serde(deserialize_with = "or_empty")]
    command: Vec<Text>,
    #[serde(deserialize_with = "or_empty")]
    args: Vec<Text>,
    #[serde(deserialize_with = "or_empty")]
    env: Vec<Variable>,
    #[serde(deserialize_with = "or_empty")]
    env_from: Vec<VariableSource>,
    #[serde(deserialize_with = "or_empty")]
    volume_mounts: Vec<Mount>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Variable {
    name: Text,
    value: Text,
    value_from: Option<ValueSource>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ValueSource {
    config_map_key_ref: Option<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VariableSource {
    prefix: Text,
    config_map_ref: Option<Reference>,
    secret_ref: Option<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    name: Text,
    key: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mount {
    pub name: Text,
    pub mount_path: Text,
}

impl Autoscaler {
    pub fn find(manifest: &Manifest) -> anyhow::Result<Self> {
        let (origin, deployments, mut found) = (&manifest.origin, manifest.some("Deployment")?, Vec::new());
        for deployment in &deployments {
            let mut pod = deployment.part::<Spec>(Part::Spec).context(origin.clone())?.template;
            let containers = std::mem::take(&mut pod.spec.containers);
            let container = containers.into_iter().max_by_key(Container::likeness).filter(|it| it.likeness() > 0);
            found.extend(container.map(|container| (*deployment, container, pod)));
        }
        let best = found.iter().map(|(_, container, _)| container.likeness()).max();
        found.retain(|(_, container, _)| Some(container.likeness()) == best);
        let names = |objects: Vec<&Object>| objects.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        match <[_; 1]>::try_from(found) {
            Ok([(deployment, container, pod)]) => {
                Self::read(deployment, container, pod, manifest).with_context(|| format!("{origin}: {deployment}"))
            }
            Err(none) if none.is_empty() => {
                bail!("{origin}: cluster-autoscaler runs in none of: {}", names(deployments))
            }
            Err(several) => {
                let names = names(several.into_iter().map(|(deployment, ..)| deployment).collect());
                bail!("{origin} holds several autoscalers ({names}); give one at a time")
            }
        }
    }

    fn read(deployment: &Object, container: Container, pod: PodTemplate, manifest: &Manifest) -> anyhow::Result<Self> {
        let (mut variables, variable_sources) = container.variables(deployment, manifest)?;
        let words = container.command.iter().chain(&container.args).map(|word| variables.expand(&word.0)).collect();
        let flags = Flags::new(shell::autoscaler_words(words, &mut variables)?);
        let (deployment, mounts) = (deployment.to_string(), container.volume_mounts);
        Ok(Self { deployment, flags, variables, variable_sources, mounts, pod })
    }
}

/// An object that gives no namespace may be applied to any, so it counts if it leaves no choice.
fn config_map_of<'a>(deployment: &Object, name: &str, manifest: &'a Manifest) -> Option<&'a Object> {
    let (namespace, named) = (deployment.namespace(), || manifest.all("ConfigMap").filter(|it| it.name() == name));
    named().find(|it| it.namespace() == namespace).or_else(|| {
        let possible: Vec<_> = named().filter(|it| namespace.is_none() || it.namespace().is_none()).collect();
        possible.first().copied().filter(|_| possible.len() == 1)
    })
}

impl Container {
    /// How sure it is that this is the autoscaler. Helpers beside it often share its name, and mirrors rename images.
    fn likeness(&self) -> u8 {
        let words = || self.command.iter().chain(&self.args).flat_map(|word| word.0.split_whitespace());
        let has_flag =
            |flag| words().any(|word| word.trim_start_matches(['"', '\'', '-']).split('=').next() == Some(flag));
        let selects_groups = has_flag("node-group-auto-discovery") || has_flag("nodes");
        let is_named = self.name.0.ends_with("cluster-autoscaler") || words().any(shell::is_autoscaler);
        match (shell::is_autoscaler(&self.image.0) || is_named, selects_groups || has_flag("cloud-provider")) {
            (true, true) => 2,
            (true, false) => 1,
            (false, _) => u8::from(selects_groups && has_flag("cloud-provider")) * 2,
        }
    }

    /// Also gives the sources that could not be read. A Secret never is.
    fn variables(&self, deployment: &Object, manifest: &Manifest) -> anyhow::Result<(Variables, Vec<String>)> {
        let config_map = |reference: &Reference| {
            let found = config_map_of(deployment, &reference.name.0, manifest);
            found.map(|object| object.part(Part::Data).map(|Texts(data)| data)).transpose()
        };
        let (mut variables, mut unread) = (Variables::default(), Vec::new());
        for VariableSource { prefix, config_map_ref, secret_ref } in &self.env_from {
            unread.extend(secret_ref.iter().map(|secret| format!("the Secret {}", secret.name.0)));
            let Some(reference) = config_map_ref else { continue };
            match config_map(reference)? {
                Some(data) => {
                    data.into_iter().for_each(|(key, value)| variables.set(&(prefix.0.clone() + &key), Some(value)))
                }
                None => unread.push(format!("the ConfigMap {}", reference.name.0)),
            }
        }
        for Variable { name, value, value_from } in &self.env {
            let value = match value_from.as_ref().map(|source| &source.config_map_key_ref) {
                None => variables.expand(&value.0).known(),
                Some(Some(reference)) => config_map(reference)?.and_then(|mut data| data.remove(&reference.key.0)),
                Some(None) => None,
            };
            variables.set(&name.0, value);
        }
        Ok((variables, unread))
    }
}
