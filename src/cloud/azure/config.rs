//! An `azure` entry of `clouds`.

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use anyhow::{Context as _, bail, ensure};
use serde::{Deserialize, Deserializer};

use super::{
    account::Account,
    api::{
        client::Client,
        credentials::Credentials,
        names::{ResourceGroup, SetName, Subscription},
        realm::{Endpoint, Realm},
        transport::Transport,
    },
    backend::Azure,
    cloud_config::{CloudConfig, Key},
    discovery::{Selection, Spec},
    prices::retail::Retail,
    template::{
        aks::{self, Assumptions, Reservations},
        machine_types::MachineTypes,
    },
};
use crate::{
    cloud::{self, Cloud, Context, Flags, Gpus, NamedGroup, Settings, http::rest},
    node::{Invalid, scalar},
};

/// What is set here wins over the built-in provider's variables, which win over its file.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    subscription_id: Option<Subscription>,
    resource_group: Option<ResourceGroup>,
    cloud: Option<Realm>,
    endpoint: Option<Endpoint>,
    price_endpoint: Option<cloud::Endpoint>,
    cloud_config: Option<PathBuf>,
    #[serde(deserialize_with = "scalar::or_empty")]
    nodes: Vec<NamedGroup<SetName>>,
    #[serde(deserialize_with = "scalar::or_empty")]
    auto_discovery: Vec<Spec>,
    #[serde(deserialize_with = "scalar::flag")]
    force_delete: Option<bool>,
    #[serde(deserialize_with = "scalar::flag")]
    aks_labels: Option<bool>,
    aks_reservations: Reservations,
    #[serde(deserialize_with = "deserialize_pods")]
    max_pods: Option<NonZeroU32>,
}

impl Settings for Config {
    fn from_flags(flags: &Flags) -> anyhow::Result<Self> {
        ensure!(!flags.regional, "--regional does not apply to Azure");
        ensure!(flags.grow_by.is_none(), "--grow-by does not apply to Azure, where scale sets only resize");
        Ok(Self {
            nodes: flags.named_groups()?,
            auto_discovery: flags.discovery_specs()?,
            cloud_config: flags.cloud_config.clone(),
            ..Self::default()
        })
    }

    fn gpus(&self) -> Gpus {
        let types = &["nvidia-tesla-a100", "nvidia-tesla-k80", "nvidia-tesla-p100", "nvidia-tesla-v100"];
        Gpus { label: aks::ACCELERATOR, types }
    }

    fn files(&self) -> Vec<&Path> {
        self.cloud_config.as_deref().into_iter().collect()
    }

    fn validate(&self) -> anyhow::Result<()> {
        Selection::new(&self.nodes, &self.auto_discovery).map(drop)
    }

    fn connect(&self, context: Context) -> anyhow::Result<Arc<dyn Cloud>> {
        let selection = Selection::new(&self.nodes, &self.auto_discovery)?;
        let inherited = CloudConfig::load(self.cloud_config.as_deref())?;
        let realm = setting(&self.cloud, &inherited, Key::CLOUD)?.unwrap_or(Realm::PUBLIC);
        refuse_unsupported(&inherited, realm)?;
        let file = self.cloud_config.as_ref().map(|path| format!(" ({} is empty, or lacks it)", path.display()));
        let file = file.unwrap_or_default();
        let subscription = setting(&self.subscription_id, &inherited, Key::SUBSCRIPTION)?
            .with_context(|| format!("no subscription is given: set {}{file}", Key::SUBSCRIPTION))?;
        let resource_group = setting(&self.resource_group, &inherited, Key::RESOURCE_GROUP)?
            .with_context(|| format!("no resource group is given: set {}{file}", Key::RESOURCE_GROUP))?;
        let Endpoint(endpoint) = self.endpoint.clone().map_or_else(|| realm.resource_manager.parse(), Ok)?;

        let http = rest::client().build().context("cannot set up HTTPS")?;
        let credentials = Credentials::new(&inherited, realm, &http)?;
        let retail =
            self.price_endpoint(realm).map(|url| Retail::new(http.clone(), url, context.meter.clone())).transpose()?;
        let transport = Transport::new(http, endpoint, credentials);
        let account = Account {
            client: Client::new(transport, subscription, resource_group, context.meter),
            machine_types: MachineTypes::default(),
            assumptions: Assumptions {
                labels: self.aks_labels.or(inherited.flag(Key::AKS_LABELS)?).unwrap_or(true),
                reservations: self.aks_reservations,
                max_pods: self.max_pods.map(NonZeroU32::get),
            },
            force_delete: self.force_delete.or(inherited.flag(Key::FORCE_DELETE)?).unwrap_or(false),
        };
        Ok(Arc::new(Azure::new(account, selection, retail)))
    }
}

impl Config {
    fn price_endpoint(&self, realm: Realm) -> Option<&str> {
        match (&self.price_endpoint, &self.endpoint) {
            (Some(cloud::Endpoint(own)), _) => Some(own),
            // An entry that was pointed away from Azure must not reach it for prices.
            (None, Some(Endpoint(url))) => realm.prices.and(Some(url.as_str())),
            (None, None) => realm.prices,
        }
    }
}

fn setting<T>(own: &Option<T>, inherited: &CloudConfig, key: Key) -> anyhow::Result<Option<T>>
where
    T: Clone + FromStr<Err = Invalid>,
{
    if own.is_some() { Ok(own.clone()) } else { inherited.parse(key, str::parse) }
}

fn refuse_unsupported(inherited: &CloudConfig, realm: Realm) -> anyhow::Result<()> {
    let endpoint = inherited.get(Key::CLOUD_ENDPOINT);
    let foreign = endpoint.filter(|url| !url.text.trim_end_matches('/').eq_ignore_ascii_case(realm.resource_manager));
    if let Some(custom) = inherited.get(Key::CLOUD_FILE).or(foreign) {
        bail!("{}: Azure Stack and other custom clouds are not supported", custom.origin);
    }
    if let Some(kind) = inherited.get(Key::VM_TYPE) {
        match kind.text.to_ascii_lowercase().as_str() {
            "vmss" | "vmssflex" => {}
            "standard" => bail!("{}: availability sets are not supported, only scale sets (vmss)", kind.origin),
            _ => bail!("{}: only scale sets (vmss) are supported", kind.origin),
        }
    }
    Ok(())
}

fn deserialize_pods<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<NonZeroU32>, D::Error> {
    let parse = |text: &str| text.parse().map_err(|_| Invalid::new(text, "a number of pods, such as 250"));
    scalar::parse_with(deserializer, parse).map(Some)
}
