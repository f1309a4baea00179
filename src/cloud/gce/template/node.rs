//! The node that a group would launch: what every one of its instance templates and machine types can promise.

use std::collections::BTreeSet;

use google_cloud_compute_v1::model::InstanceProperties;

use super::{
    blueprint::{Blueprint, Choice, KUBE_ENV_KEY},
    machine_types::{Found, MachineTypes},
    vm::Vm,
};
use crate::{
    cloud::{
        CloudError,
        gce::api::{
            client::Client,
            errors,
            link::{TemplateLink, Zone, last_segment},
        },
    },
    node::{Gap, Mix, Offering, Pick, Template, kube_env::KubeEnv, label},
};

pub struct Builder<'a> {
    pub blueprint: &'a Blueprint,
    pub client: &'a Client,
    pub machine_types: &'a MachineTypes,
}

/// The node of one instance template with one machine type.
struct Candidate {
    node: Template,
    stock: Option<String>,
    lacks: Lacks,
}

/// The less that is missing, the earlier it sorts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Lacks {
    machine_type: bool,
    instance_template: bool,
}

impl Builder<'_> {
    pub async fn build(&self) -> Result<Template, CloudError> {
        let (mut candidates, mut gaps) = (Vec::new(), Vec::new());
        for link in &self.blueprint.templates {
            let found = self.candidates(link, &mut gaps).await;
            candidates
                .extend(found.map_err(|error| errors::about(format_args!("instance template {}", link.name), &error))?);
        }
        let mut template = Template { gaps, offering: self.offering(&candidates), ..least_of(&candidates)? };
        template.products = distinct(candidates.iter().flat_map(|candidate| &candidate.node.products));
        let pick = if self.blueprint.has_favourite { Pick::First } else { Pick::Any };
        // During a canary update, the main instance template decides the market.
        template.mix = Mix { on_demand_percent: if template.spot { 0 } else { 100 }, on_demand: pick, spot: pick };
        template.warnings.extend(self.warnings(&template, &candidates));
        Ok(template)
    }

    async fn candidates(&self, link: &TemplateLink, gaps: &mut Vec<Gap>) -> Result<Vec<Candidate>, CloudError> {
        let Self { blueprint, client, machine_types } = self;
        let read = client.template(link).await.map(|template| template.properties.unwrap_or_default());
        if let Err(error) = &read {
            gaps.push(gap(&format!("instance template {}", link.name), error, true));
        }
        let (lacks_template, properties) = (read.is_err(), read.unwrap_or_default());
        let env = self.kube_env(&properties)?;
        let own_type = properties.machine_type.as_deref().map(last_segment).unwrap_or_default();
        let own = [Choice { machine_type: own_type.to_owned(), ..Choice::default() }];

        let mut candidates = Vec::new();
        for choice in if blueprint.choices.is_empty() { &own[..] } else { &blueprint.choices } {
            let name = &choice.machine_type;
            let Found { hardware, zones, failure } =
                machine_types.find(client, &blueprint.project, &blueprint.zones, name).await;
            let lacks = Lacks { machine_type: hardware.size.is_none(), instance_template: lacks_template };
            let gap = failure.map(|error| gap(&format!("machine type {name:?}"), &error, lacks.machine_type));
            // A template that could not be read names no type.
            gaps.extend(gap.filter(|gap| !(gaps.contains(gap) || lacks_template && name.is_empty())));

            let zone = zones.first().ok_or_else(|| invalid("the group names no zone"))?;
            let vm = Vm { properties: &properties, env: &env, choice, hardware: &hardware, zone };
            let (mut node, mut stock) = (Template { zones: names(&zones), ..vm.node() }, None);
            // Only the instance template says whether it is spot, and what is attached.
            if !lacks_template {
                (node.products, stock) = (vec![vm.product()], vm.stock());
            }
            candidates.push(Candidate { node, stock, lacks });
        }
        Ok(candidates)
    }

    fn kube_env(&self, properties: &InstanceProperties) -> Result<KubeEnv, CloudError> {
        let mut items = properties.metadata.iter().flat_map(|metadata| &metadata.items);
        let text = match (&self.blueprint.kube_env, items.find(|item| item.key.as_deref() == Some(KUBE_ENV_KEY))) {
            (Some(text), _) => text,
            (None, Some(item)) => item.value.as_ref().ok_or_else(|| invalid("its kube-env has no value"))?,
            (None, None) => return Ok(KubeEnv::default()),
        };
        text.parse::<KubeEnv>().map_err(|error| invalid(&error.to_string()))
    }

    fn offering(&self, candidates: &[Candidate]) -> Option<Offering> {
        let spot = candidates.first()?.node.spot;
        let machine_types = candidates.iter().map(|it| it.stock.clone().filter(|_| it.node.spot == spot));
        let machine_types = machine_types.collect::<Option<_>>().filter(|_| !self.blueprint.has_workload_policy)?;
        Some(Offering { machine_types, zones: names(&self.blueprint.zones), spot })
    }

    fn warnings(&self, template: &Template, candidates: &[Candidate]) -> Vec<String> {
        let shown = |key| template.label(key).unwrap_or_default();
        let varies =
            |key| candidates.iter().any(|it| !it.lacks.machine_type && it.node.label(key) != template.label(key));
        let mut warnings = Vec::new();
        if self.blueprint.templates.len() > 1 {
            warnings.push(
                "the group launches from two instance templates, so its template has the labels of the main one, the \
                 taints of both and the least of each resource; finish the canary update"
                    .into(),
            );
        }
        if varies(label::INSTANCE_TYPE) {
            warnings.push(format!(
                "the group picks among machine types, so its template is labelled {} and has the least of each \
                 resource; give them equal sizes, or use a group for each",
                shown(label::INSTANCE_TYPE)
            ));
        }
        if varies(label::ARCH) {
            warnings.push(format!(
                "the group mixes Arm and x86 architectures, and its template says {}, so a pod that needs one may \
                 get the other; use a group for each",
                shown(label::ARCH)
            ));
        }
        if template.zones.len() > 1 {
            warnings.push(format!(
                "Google picks each new VM's zone, and the template stands for {}; use zonal groups for pods that need \
                 a particular zone, such as those with a zonal disk",
                shown(label::ZONE)
            ));
        }
        warnings
    }
}

