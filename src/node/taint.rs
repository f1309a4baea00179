//! Node taints.

use std::{fmt, str::FromStr};

use super::{Invalid, label};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: Effect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Taint {
    pub fn new(key: &str, value: &str, effect: Effect) -> Result<Self, Invalid> {
        label::check_key(key)?;
        label::check_value(value)?;
        Ok(Self { key: key.to_owned(), value: value.to_owned(), effect })
    }
}

/// The kubelet's spellings: `key=value:Effect`, `key=:Effect` and `key:Effect`.
impl FromStr for Taint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (pair, effect) =
            text.split_once(':').ok_or_else(|| Invalid::new(text, "a taint, such as dedicated=db:NoSchedule"))?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Self::new(key, value, effect.parse()?)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}:{}", self.key, self.value, self.effect.as_str())
    }
}

super::scalar::deserialize_from_str!(Taint);

impl Effect {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}

impl FromStr for Effect {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute]
            .into_iter()
            .find(|effect| effect.as_str() == text)
            .ok_or_else(|| Invalid::new(text, "a taint effect: NoSchedule, PreferNoSchedule or NoExecute"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn the_value_is_optional_and_the_effect_is_not() {
        let valueless = Taint::new("a.io/b", "", Effect::NoExecute);
        assert_eq!("a.io/b=:NoExecute".parse(), valueless);
        assert_eq!("a.io/b:NoExecute".parse(), valueless);
        for text in ["a=b", "a=b:noschedule", "=b:NoSchedule", "a=b:c:NoSchedule", "a=b=c:NoSchedule"] {
            assert!(text.parse::<Taint>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_parses_prints_as_the_same_taint(text in r"[a-c./]{0,4}=?[a-c=:]{0,3}:(NoSchedule|NoExecute|x)|\PC*") {
            if let Ok(taint) = text.parse::<Taint>() {
                prop_assert_eq!(taint.to_string().parse(), Ok(taint));
            }
        }
    }
}
