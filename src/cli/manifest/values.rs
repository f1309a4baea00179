//! Values as Kubernetes' own types take them, and as ours do.

use std::collections::BTreeMap;

use anyhow::Context;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::Value;

use crate::node::Resources;

/// Kubernetes holds text under these keys, where people often leave out the quotes.
const TEXT_KEYS: [&str; 10] =
    ["annotations", "args", "command", "data", "key", "labels", "name", "nodeSelector", "value", "values"];

/// Turns numbers and switches into text, and nothing into the empty text, wherever only text can be meant.
pub fn quote_texts(value: &mut Value) {
    let quote = |item: &mut Value| match item {
        Value::Null => *item = "".into(),
        Value::Bool(_) | Value::Number(_) => *item = item.to_string().into(),
        _ => {}
    };
    match value {
        Value::Array(items) => items.iter_mut().for_each(quote_texts),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| match value {
            Value::Bool(_) if key == "status" => quote(value),
            _ if !TEXT_KEYS.contains(&key.as_str()) || value.is_null() => quote_texts(value),
            Value::Array(items) => items.iter_mut().for_each(quote),
            Value::Object(fields) => fields.values_mut().for_each(quote),
            _ => quote(value),
        }),
        _ => {}
    }
}

/// An error names the resource.
pub fn amounts(amounts: Option<BTreeMap<String, Quantity>>) -> anyhow::Result<Resources> {
    let parse = |(name, Quantity(text)): (String, _)| Ok((name.clone(), text.parse().context(name)?));
    amounts.into_iter().flatten().map(parse).collect()
}