/// Has the labels of the first. Those of which less is known are left out, or they would take away what they lack.
fn least_of(candidates: &[Candidate]) -> Result<Template, CloudError> {
    let first = candidates.iter().min_by_key(|candidate| candidate.lacks);
    let first = first.ok_or_else(|| invalid("the group names no instance template"))?;
    let nodes: Vec<_> = candidates.iter().filter(|it| it.lacks == first.lacks).map(|it| &it.node).collect();
    let mut least = first.node.clone();
    for node in &nodes {
        least.keep_least(node);
        least.zones.extend(node.zones.iter().cloned());
    }
    // A node has one taint for each key and effect, and the first one's wins.
    for taint in nodes.iter().skip(1).flat_map(|node| &node.taints) {
        if !least.taints.iter().any(|own| (&own.key, own.effect) == (&taint.key, taint.effect)) {
            least.taints.push(taint.clone());
        }
    }
    least.warnings = distinct(nodes.iter().flat_map(|node| &node.warnings));
    Ok(least)
}

fn distinct<'a, T: Clone + PartialEq + 'a>(items: impl Iterator<Item = &'a T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(item) {
            kept.push(item.clone());
        }
    }
    kept
}

fn names(zones: &BTreeSet<Zone>) -> BTreeSet<String> {
    zones.iter().map(Zone::to_string).collect()
}

fn gap(what: &str, error: &CloudError, may_repel_pods: bool) -> Gap {
    Gap { cause: format!("{what} could not be read: {error}"), is_transient: error.is_transient(), may_repel_pods }
}

fn invalid(message: &str) -> CloudError {
    CloudError::refused("InvalidTemplate", message)
}
