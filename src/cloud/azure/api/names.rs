//! Names and ids. A name becomes part of a URL, so each is held to what Azure allows.

use std::fmt;

use crate::cloud::name::checked_name;

checked_name!(
    Subscription,
    |text| is_made_of(text, |c| c.is_ascii_alphanumeric() || c == '-'),
    "a subscription's id, such as 00000000-0000-0000-0000-000000000000"
);
checked_name!(
    ResourceGroup,
    |text| is_made_of(text, |c| c.is_alphanumeric() || "-_.()".contains(c)),
    "a resource group's name: letters, digits, '-', '_', '.' and parentheses"
);
checked_name!(
    SetName,
    |text| is_made_of(text, |c| c.is_alphanumeric() || "-_.".contains(c)),
    "a scale set's bare name, such as aks-pool-12345678-vmss"
);

fn is_made_of(text: &str, is_allowed: fn(char) -> bool) -> bool {
    !text.is_empty() && !text.ends_with('.') && text.chars().all(is_allowed)
}

/// The parts of a VM's resource id. It prints as the providerID that the VM's node carries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct VmId<'a> {
    subscription: &'a str,
    resource_group: &'a str,
    /// A Flexible set's VMs do not name it.
    pub set: Option<&'a str>,
    /// What a delete calls it: the instance id in a Uniform set, and the VM's name in a Flexible one.
    pub name: &'a str,
}

impl<'a> VmId<'a> {
    /// Takes a resource id or a providerID.
    pub fn parse(id: &'a str) -> Option<Self> {
        let mut parts = id.strip_prefix("azure://").unwrap_or(id).strip_prefix('/')?.split('/').peekable();
        let mut value_of = |key: &str| {
            parts.next_if(|part| part.eq_ignore_ascii_case(key))?;
            Some(parts.next().unwrap_or_default())
        };
        let (subscription, resource_group) = (value_of("subscriptions")?, value_of("resourceGroups")?);
        value_of("providers").filter(|provider| provider.eq_ignore_ascii_case("Microsoft.Compute"))?;
        let (set, name) = (value_of("virtualMachineScaleSets"), value_of("virtualMachines")?);
        let is_whole = parts.next().is_none() && set != Some("") && ![subscription, resource_group, name].contains(&"");
        is_whole.then_some(Self { subscription, resource_group, set, name })
    }
}

/// Azure varies the case of the resource group between answers, and nodes have it in lower case.
impl fmt::Display for VmId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (subscription, group) = (self.subscription.to_lowercase(), self.resource_group.to_lowercase());
        write!(f, "azure:///subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Compute")?;
        if let Some(set) = self.set {
            write!(f, "/virtualMachineScaleSets/{set}")?;
        }
        write!(f, "/virtualMachines/{}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn only_the_subscription_and_the_group_lose_their_case() {
        for tail in ["virtualMachineScaleSets/Prod-pool/virtualMachines/7", "virtualMachines/Prod-pool_1a2B"] {
            let id = format!("/subscriptions/AB-1/resourcegroups/Prod/providers/Microsoft.Compute/{tail}");
            assert_eq!(
                VmId::parse(&id).unwrap().to_string(),
                format!("azure:///subscriptions/ab-1/resourceGroups/prod/providers/Microsoft.Compute/{tail}")
            );
        }
    }

    #[test]
    fn other_things_are_not_vms() {
        let compute = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute";
        for tail in ["", "/virtualMachineScaleSets/a", "/virtualMachines/", "/virtualMachines/a/extensions/b"] {
            assert_eq!(VmId::parse(&format!("{compute}{tail}")), None, "{tail}");
        }
        assert_eq!(VmId::parse("rke2://worker1"), None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_provider_id_is_its_own_spelling(
            text in "/subscriptions/[aB/]{0,2}/resourceGroups/\\PC{0,3}/providers/Microsoft.Compute\
                     (/virtualMachineScaleSets/[aB/]{0,2})?/virtualMachines/\\PC{0,3}|\\PC*"
        ) {
            if let Some(printed) = VmId::parse(&text).map(|id| id.to_string()) {
                prop_assert_eq!(VmId::parse(&printed).map(|id| id.to_string()), Some(printed));
            }
        }

        #[test]
        fn a_name_stays_one_segment_of_a_url(text in r"[a.%/?#'\\ ]{0,4}|\PC*") {
            if text.parse::<SetName>().is_ok() || text.parse::<ResourceGroup>().is_ok() {
                let url: reqwest::Url = format!("https://example.com/a/{text}/b").parse().unwrap();
                prop_assert_eq!(url.path_segments().unwrap().count(), 3);
                prop_assert!(url.path().ends_with("/b"));
            }
        }
    }
}
