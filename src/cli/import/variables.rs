//! A container's variables, and the references to them in its command line.

use std::{cell::Cell, rc::Rc};

use anyhow::ensure;
use indexmap::IndexMap;

use crate::{cloud::plain_text, node::shell::is_name};

/// For all references together. Linux gives a program about as much for its arguments and variables.
const MOST_EXPANDED_MIB: usize = 2;

/// A variable with one of these in its name is never read, so that no reference can carry it into the output.
const SECRET_WORDS: [&str; 6] = ["SECRET", "PASSWORD", "TOKEN", "ACCESS_KEY", "API_KEY", "PROXY"];

/// Text in which references have been replaced, as far as their values are known.
#[derive(Clone, Default)]
pub struct Word {
    pub text: String,
    /// What it depends on that is not known. If there is any, `text` must not be used as a value.
    pub unknown: Option<String>,
}

#[derive(Clone, Default)]
pub struct Variables {
    values: IndexMap<String, Value>,
    /// How many bytes references have given so far, here or in any copy.
    expanded: Rc<Cell<usize>>,
}

#[derive(Clone, PartialEq)]
enum Value {
    Known(String),
    /// The manifest does not show it, or it is secret.
    Hidden,
    /// The command line works it out, so copying the container's variables does not carry it over.
    DecidedAtStart,
}

impl Variables {
    /// For a variable of the container. `None` is a value that the manifest does not show.
    pub fn set(&mut self, name: &str, value: Option<String>) {
        let is_secret = SECRET_WORDS.iter().any(|word| name.to_ascii_uppercase().contains(word));
        self.values.insert(name.to_owned(), value.filter(|_| !is_secret).map_or(Value::Hidden, Value::Known));
    }

    /// For one that the command line sets. `None` is a value that only running it would tell.
    pub fn assign(&mut self, name: &str, value: Option<String>) {
        match value {
            Some(_) => self.set(name, value),
            None => _ = self.values.insert(name.to_owned(), Value::DecidedAtStart),
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        if let Value::Known(value) = self.values.get(name)? { Some(value) } else { None }
    }

    pub fn is_decided_at_start(&self, name: &str) -> bool {
        self.values.get(name) == Some(&Value::DecidedAtStart)
    }

    /// Whether it has a value, known or not, that is not blank.
    pub fn has(&self, name: &str) -> bool {
        self.values.contains_key(name) && self.get(name).is_none_or(|value| !value.trim().is_empty())
    }

    pub fn all_names(&self) -> impl Iterator<Item = &String> {
        self.values.keys()
    }

    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.values.retain(|name, _| is_kept(name));
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str).filter(|name| self.has(name))
    }

    /// Counts a value that a reference is about to be replaced by. Each variable could double the one before it.
    pub fn spend<'a>(&self, value: &'a str) -> anyhow::Result<&'a str> {
        self.expanded.set(self.expanded.get() + value.len() + 1);
        ensure!(
            self.expanded.get() <= MOST_EXPANDED_MIB << 20,
            "its variables expand to more than {MOST_EXPANDED_MIB} MiB"
        );
        Ok(value)
    }

    /// Replaces each `$(NAME)` and `$$` as the kubelet does.
    pub fn expand(&self, text: &str) -> anyhow::Result<Word> {
        let (mut word, mut rest) = (Word::default(), text);
        while let Some((before, after)) = rest.split_once('$') {
            word.text += before;
            let reference = after.strip_prefix('(').and_then(|inside| inside.split_once(')'));
            match reference.map(|(name, tail)| (name, self.get(name), tail)) {
                Some((_, Some(value), tail)) => (word.text, rest) = (word.text + self.spend(value)?, tail),
                Some((name, None, _)) => {
                    word.unknown.get_or_insert_with(|| describe(name));
                    (word.text, rest) = (word.text + "$", after);
                }
                None => (word.text, rest) = (word.text + "$", after.strip_prefix('$').unwrap_or(after)),
            }
        }
        word.text += rest;
        Ok(word)
    }
}

impl Word {
    pub fn known(self) -> Option<String> {
        self.unknown.is_none().then_some(self.text)
    }
}

/// What is between the brackets of a reference may also be a shell command, with a secret among its arguments.
pub fn describe(reference: &str) -> String {
    if is_name(reference) { plain_text(&format!("the variable {reference}")) } else { "a shell expression".to_owned() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn variables() -> Variables {
        let mut variables = Variables::default();
        variables.set("A", Some("x$(A)".into()));
        variables.set("MY_TOKEN", Some("hush".into()));
        variables
    }

    #[test]
    fn references_are_replaced_once_and_two_dollars_make_one() {
        for (text, expected) in [("$(A)-$(A)", "x$(A)-x$(A)"), ("$$(A)$$", "$(A)$"), ("^a$", "^a$"), ("$A$(", "$A$(")] {
            assert_eq!(variables().expand(text).unwrap().known().as_deref(), Some(expected), "{text}");
        }
        assert_eq!(variables().expand("$(B)$(A)").unwrap().unknown.as_deref(), Some("the variable B"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_text_brings_out_a_secret(text in r"(\$|\(|\)|A|MY_TOKEN|é){0,12}") {
            prop_assert!(!variables().expand(&text).unwrap().text.contains("hush"));
        }
    }
}
