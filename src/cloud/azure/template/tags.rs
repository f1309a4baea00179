//! What a scale set's tags declare about its nodes.

use std::collections::BTreeMap;

use crate::{
    cloud::plain_text,
    node::{Invalid, Patch, label},
};

const PREFIX: &str = "k8s.io_cluster-autoscaler_node-template_";

/// The node-template tags, and a warning for each that had to be skipped.
pub fn declared(tags: &BTreeMap<String, String>) -> (Patch, Vec<String>) {
    let (mut patch, mut warnings) = (Patch::default(), Vec::new());
    for (name, value) in tags {
        // The built-in provider finds the prefix anywhere in the name.
        if let Some((_, directive)) = name.split_once(PREFIX)
            && let Err(error) = declare(&mut patch, directive, value)
        {
            warnings.push(plain_text(&format!("tag {name} is skipped: {error}")));
        }
    }
    (patch, warnings)
}

/// A tag's name cannot hold a slash, so `_` stands for one. `~2` stands for `_`, except in a resource's name, where
/// the built-in provider makes it a slash too.
fn declare(patch: &mut Patch, directive: &str, value: &str) -> Result<(), Invalid> {
    let decode = |key: &str, escaped| key.replace('_', "/").replace("~2", escaped);
    match directive.split_once('_') {
        Some(("label", key)) => patch.label(&decode(key, "_"), value),
        Some(("taint", key)) => patch.taint(&decode(key, "_"), value),
        Some(("resources", name)) => patch.resource(&decode(name, "/"), value),
        Some(("autoscaling-options", name)) => patch.options.set(name, &value.to_lowercase()),
        _ => Err(Invalid::new(directive, "label_KEY, taint_KEY, resources_NAME or autoscaling-options_NAME")),
    }
}

/// The other tags that would do as labels, which the built-in provider copies into its templates. Those that speak to
/// the autoscaler or to AKS are left out: no node carries them, and they would make like pools look unlike.
pub fn plain_labels(tags: &BTreeMap<String, String>) -> impl Iterator<Item = (&String, &String)> {
    tags.iter()
        .filter(|(name, _)| !(name.contains(PREFIX) || name.starts_with("aks-managed-")))
        .filter(|(name, _)| !["min", "max"].contains(&name.as_str()))
        .filter(|(name, value)| label::check_key(name).and(label::check_value(value)).is_ok())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn declared_by(directives: &[(&str, &str)]) -> (Patch, Vec<String>) {
        declared(&directives.iter().map(|(name, value)| (format!("{PREFIX}{name}"), value.to_string())).collect())
    }

    #[test]
    fn keys_are_decoded_and_values_are_not() {
        let (patch, warnings) = declared_by(&[
            ("label_example.com_cpu~2arch", "a_b"),
            ("taint_example.com_no~2entry", ":NoSchedule"),
            ("resources_nvidia.com_gpu", "2"),
            ("resources_example.com~2fpga", "1"),
            ("autoscaling-options_scaledownunneededtime", "10M0S"),
        ]);
        assert_eq!(warnings, [""; 0]);
        assert_eq!(patch.labels["example.com/cpu_arch"], "a_b");
        assert_eq!(patch.taints[0].to_string(), "example.com/no_entry=:NoSchedule");
        assert_eq!(patch.resources.keys().collect::<Vec<_>>(), ["example.com/fpga", "nvidia.com/gpu"]);
        assert_eq!(patch.options.scale_down_unneeded_time, Some(Duration::from_mins(10)));
    }

    #[test]
    fn a_bad_tag_changes_nothing_and_is_named() {
        for tag in [
            ("label_", "a"),
            ("taint_a", "NoSchedule"),
            ("resources_cpu", "lots"),
            ("autoscaling-options_scaleDownUnneededTime", "1m"),
            ("labels_a", "b"),
        ] {
            let (patch, warnings) = declared_by(&[tag]);
            assert_eq!(patch, Patch::default());
            assert!(warnings[0].contains(tag.0), "{warnings:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_tag_is_either_used_or_warned_of(
            name in r"(label|taint|resources|autoscaling-options)_([a._]|~2){0,6}|\PC*",
            value in r"[a1]{0,2}(:NoSchedule)?|\PC*",
        ) {
            let (patch, warnings) = declared_by(&[(&name, &value)]);
            prop_assert_eq!(patch == Patch::default(), warnings.len() == 1);
        }
    }
}
