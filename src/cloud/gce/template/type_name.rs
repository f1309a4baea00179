//! What the name of a machine type tells, such as `n2-standard-8` or `n2-custom-2-32768-ext`.

#[derive(Clone, Copy)]
pub struct TypeName<'a>(pub &'a str);

impl<'a> TypeName<'a> {
    /// The custom types of N1 leave it out.
    pub fn family(self) -> &'a str {
        match self.0.split('-').next().unwrap_or_default() {
            "custom" => "n1",
            family => family,
        }
    }

    pub fn has(self, word: &str) -> bool {
        self.0.split('-').any(|part| part == word)
    }

    pub fn is_arm(self) -> bool {
        let family = self.family();
        family == "a4x" || family.strip_suffix('a').is_some_and(|rest| rest.ends_with(|c: char| c.is_ascii_digit()))
    }

    /// The CPUs, and the memory in MiB, of a custom type.
    pub fn custom_size(self) -> Option<(u32, u32)> {
        let size = self.0.strip_prefix("custom-").or_else(|| self.0.split_once('-')?.1.strip_prefix("custom-"))?;
        let positive = |text: &str| text.parse().ok().filter(|number| *number > 0);
        let mut parts = size.split('-');
        let cpus = match parts.next()? {
            // E2's shared-core sizes show two CPUs, and get a share of their time.
            "micro" | "small" | "medium" => 2,
            count => positive(count)?,
        };
        Some((cpus, positive(parts.next()?)?))
    }

    /// The model and number of the accelerators of a TPU type, or of a custom G2 type.
    pub fn accelerators(self) -> Option<(&'a str, u32)> {
        match self.family() {
            "g2" => {
                Some(("nvidia-l4", Some(self.custom_size()?.0).filter(|cpus| cpus % 24 == 0).map_or(1, |n| n / 12)))
            }
            family if is_tpu(family) => {
                Some((family, self.0.split('-').find_map(|part| part.strip_suffix('t')?.parse().ok())?))
            }
            _ => None,
        }
    }

    /// The size of each local SSD that comes with the type, if it is not the usual one. The API gives only a count.
    pub fn large_ssd_gib(self) -> Option<u32> {
        match (self.family(), self.has("metal")) {
            ("z3", true) => Some(6000),
            ("z3" | "a4x", _) | ("c4", true) => Some(3000),
            _ => None,
        }
    }
}

/// TPUs are named after their machine family, as in `ct5lp` and `tpu7x`.
pub fn is_tpu(model: &str) -> bool {
    model.starts_with("tpu") || model.strip_prefix("ct").is_some_and(|rest| rest.starts_with(|c: char| c.is_numeric()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn only_a_whole_custom_name_has_a_size() {
        assert_eq!(TypeName("e2-custom-micro-2048").custom_size(), Some((2, 2048)));
        for name in
            ["n2-standard-2", "a-b-custom-2-2048", "custom-2", "custom-0-2048", "custom-x-1", "custom-2-9999999999"]
        {
            assert_eq!(TypeName(name).custom_size(), None, "{name}");
        }
    }

    #[test]
    fn the_name_tells_the_architecture_and_some_accelerators() {
        for (name, is_arm, accelerators) in [
            ("n4a-custom-2-4096", true, None),
            ("a4x-highgpu-4g", true, None),
            ("a4-highgpu-8g", false, None),
            ("g2-custom-32-131072", false, Some(("nvidia-l4", 1))),
            ("g2-custom-24-98304", false, Some(("nvidia-l4", 2))),
            ("g2-custom-96-393216", false, Some(("nvidia-l4", 8))),
            ("ct5lp-hightpu-8t", false, Some(("ct5lp", 8))),
            ("tpu7x-standard-4t", false, Some(("tpu7x", 4))),
            ("x4-480-6t-metal", false, None),
        ] {
            assert_eq!((TypeName(name).is_arm(), TypeName(name).accelerators()), (is_arm, accelerators), "{name}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_custom_name_gives_its_own_numbers(family in "([a-z][0-9]d?-)?", cpus in 1_u32.., mib in 1_u32.., tail in "(-ext)?") {
            prop_assert_eq!(TypeName(&format!("{family}custom-{cpus}-{mib}{tail}")).custom_size(), Some((cpus, mib)));
        }

        #[test]
        fn no_name_gives_an_empty_machine(name in r"(e2-)?custom(-([0-9]{0,11}|small)){0,3}|\PC*") {
            prop_assert!(TypeName(&name).custom_size().is_none_or(|(cpus, mib)| cpus > 0 && mib > 0));
        }
    }
}
