//! The kubelet's flags that bear on scheduling.

use super::unread::Topic;
use crate::node::{
    resource::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS},
    shell::COMPUTED,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    MaxPods,
    PodsPerCore,
    Labels,
    Taints,
    KubeReserved,
    SystemReserved,
    ReservedCpus,
    EvictionHard,
}

impl Setting {
    pub const ALL: [Self; 8] = [
        Self::MaxPods,
        Self::PodsPerCore,
        Self::Labels,
        Self::Taints,
        Self::KubeReserved,
        Self::SystemReserved,
        Self::ReservedCpus,
        Self::EvictionHard,
    ];

    pub fn flag(self) -> &'static str {
        match self {
            Self::MaxPods => "--max-pods",
            Self::PodsPerCore => "--pods-per-core",
            Self::Labels => "--node-labels",
            Self::Taints => "--register-with-taints",
            Self::KubeReserved => "--kube-reserved",
            Self::SystemReserved => "--system-reserved",
            Self::ReservedCpus => "--reserved-cpus",
            Self::EvictionHard => "--eviction-hard",
        }
    }

    /// Its key in the kubelet's configuration file.
    pub fn key(self) -> Option<&'static str> {
        match self {
            Self::MaxPods => Some("maxPods"),
            Self::PodsPerCore => Some("podsPerCore"),
            Self::Labels => None,
            Self::Taints => Some("registerWithTaints"),
            Self::KubeReserved => Some("kubeReserved"),
            Self::SystemReserved => Some("systemReserved"),
            Self::ReservedCpus => Some("reservedSystemCPUs"),
            Self::EvictionHard => Some("evictionHard"),
        }
    }

    pub fn topics(self) -> Vec<Topic> {
        let resources: &[_] = match self {
            Self::Labels => return vec![Topic::Label(None)],
            Self::Taints => return vec![Topic::Taint(None)],
            Self::MaxPods | Self::PodsPerCore => &[PODS],
            Self::KubeReserved | Self::SystemReserved => &[CPU, MEMORY, EPHEMERAL_STORAGE],
            Self::ReservedCpus => &[CPU],
            Self::EvictionHard => &[MEMORY, EPHEMERAL_STORAGE],
        };
        resources.iter().copied().map(Topic::Resource).collect()
    }
}

/// In the order given.
#[derive(Clone, Default)]
pub struct Flags {
    pub given: Vec<(Setting, String)>,
    /// Whether a variable or a command may add others.
    pub has_more: bool,
}

impl Flags {
    pub fn parse(line: &str) -> Self {
        let words = shlex::split(line).unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect());
        let mut flags = Self::default();
        for (name, value) in options(&words) {
            match name.map(|name| name.replace('_', "-")) {
                Some(name) if !name.contains(COMPUTED) => {
                    let setting = Setting::ALL.into_iter().find(|setting| setting.flag() == name);
                    flags.given.extend(setting.map(|setting| (setting, value.to_owned())));
                }
                name => flags.has_more |= name.is_some() || value.contains(COMPUTED),
            }
        }
        flags
    }

    pub fn append(&mut self, later: Self) {
        self.given.extend(later.given);
        self.has_more |= later.has_more;
    }

    pub fn values(&self, setting: Setting) -> Vec<&str> {
        self.given.iter().filter(|(given, _)| *given == setting).map(|(_, value)| value.as_str()).collect()
    }

    /// For when either may be the one that runs: what they disagree on is not known.
    pub fn or(self, other: Self) -> Self {
        let mut both = Self { given: Vec::new(), has_more: self.has_more || other.has_more };
        for setting in Setting::ALL {
            let (own, others) = (self.values(setting), other.values(setting));
            let agreed = if own == others { own } else { vec![COMPUTED] };
            both.given.extend(agreed.into_iter().map(|value| (setting, value.to_owned())));
        }
        both
    }
}

/// Pairs `--name value` and `--name=value`. A word that belongs to no option has no name.
pub fn options(words: &[String]) -> Vec<(Option<&str>, &str)> {
    let (mut words, mut options) = (words.iter().map(String::as_str).peekable(), Vec::new());
    let is_value = |word: &&str| !word.starts_with("--");
    while let Some(word) = words.next() {
        options.push(match word.split_once('=') {
            _ if !word.starts_with('-') => (None, word),
            Some((name, value)) => (Some(name), value),
            // Its value is itself made of flags.
            None if word == "--kubelet-extra-args" => (Some(word), words.next().unwrap_or_default()),
            None => (Some(word), words.next_if(is_value).unwrap_or_default()),
        });
    }
    options
}
