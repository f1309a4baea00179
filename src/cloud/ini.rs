//! The built-in providers' `--cloud-config` files. They are in git's dialect of INI, with subsections, bare keys and
//! quoting that general INI readers get wrong. Errors quote no value, since one may be a secret.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use crate::{node::odd_space::OddSpace, text_file};

pub struct Section {
    /// In lower case, without any subsection.
    pub name: String,
    file: PathBuf,
    line: usize,
    subsection: String,
    entries: Vec<Entry>,
}

struct Entry {
    key: String,
    value: String,
    line: usize,
}

impl Section {
    /// The value of a key, whose case does not matter. Empty counts as absent, and two values that differ are an error.
    pub fn get(&self, key: &str) -> anyhow::Result<Option<&str>> {
        let mut matches = self.entries.iter().filter(|entry| entry.key.eq_ignore_ascii_case(key));
        let Some(first) = matches.next() else { return Ok(None) };
        if let Some(second) = matches.find(|entry| entry.value != first.value) {
            bail!("{}, line {}: {key} was already set on line {}", self.file.display(), second.line, first.line);
        }
        Ok(Some(first.value.as_str()).filter(|value| !value.is_empty()))
    }

    /// The file and line of a key, or of the section if it lacks the key, to begin an error with.
    pub fn place_of(&self, key: &str) -> String {
        let entry = self.entries.iter().find(|entry| entry.key.eq_ignore_ascii_case(key));
        format!("{}, line {}", self.file.display(), entry.map_or(self.line, |entry| entry.line))
    }
}

/// The file's sections. One whose header is repeated appears once.
pub fn read(path: &Path) -> anyhow::Result<Vec<Section>> {
    let mut sections: Vec<Section> = Vec::new();
    let mut current = None;
    for (line, text) in (1..).zip(text_file::read(path)?.lines()) {
        let place = || format!("{}, line {line}", path.display());
        let text = unquote(text).with_context(|| format!("{}: a quote is not closed", place()))?;
        if let Some(header) = text.strip_prefix('[') {
            let header = header
                .strip_suffix(']')
                .with_context(|| format!("{}: expected [section]{}", place(), OddSpace::note_on(&text)))?
                .trim();
            let (name, subsection) = header.split_once(char::is_whitespace).unwrap_or((header, ""));
            let (name, subsection) = (name.to_ascii_lowercase(), subsection.trim().to_owned());
            let known = sections.iter().position(|section| section.name == name && section.subsection == subsection);
            current = Some(known.unwrap_or_else(|| {
                sections.push(Section { name, file: path.to_owned(), line, subsection, entries: Vec::new() });
                sections.len() - 1
            }));
        } else if !text.is_empty() {
            let (key, value) = text.split_once('=').unwrap_or((&text, "true"));
            let key = key.trim();
            if key.is_empty() || !key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') {
                bail!("{}: expected key = value{}", place(), OddSpace::note_on(key));
            }
            let section = current.and_then(|index| sections.get_mut(index));
            let section = section.with_context(|| format!("{}: a key comes before any [section]", place()))?;
            section.entries.push(Entry { key: key.to_owned(), value: value.trim().to_owned(), line });
        }
    }
    Ok(sections)
}

/// A line without its comment, quotes and escapes.
fn unquote(line: &str) -> Option<String> {
    let (mut text, mut quoted, mut chars) = (String::new(), false, line.chars());
    while let Some(c) = chars.next() {
        match c {
            '"' => quoted = !quoted,
            ';' | '#' if !quoted => break,
            '\\' => text.push(match chars.next()? {
                'n' => '\n',
                't' => '\t',
                other => other,
            }),
            _ => text.push(c),
        }
    }
    (!quoted).then(|| text.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_text(text: &str) -> anyhow::Result<Vec<Section>> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, text)?;
        read(file.path())
    }

    #[test]
    fn gits_dialect_is_understood() {
        let text = "\u{feff}; top\r\n[Global]\r\nmultizone\r\n Body = \"{\\\"a\\\":\\\"#1\\\"}\" # why\r\n[Other \"x\"]\r\n[global]\r\nzone=a";
        let sections = read_text(text).unwrap();
        assert_eq!(sections.iter().map(|section| section.name.as_str()).collect::<Vec<_>>(), ["global", "other"]);
        let values = ["multizone", "body", "zone", "absent"].map(|key| sections[0].get(key).unwrap());
        assert_eq!(values, [Some("true"), Some(r##"{"a":"#1"}"##), Some("a"), None]);
    }

    #[test]
    fn errors_name_the_line_and_quote_no_value() {
        for text in ["\nkey = secret", "[a]\nkey = \"secret", "[a]\nkey: secret", "[a]\n[secret"] {
            let error = read_text(text).err().unwrap().to_string();
            assert!(error.contains("line 2") && !error.contains("secret"), "{error}");
        }
        let pasted = read_text("[a]\nmy\u{a0}key = 1").err().unwrap().to_string();
        assert!(pasted.contains("line 2") && pasted.contains("a non-breaking space"), "{pasted}");
        let repeated = read_text("[a]\nkey = 1\nkey = 2").unwrap()[0].get("key").unwrap_err().to_string();
        assert!(repeated.ends_with("line 3: key was already set on line 2"), "{repeated}");
    }
}
