//! The built-in provider's settings: its `azure.json`, and the variables that override it.

use std::{collections::HashMap, fmt, path::Path};

use anyhow::{anyhow, ensure};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_saphyr::Spanned;

use crate::{
    node::{Invalid, scalar},
    text_file,
};

/// A setting's keys in the file and its variables, each in order of precedence.
#[derive(Debug, Clone, Copy)]
pub struct Key(&'static [&'static str], &'static [&'static str]);

macro_rules! keys {
    ($($name:ident: $keys:expr, $variables:expr;)*) => {
        impl Key {
            $(pub const $name: Self = Self(&$keys, &$variables);)*
            const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

keys! {
    SUBSCRIPTION: ["subscriptionId"], ["ARM_SUBSCRIPTION_ID"];
    RESOURCE_GROUP: ["resourceGroup"], ["ARM_RESOURCE_GROUP"];
    CLOUD: ["cloud"], ["ARM_CLOUD"];
    CLOUD_FILE: [], ["AZURE_ENVIRONMENT_FILEPATH"];
    CLOUD_ENDPOINT: ["resourceManagerEndpoint"], [];
    VM_TYPE: ["vmType"], ["ARM_VM_TYPE"];
    FORCE_DELETE: ["enableForceDelete"], ["AZURE_ENABLE_FORCE_DELETE"];
    AKS_LABELS: ["enableLabelPredictionsOnTemplate"], ["AZURE_ENABLE_LABEL_PREDICTIONS_ON_TEMPLATE"];
    AUTHORITY: [], ["AZURE_AUTHORITY_HOST"];
    TENANT: ["tenantId"], ["AZURE_TENANT_ID", "ARM_TENANT_ID"];
    CLIENT: ["aadClientId"], ["AZURE_CLIENT_ID", "ARM_CLIENT_ID"];
    SECRET: ["aadClientSecret"], ["AZURE_CLIENT_SECRET", "ARM_CLIENT_SECRET"];
    CERTIFICATE: ["aadClientCertPath"], ["ARM_CLIENT_CERT_PATH"];
    USE_MANAGED_IDENTITY: ["useManagedIdentityExtension"], ["ARM_USE_MANAGED_IDENTITY_EXTENSION"];
    MANAGED_IDENTITY: ["userAssignedIdentityID"], ["ARM_USER_ASSIGNED_IDENTITY_ID"];
    USE_WORKLOAD_IDENTITY: ["useWorkloadIdentityExtension", "useFederatedWorkloadIdentityExtension"],
        ["ARM_USE_WORKLOAD_IDENTITY_EXTENSION", "ARM_USE_FEDERATED_WORKLOAD_IDENTITY_EXTENSION"];
    TOKEN_FILE: ["aadFederatedTokenFile"], ["AZURE_FEDERATED_TOKEN_FILE"];
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1.iter().take(1).chain(self.0.first()).copied().collect::<Vec<_>>().join(" or "))
    }
}

/// A value that is not blank. It may be a secret, so it has no `Debug`, and errors give only its origin.
pub struct Setting {
    pub text: String,
    /// A variable's name, or a file, line and key.
    pub origin: String,
}

/// By the name of the variable or key, as [`Key`] spells it.
#[derive(Default)]
pub struct CloudConfig(HashMap<&'static str, Setting>);

impl CloudConfig {
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let file = path.map(|path| Self::from_text(&text_file::read(path)?, &path.display().to_string()));
        Ok(file.transpose()?.unwrap_or_default().with_variables(|name| std::env::var(name).ok()))
    }

    /// Reads JSON, or the YAML that Azure's other Kubernetes components also take. Keys match in any case. Unknown
    /// ones pass, since those components share the file.
    pub fn from_text(text: &str, file: &str) -> anyhow::Result<Self> {
        let text = without_slash_comments(text);
        // The parser's own messages quote the file.
        let explain = |error: serde_saphyr::Error, cause| {
            let line = error.location().map_or(1, |location| location.line());
            match error.without_snippet() {
                serde_saphyr::Error::DuplicateMappingKey { .. } => anyhow!("{file}: line {line}: a key is repeated"),
                _ => anyhow!("{file}: line {line}: {cause}"),
            }
        };
        serde_saphyr::from_str::<IgnoredAny>(&text)
            .map_err(|error| explain(error, "not valid JSON; check the quotes, commas and braces up to here"))?;
        let entries = serde_saphyr::from_str::<Option<Entries>>(&text)
            .map_err(|error| explain(error, "expected one object, in which this setting is a single value"))?;

        let (mut config, mut lines) = (Self::default(), HashMap::new());
        for (key, value) in entries.unwrap_or_default().0 {
            let line = key.referenced.line();
            // YAML makes a key of text in curly quotes, or of a value that has lost its comma.
            let is_name = key.value.chars().all(|c| c.is_ascii_alphanumeric() || "_-.$/#".contains(c));
            ensure!(is_name, "{file}: line {line}: a key is not a plain name; check its quotes");
            let Some(name) = known_key(&key.value) else { continue };
            ensure!(lines.insert(name, line).is_none(), "{file}: line {line}: {name} is repeated");
            config.set(name, value, format!("{file}: line {line}: {name}"));
        }
        Ok(config)
    }

    pub fn with_variables(mut self, variable: impl Fn(&str) -> Option<String>) -> Self {
        for name in Key::ALL.iter().flat_map(|key| key.1) {
            self.set(name, variable(name), name.to_string());
        }
        self
    }

    fn set(&mut self, name: &'static str, text: Option<String>, origin: String) {
        if let Some(text) = text.as_deref().map(str::trim).filter(|text| !text.is_empty()) {
            self.0.insert(name, Setting { text: text.to_owned(), origin });
        }
    }

    pub fn get(&self, key: Key) -> Option<&Setting> {
        self.variable(key).or_else(|| key.0.iter().find_map(|name| self.0.get(name)))
    }

    pub fn variable(&self, key: Key) -> Option<&Setting> {
        key.1.iter().find_map(|name| self.0.get(name))
    }

    pub fn parse<T>(&self, key: Key, parse: impl Fn(&str) -> Result<T, Invalid>) -> anyhow::Result<Option<T>> {
        let parse = |it: &Setting| parse(&it.text).map_err(|error| anyhow!("{} is not {}", it.origin, error.expected));
        self.get(key).map(parse).transpose()
    }

    pub fn flag(&self, key: Key) -> anyhow::Result<Option<bool>> {
        self.parse(key, scalar::parse_bool)
    }
}

fn known_key(key: &str) -> Option<&'static str> {
    Key::ALL.iter().flat_map(|known| known.0).copied().find(|name| name.eq_ignore_ascii_case(key))
}

