//! `aws:///<zone>/<instance id>`, as the cloud controller manager writes it on a node.

use crate::cloud::InstanceId;

pub fn build(zone: &str, instance: &str) -> InstanceId {
    format!("aws:///{zone}/{instance}").into()
}

/// The id that AWS's calls take. Fargate and HyperPod ids have more parts, and give none.
pub fn instance_of(id: &InstanceId) -> Option<String> {
    let id = id.as_str().to_ascii_lowercase();
    let (_zone, instance) = id.strip_prefix("aws:///")?.split_once('/')?;
    let digits = instance.strip_prefix("i-")?;
    (!digits.is_empty() && digits.chars().all(|c| c.is_ascii_alphanumeric())).then(|| instance.to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_built_id_gives_its_instance_back(zone in "[a-z0-9-]{1,20}", instance in "i-([0-9a-f]{8}|[0-9a-f]{17})") {
            prop_assert_eq!(instance_of(&build(&zone, &instance)), Some(instance));
        }

        #[test]
        fn only_an_id_with_two_parts_names_an_instance(text in r"aws:/{2,3}([a-z]{0,2}/){0,3}(i-)?[0-9a/-]{0,4}|\PC*") {
            if let Some(instance) = instance_of(&text.as_str().into()) {
                prop_assert!(text.matches('/').count() == 4 && text.ends_with(&instance));
            }
        }
    }
}
