//! What the pieces of one user data have said so far.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    call::Call,
    flags::{Flags, Setting},
    kubelet::{Kubelet, pod_limit},
    unread::{Cause, Topic, Unread},
};
use crate::node::{
    Resources,
    resource::{EPHEMERAL_STORAGE, HUGE_PAGES_1GI, HUGE_PAGES_2MI},
    template::DEFAULT_PODS,
};

/// Words that show a script to be changing the pod limit of `bootstrap.sh`.
const POD_LIMIT_WORDS: [&str; 3] = ["--use-max-pods", "USE_MAX_PODS", "eni-max-pods"];

/// Words that show a script to be deciding on the type's own disks.
const LOCAL_DISK_WORDS: [&str; 3] = ["LOCAL_DISKS", "local-disks", "localStorage"];

/// How kubeadm, k3s, RKE2 and Talos spell the settings that we read only as the kubelet's own.
const OTHER_SPELLINGS: [(&str, Setting); 8] = [
    ("node-label", Setting::Labels),
    ("nodeLabels", Setting::Labels),
    ("node-taint", Setting::Taints),
    ("nodeTaints", Setting::Taints),
    ("nodeRegistration", Setting::Taints),
    ("register-with-taints", Setting::Taints),
    ("max-pods=", Setting::MaxPods),
    ("max-pods:", Setting::MaxPods),
];

/// The family of images that the user data is written for. The machine's image is one of them, or built from one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bootstrap {
    AmazonLinux,
    Bottlerocket,
    Windows,
}

/// A part of user data that has yet to be read.
pub enum Piece {
    Any(Vec<u8>),
    /// Known to be none of nodeadm's or Bottlerocket's documents, though it may quote one.
    Script(Vec<u8>),
    /// It may not take effect, or not as it stands.
    Doubtful(Vec<u8>),
}

impl Piece {
    pub fn doubted(self) -> Self {
        let (Self::Any(bytes) | Self::Script(bytes) | Self::Doubtful(bytes)) = self;
        Self::Doubtful(bytes)
    }
}

/// What a kubelet is started with.
#[derive(Default)]
pub struct Start {
    pub configs: Vec<Value>,
    pub flags: Flags,
}

#[derive(Default)]
pub struct Found {
    pub bootstrap: Option<Bootstrap>,
    pub uses_local_disks: bool,
    pub start: Start,
    /// From eksctl's files, which count only if its own script starts the kubelet.
    pub eksctl: Start,
    /// Each call of the image's bootstrap script that may be the one to run.
    pub calls: Vec<Call>,
    /// Flags that an edit of that script puts after its caller's.
    pub appended: Flags,
    pub max_pods_expression: Option<String>,
    pub huge_pages: Resources,
    pub unread: Unread,
    /// Settings that commands name, as flags and as keys of the configuration file.
    mentioned_flags: BTreeSet<Setting>,
    mentioned_keys: BTreeSet<Setting>,
    may_set_flags_variable: bool,
    may_use_local_disks: bool,
}

impl Found {
    /// Notes text that is not understood, and that may change any setting that it names.
    pub fn note_mentions(&mut self, text: &str) {
        // `kubeReservedCgroup` is another setting.
        let names = |word: &str| {
            let is_longer = |rest: &str| rest.starts_with("Cgroup") || rest.starts_with("-cgroup");
            text.split(word).skip(1).any(|rest| !is_longer(rest))
        };
        self.mentioned_flags.extend(Setting::ALL.into_iter().filter(|setting| names(setting.flag())));
        self.mentioned_keys.extend(Setting::ALL.into_iter().filter(|setting| setting.key().is_some_and(names)));
        self.mentioned_keys.extend(POD_LIMIT_WORDS.into_iter().any(names).then_some(Setting::MaxPods));
        self.mentioned_flags.extend(OTHER_SPELLINGS.into_iter().filter(|(word, _)| names(word)).map(|(_, it)| it));
        if names("nr_hugepages") || names("hugepages=") {
            let is_large = names("1048576kB") || names("hugepagesz=1G");
            self.unread.add(Cause::Computed, [Topic::Resource(if is_large { HUGE_PAGES_1GI } else { HUGE_PAGES_2MI })]);
        }
        self.may_set_flags_variable |= names("KUBELET_EXTRA_ARGS=") || names("KUBELET_EXTRA_ARGS+=");
        self.may_use_local_disks |= LOCAL_DISK_WORDS.into_iter().any(names);
    }

    /// Notes whether a command stripes the type's own disks for the kubelet, or that this is not known.
    pub fn note_disks(&mut self, stripes: Option<bool>) {
        self.uses_local_disks |= stripes == Some(true);
        self.may_use_local_disks |= stripes.is_none();
    }

    /// Takes in what all calls of the bootstrap script agree on, and gives their flags.
    fn settle_calls(&mut self) -> Option<Flags> {
        let mut call = self.calls.drain(..).reduce(Call::or)?;
        call.flags.has_more |= call.reads_variable && self.may_set_flags_variable;
        match call.limits_pods {
            // With other flags to come, the limit is likely to be among them.
            Some(false) if !call.flags.has_more => {
                self.start.configs.insert(0, json!({"maxPods": DEFAULT_PODS.units()}))
            }
            Some(_) => {}
            None => _ = self.mentioned_keys.insert(Setting::MaxPods),
        }
        self.note_disks(call.stripes_disks);
        Some(call.flags)
    }

    /// Also gives whether the kubelet uses the type's own disks.
    pub fn settle(mut self) -> (Kubelet, Unread, bool) {
        let called = self.settle_calls();
        let Self { start: Start { mut configs, mut flags }, mut unread, .. } = self;
        match called {
            Some(called) => flags.append(called),
            None => {
                configs.extend(self.eksctl.configs);
                flags.append(self.eksctl.flags);
            }
        }
        flags.append(self.appended);
        let mut kubelet = Kubelet::of(&configs, &flags, &mut unread);
        kubelet.declared.resources = self.huge_pages;

        if let Some(expression) = self.max_pods_expression {
            kubelet.usual_pods = pod_limit(expression.trim());
            if kubelet.usual_pods.or(kubelet.max_pods).is_none() {
                unread.add(Cause::Computed, Setting::MaxPods.topics());
            }
        }
        let unflagged = self.mentioned_keys.into_iter().filter(|setting| flags.values(*setting).is_empty());
        unread.add(Cause::Computed, self.mentioned_flags.into_iter().chain(unflagged).flat_map(Setting::topics));
        if self.may_use_local_disks && !self.uses_local_disks {
            unread.add(Cause::Computed, [Topic::Resource(EPHEMERAL_STORAGE)]);
        }
        (kubelet, unread, self.uses_local_disks)
    }
}
