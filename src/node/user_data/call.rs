//! One call of an EKS image's bootstrap script.

use super::flags::{Flags, options};
use crate::node::shell::COMPUTED;

/// The default asks for nothing, and so also stands for a call that is not made. `None` is known only at boot.
pub struct Call {
    pub flags: Flags,
    /// Given no flags, the script takes them from a variable.
    pub reads_variable: bool,
    /// Whether the script sets the type's usual pod limit.
    pub limits_pods: Option<bool>,
    pub stripes_disks: Option<bool>,
}

impl Default for Call {
    fn default() -> Self {
        Self { flags: Flags::default(), reads_variable: false, limits_pods: Some(true), stripes_disks: Some(false) }
    }
}

impl Call {
    /// `written` is the text of the arguments, before the shell expands it.
    pub fn parse(arguments: &[String], written: &str) -> Self {
        let options = options(arguments);
        let value_of = |wanted| options.iter().rfind(|(name, _)| *name == Some(wanted)).map(|(_, value)| *value);
        let extra = value_of("--kubelet-extra-args");
        let mut flags = Flags::parse(extra.unwrap_or_default());
        // One bare word is the cluster's name. A variable beside it may hold any options.
        let mut bare = options.iter().enumerate().filter(|(_, (name, _))| name.is_none());
        if let Some((at, (_, COMPUTED | "$@" | "$*"))) = bare.next() {
            let mut words = written.split_whitespace().filter(|word| *word != "\\");
            flags.has_more |= !if at == 0 { words.next() } else { words.next_back() }.is_some_and(is_only_a_name);
        }
        flags.has_more |= bare.any(|(_, (_, word))| word.contains(COMPUTED));
        let use_max_pods = value_of("--use-max-pods").unwrap_or("true");
        Self {
            flags,
            reads_variable: extra.is_none(),
            limits_pods: (!use_max_pods.contains(COMPUTED)).then_some(use_max_pods == "true"),
            stripes_disks: stripes_disks(value_of("--local-disks").unwrap_or_default()),
        }
    }

    /// For when either may be the one that runs: what they disagree on is not known.
    pub fn or(self, other: Self) -> Self {
        Self {
            flags: self.flags.or(other.flags),
            reads_variable: self.reads_variable || other.reads_variable,
            limits_pods: self.limits_pods.filter(|own| other.limits_pods == Some(*own)),
            stripes_disks: self.stripes_disks.filter(|own| other.stripes_disks == Some(*own)),
        }
    }
}

/// Whether an expansion is one word: it is quoted, or is a variable such as `$CLUSTER_NAME`.
fn is_only_a_name(written: &str) -> bool {
    let variable = written.trim_end_matches('}').to_ascii_lowercase();
    (written.starts_with('"') && !written.contains('@'))
        || ["name", "cluster", "cluster_id"].iter().any(|ending| variable.ends_with(ending))
}

/// Whether a mode of Amazon Linux gives the kubelet all of the local disks, or none. RAID 10 gives it a part.
pub fn stripes_disks(mode: &str) -> Option<bool> {
    match mode.to_ascii_lowercase().as_str() {
        "raid0" => Some(true),
        "" | "mount" | "none" => Some(false),
        _ => None,
    }
}