/// Every key, with the values of those that we know.
#[derive(Default)]
struct Entries(Vec<(Spanned<String>, Option<String>)>);

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<Spanned<String>>()? {
            let value = match known_key(&key.value) {
                Some(_) => map.next_value()?,
                None => map.next_value::<IgnoredAny>().map(|_| None)?,
            };
            self.0.push((key, value));
        }
        Ok(self)
    }
}

/// Takes out `//` and `/* */` comments, which editors allow in JSON and YAML does not know. Lines keep their numbers.
fn without_slash_comments(text: &str) -> String {
    let (mut kept, mut rest, mut quote) = (String::new(), text, None);
    while let Some(next) = rest.chars().next() {
        // A bare URL has slashes too, but not at the start of a word.
        let starts_word = quote.is_none() && kept.chars().next_back().is_none_or(|c| " \t\n,{}[]\"".contains(c));
        let comment_length = match rest.get(..2) {
            Some("//") if starts_word => Some(rest.find('\n').unwrap_or(rest.len())),
            Some("/*") if starts_word => rest[2..].find("*/").map(|inside| inside + 4),
            _ => None,
        };
        if let Some(length) = comment_length {
            kept.push(' ');
            kept.extend(rest[..length].matches('\n'));
            rest = &rest[length..];
            continue;
        }
        let is_escape = quote == Some('"') && (rest.starts_with("\\\"") || rest.starts_with("\\\\"));
        quote = match next {
            '\n' => None,
            '"' | '\'' if quote.is_none() => Some(next),
            _ => quote.filter(|quote| *quote != next),
        };
        let (taken, tail) = rest.split_at(if is_escape { 2 } else { next.len_utf8() });
        kept.push_str(taken);
        rest = tail;
    }
    kept
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn read(text: &str) -> anyhow::Result<CloudConfig> {
        CloudConfig::from_text(text, "azure.json")
    }

    #[test]
    fn a_file_means_the_same_however_it_was_saved() {
        for text in [
            r#"{"aadClientSecret":"007","useManagedIdentityExtension":true,"other":{"a":[1,null]},"cloud":null}"#,
            "{\n\t\"AADCLIENTSECRET\": \"007\",\n\t\"usemanagedidentityextension\": \"True\",\n\t\"cloud\": \"\",\n}",
            "// ours\n{ /* a\nb */\n// it's\n\"aadClientSecret\": \"007\", // x\n\"useManagedIdentityExtension\": 1}",
            "# ours\nfirst: &it 007\nurl: https://a/*\naadClientSecret: *it\nuseManagedIdentityExtension: true # */",
        ] {
            let config = read(text).unwrap_or_else(|error| panic!("{error} in {text}"));
            assert_eq!(config.get(Key::SECRET).unwrap().text, "007", "{text}");
            assert_eq!(config.flag(Key::USE_MANAGED_IDENTITY).unwrap(), Some(true), "{text}");
            assert!(config.get(Key::CLOUD).is_none());
        }
        assert!(read("").unwrap().0.is_empty());
    }

    #[test]
    fn an_error_gives_the_line_and_never_the_text() {
        for (second_line, cause) in [
            (r#""aadClientSecret": "hush" "cloud": "a""#, "not valid JSON"),
            (r#""aadClientSecret": ["hush"]"#, "single value"),
            (r#""tenantId": "hush""#, "repeated"),
            (r#""TenantID": "hush""#, "tenantId is repeated"),
            ("“aadClientSecret”: “hush”", "quotes"),
            (r#""enableForceDelete": "hush""#, "enableForceDelete is not true or false"),
        ] {
            let config = read(&format!("{{\"tenantId\": \"a\",\n{second_line}\n}}"));
            let error = format!("{:#}", config.and_then(|config| config.flag(Key::FORCE_DELETE)).unwrap_err());
            assert!(error.starts_with("azure.json: line 2: ") && error.contains(cause), "{error}");
            assert!(!error.contains("hush"), "{error}");
        }
    }

    #[test]
    fn the_first_variable_that_is_not_blank_overrides_the_file() {
        let variables = HashMap::from([("AZURE_TENANT_ID", "a"), ("ARM_TENANT_ID", "b"), ("AZURE_CLIENT_ID", " ")]);
        let config = read(r#"{"tenantId": "file", "aadClientId": "file"}"#).unwrap();
        let config = config.with_variables(|name| variables.get(name).map(|value| value.to_string()));
        assert_eq!([Key::TENANT, Key::CLIENT].map(|key| &config.get(key).unwrap().text), ["a", "file"]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_secret_survives_the_search_for_comments(secret in r#"a([/*"'\\ #é]|//|/\*){0,12}a"#) {
            let text = format!("{{\"aadClientSecret\": {} // */\n}}", serde_json::json!(secret));
            prop_assert_eq!(&read(&text).unwrap().0["aadClientSecret"].text, &secret);
        }

        #[test]
        fn any_text_keeps_its_lines_and_is_read_or_refused(text in r#"([{}:,"'\\/*\né ]|cloud){0,24}"#) {
            prop_assert_eq!(without_slash_comments(&text).matches('\n').count(), text.matches('\n').count());
            prop_assert!(read(&text).err().is_none_or(|error| error.to_string().starts_with("azure.json: line ")));
        }
    }
}
