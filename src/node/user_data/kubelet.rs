//! The kubelet's settings, combined from its configuration files and flags as the kubelet combines them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    flags::{Flags, Setting},
    unread::{Cause, Topic, Unread},
    yaml::text_of,
};
use crate::node::{
    Patch, Quantity, Taint, label,
    resource::{CPU, EPHEMERAL_STORAGE, MEMORY},
};

/// The keys of each list, and the resources that they stand for.
const RESERVABLE: Keys = &[(CPU, CPU), (MEMORY, MEMORY), (EPHEMERAL_STORAGE, EPHEMERAL_STORAGE)];
const SIGNALS: Keys = &[("memory.available", MEMORY), ("nodefs.available", EPHEMERAL_STORAGE)];

/// In one setting. Every group keeps its own labels and taints.
const MOST_ENTRIES: usize = 1000;

type Keys = &'static [(&'static str, &'static str)];

/// Whatever is absent is left to the image.
#[derive(Debug, Default, PartialEq)]
pub struct Kubelet {
    /// Labels, taints and huge pages.
    pub declared: Patch,
    pub max_pods: Option<u64>,
    /// A second limit. The lower of the two counts.
    pub pods_per_core: Option<u64>,
    /// Takes the place of the limit that Amazon Linux works out, which its reserved memory also follows.
    pub usual_pods: Option<u64>,
    pub kube_reserved: Amounts,
    pub system_reserved: Amounts,
    pub eviction_margins: Amounts,
    /// Takes the place of both reservations of CPU.
    pub reserved_cpus: Option<u64>,
}

pub type Amounts = BTreeMap<&'static str, Amount>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Amount {
    Fixed(Quantity),
    Percent(f64),
}

impl Amount {
    pub fn of(self, capacity: Quantity) -> Quantity {
        match self {
            Self::Fixed(amount) => amount,
            Self::Percent(percent) => Quantity::from_units((capacity.as_f64() * percent / 100.0) as u64),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let Some(percent) = text.strip_suffix('%') else { return text.parse().ok().map(Self::Fixed) };
        // To the kubelet, 100% turns a threshold off.
        percent.parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).map(|it: f64| Self::Percent(it % 100.0))
    }
}

impl Kubelet {
    /// A later file wins over an earlier one, entry by entry. A flag wins over the whole of its setting in the files.
    pub(super) fn of(configs: &[Value], flags: &Flags, unread: &mut Unread) -> Self {
        let mut kubelet = Self::default();
        for setting in Setting::ALL {
            let flagged = flags.values(setting);
            if flagged.iter().map(|list| entries(list).count()).sum::<usize>() > MOST_ENTRIES {
                unread.add(Cause::TooLarge, setting.topics());
                continue;
            }
            let configured: Vec<_> = configs.iter().filter_map(|config| config.get(setting.key()?)).collect();
            let configured: Vec<_> = configured.into_iter().filter(|value| !value.is_null()).collect();
            let last =
                || flagged.last().map(|text| (*text).to_owned()).or_else(|| configured.last().map(|it| as_flag(it)));
            let mut reading = Reading { setting, unread };
            match setting {
                Setting::MaxPods => kubelet.max_pods = last().and_then(|text| reading.number(&text, pod_limit)),
                Setting::PodsPerCore => {
                    kubelet.pods_per_core = last().filter(|it| it != "0").and_then(|it| reading.number(&it, pod_limit));
                }
                Setting::ReservedCpus => {
                    kubelet.reserved_cpus =
                        last().filter(|it| !it.is_empty()).and_then(|it| reading.number(&it, cpus_in));
                }
                Setting::Labels => kubelet.declared.labels = reading.labels(&flagged),
                Setting::Taints => kubelet.declared.taints = reading.taints(&last().unwrap_or_default()),
                Setting::KubeReserved => kubelet.kube_reserved = reading.amounts(&flagged, &configured),
                Setting::SystemReserved => kubelet.system_reserved = reading.amounts(&flagged, &configured),
                Setting::EvictionHard => kubelet.eviction_margins = reading.amounts(&flagged, &configured),
            }
        }
        if flags.has_more {
            unread.add_all(Cause::Computed);
        }
        kubelet
    }
}

