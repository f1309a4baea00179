//! The autoscaler's flags, in each of the ways that they can be written.

use anyhow::{Context, bail};

use super::variables::Word;
use crate::node::scalar;

pub struct Flags(Vec<Word>);

impl Flags {
    pub fn new(words: Vec<Word>) -> Self {
        Self(words)
    }

    pub fn has(&self, flag: &str) -> bool {
        self.uses(flag).next().is_some()
    }

    /// Every value of a flag that needs one.
    pub fn all(&self, flag: &str) -> anyhow::Result<Vec<String>> {
        let value = |(at, inline): (usize, Option<&str>)| {
            let next = self.0.get(at + 1).filter(|next| !next.text.starts_with('-'));
            match (inline, next) {
                (Some(text), _) => known(flag, &self.0[at], text),
                (None, Some(next)) => known(flag, next, &next.text),
                (None, None) => bail!("--{flag} has no value"),
            }
        };
        self.uses(flag).map(value).collect()
    }

    /// The last value counts, and an empty one is none.
    pub fn one(&self, flag: &str) -> anyhow::Result<Option<String>> {
        Ok(self.all(flag)?.pop().filter(|value| !value.is_empty()))
    }

    /// Such a flag never takes the next word for its value.
    pub fn is_on(&self, flag: &str) -> anyhow::Result<bool> {
        match self.uses(flag).last() {
            None => Ok(false),
            Some((_, None)) => Ok(true),
            Some((at, Some(text))) => {
                scalar::parse_bool(&known(flag, &self.0[at], text)?).with_context(|| format!("--{flag}"))
            }
        }
    }

    pub fn expands_by_price(&self) -> bool {
        self.one("expander").ok().flatten().is_some_and(|expanders| expanders.split(',').any(|it| it == "price"))
    }

    /// What is unknown in words that could turn out to be any flag at all.
    pub fn unknowns(&self) -> impl Iterator<Item = &str> {
        let follows_flag =
            |at: usize| at > 0 && self.0[at - 1].text.starts_with('-') && !self.0[at - 1].text.contains('=');
        let loose =
            self.0.iter().enumerate().filter(move |(at, word)| !word.text.starts_with('-') && !follows_flag(*at));
        loose.filter_map(|(_, word)| word.unknown.as_deref())
    }

    /// The place of each use, with what follows its `=`.
    fn uses(&self, flag: &str) -> impl Iterator<Item = (usize, Option<&str>)> {
        self.0.iter().enumerate().filter_map(move |(at, word)| {
            let text = word.text.strip_prefix("--").or(word.text.strip_prefix('-'))?;
            let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
            (name.replace('_', "-") == flag).then_some((at, value))
        })
    }
}

fn known(flag: &str, word: &Word, value: &str) -> anyhow::Result<String> {
    match &word.unknown {
        None => Ok(value.to_owned()),
        Some(unknown) => bail!(
            "--{flag} depends on {unknown}, which the input does not show or keeps secret; write the value in its \
             place, or add the ConfigMap that holds it to the input"
        ),
    }
}
