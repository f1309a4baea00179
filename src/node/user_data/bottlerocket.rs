//! Bottlerocket's settings, which are TOML.

use serde_json::{Value, json};

use super::{
    flags::Setting,
    found::{Bootstrap, Found},
    huge_pages,
    unread::Cause,
    yaml::{items, text_of},
};

/// The parser has no budget of its own, and each key, table or item takes a kilobyte or so.
const MOST_PARTS: usize = 20_000;

pub fn is_settings(text: &str) -> bool {
    let is_key = |rest: &str| rest.starts_with(['.', ']', '"']);
    text.lines().any(|line| line.trim_start_matches([' ', '\t', '[', '"']).strip_prefix("settings").is_some_and(is_key))
}

pub fn read(text: &str, found: &mut Found) -> Result<(), Cause> {
    if text.matches(['.', '[', '{', '=', ',']).count() > MOST_PARTS {
        return Err(Cause::TooLarge);
    }
    let document: Value = toml::from_str(text).map_err(|_| Cause::Malformed)?;
    found.bootstrap = Some(Bootstrap::Bottlerocket);
    found.note_disks(stripes_disks(&document["settings"]["bootstrap-commands"]));
    found.huge_pages = huge_pages::of_bottlerocket(&document["settings"], &mut found.unread);
    let settings = &document["settings"]["kubernetes"];
    found.start.configs.push(json!({
        "maxPods": settings["max-pods"],
        "kubeReserved": settings["kube-reserved"],
        "systemReserved": settings["system-reserved"],
        "reservedSystemCPUs": settings["reserved-cpus"],
    }));
    // Each of these tables is the whole of its setting, as a flag is.
    for (table, setting, separator) in [
        ("node-labels", Setting::Labels, '='),
        ("node-taints", Setting::Taints, '='),
        ("eviction-hard", Setting::EvictionHard, '<'),
    ] {
        match &settings[table] {
            Value::Null => {}
            Value::Object(table) if table.is_empty() => {}
            Value::Object(table) => {
                let pairs = table.iter().flat_map(|(key, values)| items(values).iter().map(move |value| (key, value)));
                let entries: Vec<_> = pairs.map(|(key, value)| format!("{key}{separator}{}", text_of(value))).collect();
                found.start.flags.given.push((setting, entries.join(",")));
            }
            _ => found.unread.add(Cause::Malformed, setting.topics()),
        }
    }
    Ok(())
}

/// `apiclient ephemeral-storage init` stripes the local disks, and `bind` moves directories onto them.
fn stripes_disks(bootstrap_commands: &Value) -> Option<bool> {
    let entries = bootstrap_commands.as_object().into_iter().flat_map(|entries| entries.values());
    let commands =
        entries.filter(|it| it["mode"] == "always" || it["mode"] == "once").flat_map(|it| items(&it["commands"]));
    let commands: Vec<_> =
        commands.filter(|words| words[0] == "apiclient" && words[1] == "ephemeral-storage").collect();
    let has = |words: &Value, wanted| items(words).iter().any(|word| text_of(word).trim_end_matches('/') == wanted);
    // With no directories named, the kubelet's is among those that move.
    let moves_kubelet =
        |words: &&Value| words[2] == "bind" && (has(words, "/var/lib/kubelet") || !has(words, "--dirs"));
    if !commands.iter().any(moves_kubelet) {
        return Some(false);
    }
    // An option may choose some of the disks.
    let takes_all = |words: &&Value| words[2] == "init" && !has(words, "--disks") && !has(words, "--ebs-volumes");
    commands.iter().any(takes_all).then_some(true)
}