struct Reading<'a> {
    setting: Setting,
    unread: &'a mut Unread,
}

impl Reading<'_> {
    fn number(&mut self, text: &str, parse: fn(&str) -> Option<u64>) -> Option<u64> {
        let number = parse(text);
        if number.is_none() {
            self.unread.add(Cause::of(text), self.setting.topics());
        }
        number
    }

    fn labels(&mut self, lists: &[&str]) -> label::Labels {
        let pairs: BTreeMap<_, _> = lists.iter().flat_map(|list| entries(list)).map(|it| (key_of(it), it)).collect();
        let mut patch = Patch::default();
        for entry in pairs.into_values() {
            let (key, value) = entry.split_once('=').unwrap_or((entry, ""));
            if patch.label(key.trim(), value.trim()).is_err() {
                self.skip(entry, Topic::Label);
            }
        }
        patch.labels
    }

    fn taints(&mut self, list: &str) -> Vec<Taint> {
        entries(list).filter_map(|entry| entry.parse().map_err(|_| self.skip(entry, Topic::Taint)).ok()).collect()
    }

    /// A malformed entry may be any text at all, so it is not named.
    fn skip(&mut self, entry: &str, topic: fn(Option<String>) -> Topic) {
        let (cause, key) = (Cause::of(entry), key_of(entry));
        let is_named = cause == Cause::Computed && label::check_key(key).is_ok();
        self.unread.add(cause, [topic(is_named.then(|| key.to_owned()))]);
    }

    fn amounts(&mut self, flagged: &[&str], configured: &[&Value]) -> Amounts {
        let (keys, separator) = if self.setting == Setting::EvictionHard { (SIGNALS, '<') } else { (RESERVABLE, '=') };
        let mut given = BTreeMap::new();
        let mut odd_entry = None;
        if flagged.is_empty() {
            for value in configured {
                match value.as_object() {
                    Some(map) => given.extend(map.iter().map(|(key, amount)| (key.as_str(), text_of(amount)))),
                    None => odd_entry = Some(Cause::of(&text_of(value))),
                }
            }
        }
        for entry in flagged.iter().flat_map(|list| entries(list)) {
            match entry.split_once(separator).filter(|(key, _)| Cause::of(key) != Cause::Computed) {
                Some((key, amount)) => _ = given.insert(key.trim(), amount.trim().to_owned()),
                None => odd_entry = Some(Cause::of(entry)),
            }
        }
        let mut amounts = Amounts::new();
        for (key, resource) in keys {
            let amount = match (given.get(key), odd_entry) {
                (Some(text), _) => Amount::parse(text).ok_or(Cause::of(text)),
                (None, Some(cause)) => Err(cause),
                (None, None) if flagged.is_empty() => continue,
                (None, None) => Ok(Amount::Fixed(Quantity::ZERO)),
            };
            match amount {
                Ok(amount) => _ = amounts.insert(resource, amount),
                Err(cause) => self.unread.add(cause, [Topic::Resource(resource)]),
            }
        }
        amounts
    }
}

/// A configuration file's value as its flag would spell it. The only list among them is that of taints.
fn as_flag(value: &Value) -> String {
    let Some(taints) = value.as_array() else { return text_of(value) };
    let spelt = |taint: &Value| {
        let [key, value, effect] = ["key", "value", "effect"].map(|part| text_of(&taint[part]));
        format!("{key}={value}:{effect}")
    };
    taints.iter().map(spelt).collect::<Vec<_>>().join(",")
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

fn key_of(entry: &str) -> &str {
    entry.split(['=', ':']).next().unwrap_or_default()
}

pub(super) fn pod_limit(text: &str) -> Option<u64> {
    text.parse::<i32>().ok().and_then(|pods| u64::try_from(pods).ok()).filter(|pods| *pods > 0)
}

/// How many CPUs a list such as `0-1,8` names.
fn cpus_in(list: &str) -> Option<u64> {
    let mut cpus = BTreeSet::new();
    for range in entries(list) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<u8>().ok()?..=last.parse().ok()?);
    }
    Some(cpus.len() as u64)
}
