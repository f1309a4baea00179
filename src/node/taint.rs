//! Node taints.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer};

use super::{invalid::Invalid, label, scalar};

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

    fn parse(text: &str, parse_effect: fn(&str) -> Result<Effect, Invalid>) -> Result<Self, Invalid> {
        let (pair, effect) =
            text.split_once(':').ok_or_else(|| Invalid::new(text, "a taint, such as dedicated=db:NoSchedule"))?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Self::new(key, value, parse_effect(effect)?)
    }
}

/// The kubelet's spellings: `key=value:Effect`, `key=:Effect` and `key:Effect`.
impl FromStr for Taint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::parse(text, str::parse)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}:{}", self.key, self.value, self.effect.as_str())
    }
}

/// Our own file may have the effect in any case. Text that a kubelet reads too may not, since the kubelet is strict.
impl<'de> Deserialize<'de> for Taint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let in_any_case = |text: &str| {
            scalar::parse_word(text, &Effect::ALL.map(|effect| (effect.as_str(), effect)), Effect::EXPECTED)
        };
        scalar::parse_with(deserializer, |text| Self::parse(text, in_any_case))
    }
}

impl Effect {
    const ALL: [Self; 3] = [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute];
    const EXPECTED: &str = "a taint effect: NoSchedule, PreferNoSchedule or NoExecute";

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
        Self::ALL.into_iter().find(|effect| effect.as_str() == text).ok_or_else(|| Invalid::new(text, Self::EXPECTED))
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
