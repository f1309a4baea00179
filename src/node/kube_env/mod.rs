//! kube-env: the YAML of boot settings that kube-up, GKE and kOps put in an instance template's metadata.
//!
//! The text holds keys and tokens, and a misplaced quote or indent can pull one into any variable. So errors and
//! warnings name a variable and a position in it, and never quote the text.

mod reserved;
mod syntax;
#[cfg(test)]
mod tests;

use std::str::FromStr;

use self::{
    reserved::Reserved,
    syntax::{Document, Malformed, Pair, Variable, Variables},
};
use super::{
    label,
    patch::Patch,
    taint::{Effect, Taint},
    template::Template,
};

/// A label in `node_labels` that begins so also declares a resource.
const RESOURCE_LABEL_PREFIX: &str = "clusterautoscaler-nodetemplate-resources.";

/// What a kube-env says about a node, and nothing else of its text. The default stands for having none.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct KubeEnv {
    pub os: Os,
    pub distribution: Distribution,
    pub arch: Arch,
    /// How many local SSDs provide ephemeral storage, in place of the boot disk.
    pub storage_ssds: u32,
    /// Whether the boot disk is barred from providing ephemeral storage.
    pub blocks_boot_disk: bool,
    declared: Patch,
    reserved: Option<Reserved>,
    warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Os {
    #[default]
    Linux,
    Windows,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Distribution {
    #[default]
    Cos,
    Ubuntu,
    Windows,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Arch {
    #[default]
    Amd64,
    Arm64,
}

impl FromStr for KubeEnv {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let document = Document::parse(text)?;
        let mut env = Self::default();
        let variables = Variables::of(&document, &mut env.warnings);
        env.read_platform(&variables)?;
        env.read_storage(&variables);
        if let Some(resources) = variables.get("extended_resources") {
            env.read_resources(resources);
        }
        let own_labels = variables.get("node_labels");
        let labels = own_labels.unwrap_or(document.node_labels()).pairs(&mut env.warnings);
        env.read_labels(&labels);
        if own_labels.is_some() {
            env.read_resource_labels(&labels);
        }
        env.read_taints(variables.get("node_taints").unwrap_or(document.node_taints()))?;
        if let Some(options) = variables.get("autoscaling_options") {
            env.read_options(options);
        }
        let kube_reserved = variables.get("kube_reserved").or_else(|| document.kube_reserved_flag());
        env.reserved = Reserved::read(kube_reserved, variables.get("evictionHard"), &mut env.warnings);
        Ok(env)
    }
}

super::scalar::deserialize_from_str!(KubeEnv);

impl KubeEnv {
    /// Completes a template whose capacity is set. The labels that it already has stay, except for os and arch.
    pub fn apply(&self, template: &mut Template) {
        let machine_labels = std::mem::take(&mut template.labels);
        template.apply(&self.declared);
        template.labels.extend(machine_labels);
        template.set_label(label::OS, self.os.as_str());
        template.set_label(label::ARCH, self.arch.as_str());
        if let Some(reserved) = &self.reserved {
            reserved.apply(template);
        }
        template.warnings.extend(self.warnings.iter().map(|warning| format!("kube-env: {warning}")));
    }

    fn read_platform(&mut self, variables: &Variables<'_>) -> Result<(), Malformed> {
        self.os = match variables.value("os") {
            None | Some("linux") => Os::Linux,
            Some("windows") => Os::Windows,
            Some(_) => return Err(Malformed("os must be linux or windows".into())),
        };
        match variables.value("os_distribution") {
            None | Some("" | "cos" | "cos_containerd") => {}
            Some("ubuntu" | "ubuntu_containerd") => self.distribution = Distribution::Ubuntu,
            Some("windows_ltsc" | "windows_sac") => self.distribution = Distribution::Windows,
            Some(_) => self.warn("os_distribution is not cos, ubuntu, windows_ltsc or windows_sac, so cos is assumed"),
        }
        match variables.value("arch") {
            None | Some("" | "amd64") => {}
            Some("arm64") => self.arch = Arch::Arm64,
            Some(_) => self.warn("arch is not amd64 or arm64, so amd64 is assumed"),
        }
        Ok(())
    }

    fn read_storage(&mut self, variables: &Variables<'_>) {
        match variables.value("ephemeral_storage_local_ssd_count").filter(|count| !count.is_empty()).map(str::parse) {
            None => {}
            Some(Ok(count)) => self.storage_ssds = count,
            Some(Err(_)) => self.warn("ephemeral_storage_local_ssd_count is not a count, so 0 is assumed"),
        }
        match variables.value("BLOCK_EPH_STORAGE_BOOT_DISK") {
            None | Some("" | "false") => {}
            Some("true") => self.blocks_boot_disk = true,
            Some(_) => self.warn("BLOCK_EPH_STORAGE_BOOT_DISK is not true or false, so false is assumed"),
        }
    }

    fn read_labels(&mut self, labels: &[Pair<'_>]) {
        for entry in labels {
            if let Err(invalid) = self.declared.label(entry.key, entry.value) {
                self.warnings.push(entry.skipped(invalid.expected));
            }
        }
    }

    fn read_resource_labels(&mut self, labels: &[Pair<'_>]) {
        for entry in labels {
            if let Some(name) = entry.key.strip_prefix(RESOURCE_LABEL_PREFIX)
                && let Err(invalid) = self.declared.resource(name, entry.value)
            {
                self.warn(format!("{} declares no resource: expected {}", entry.place, invalid.expected));
            }
        }
    }

    fn read_resources(&mut self, resources: Variable<'_>) {
        for entry in resources.pairs(&mut self.warnings) {
            if let Err(invalid) = self.declared.resource(entry.key, entry.value) {
                self.warnings.push(entry.skipped(invalid.expected));
            }
        }
    }

    /// A malformed taint is an error, since a node without it would seem to take pods that the real one refuses.
    fn read_taints(&mut self, taints: Variable<'_>) -> Result<(), Malformed> {
        for (place, text) in taints.entries() {
            let malformed = |expected| Malformed(format!("{place} is malformed: expected {expected}"));
            let (pair, effect) = text.split_once(':').ok_or_else(|| malformed("key=value:Effect"))?;
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            match effect.parse::<Effect>() {
                Ok(effect) => {
                    let taint = Taint::new(key, value, effect).map_err(|invalid| malformed(invalid.expected))?;
                    self.declared.taints.push(taint);
                }
                // The scheduler would not heed it either.
                Err(invalid) => self.warn(format!("{place} is skipped: expected {}", invalid.expected)),
            }
        }
        Ok(())
    }

    fn read_options(&mut self, options: Variable<'_>) {
        for entry in options.pairs(&mut self.warnings) {
            if let Err(invalid) = self.declared.options.set(entry.key, entry.value) {
                self.warnings.push(entry.skipped(invalid.expected));
            }
        }
    }

    fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }
}

impl Os {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Linux => "linux",
            Self::Windows => "windows",
        }
    }
}

impl Arch {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }
}
