//! Where requests go: the region, and URLs from our settings or the built-in provider's `--cloud-config` file.

use std::{collections::HashMap, path::Path, str::FromStr};

use anyhow::{Context, anyhow, ensure};

use crate::{
    cloud::{
        Endpoint,
        ini::{self, Section},
    },
    node::{Invalid, scalar::deserialize_from_str},
};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Region(pub String);

impl FromStr for Region {
    type Err = Invalid;

    /// Any host label will do: private clouds name regions as they please.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let valid = (1..=63).contains(&text.len()) && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
        valid.then(|| Self(text.to_owned())).ok_or_else(|| Invalid::new(text, "a region, such as us-east-1"))
    }
}

deserialize_from_str!(Region);

/// Any well-formed name is let through, since other programs read the same file for other services.
struct Service(String);

impl FromStr for Service {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let valid =
            text.split(['.', '-']).all(|word| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric()));
        valid
            .then(|| Self(text.to_ascii_lowercase()))
            .ok_or_else(|| Invalid::new(text, "a service, such as autoscaling"))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Override {
    pub url: Endpoint,
    pub signing_region: Region,
}

/// By service and region.
pub type Overrides = HashMap<(String, Region), Override>;

/// Reads the `[ServiceOverride "x"]` sections. The file is often shared with the cloud controller manager, so other
/// sections and keys are let through.
pub fn read_overrides(path: &Path) -> anyhow::Result<Overrides> {
    let mut overrides = Overrides::new();
    for section in ini::read(path)?.iter().filter(|section| section.name == "serviceoverride") {
        let (Service(service), region): (_, Region) = (required(section, "Service")?, required(section, "Region")?);
        let signing_region = optional(section, "SigningRegion")?.unwrap_or_else(|| region.clone());
        let target = Override { url: required(section, "URL")?, signing_region };
        ensure!(
            overrides.insert((service, region), target).is_none(),
            "{}: an earlier ServiceOverride has the same Service and Region",
            section.place_of("Service")
        );
    }
    Ok(overrides)
}

fn optional<T: FromStr<Err: std::fmt::Display>>(section: &Section, key: &str) -> anyhow::Result<Option<T>> {
    let parsed = section.get(key)?.map(str::parse).transpose();
    parsed.map_err(|error| anyhow!("{}: {key}: {error}", section.place_of(key)))
}

fn required<T: FromStr<Err: std::fmt::Display>>(section: &Section, key: &str) -> anyhow::Result<T> {
    optional(section, key)?.with_context(|| format!("{}: a ServiceOverride needs a {key}", section.place_of(key)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EC2: &str = "[ServiceOverride \"1\"]\nService = ec2\nRegion = us-east-1\nURL = https://ec2.example.com\n";

    fn read(text: &str) -> anyhow::Result<Overrides> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, text)?;
        read_overrides(file.path())
    }

    #[test]
    fn an_override_is_signed_for_its_own_region_unless_it_names_another() {
        let key = ("ec2".to_owned(), Region("us-east-1".into()));
        assert_eq!(read(&format!("[Global]\nZone = a\n{EC2}")).unwrap()[&key].signing_region.0, "us-east-1");
        assert_eq!(read(&format!("{EC2}SigningRegion = custom")).unwrap()[&key].signing_region.0, "custom");
    }

    #[test]
    fn a_wrong_override_is_refused_with_its_line() {
        for (text, expected) in [
            (EC2.replace("URL", "Address"), "line 1: a ServiceOverride needs a URL"),
            (EC2.replace("= ec2", "= ec2."), "line 2: Service: \"ec2.\" is not a service"),
            (EC2.replace("https://", ""), "line 4: URL: expected a URL"),
            (EC2.replace("https://", "https://user:secret@"), "line 4: URL: expected a URL"),
            (format!("{EC2}{}", EC2.replace("\"1\"", "\"2\"")), "line 6: an earlier ServiceOverride"),
        ] {
            let error = read(&text).unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains("secret"), "{error}");
        }
    }
}
