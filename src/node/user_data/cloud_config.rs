//! cloud-init's YAML: the files that it writes, eksctl's among them, and the commands that it runs.

use serde_json::Value;

use super::{
    flags::Setting,
    found::{Bootstrap, Found, Piece},
    script,
    unread::Cause,
    wrapping,
    yaml::{self, items, text_of},
};
use crate::node::shell::{self, COMPUTED};

/// They only hand what is in eksctl's files to the kubelet.
const EKSCTL_SCRIPTS: &str = "/var/lib/cloud/scripts/eksctl/";

pub fn read(text: &str, found: &mut Found) -> Result<Vec<Piece>, Cause> {
    let mut pieces = Vec::new();
    for config in yaml::documents(text)? {
        let mut files = Vec::new();
        for file in items(&config["write_files"]) {
            match read_file(file, found) {
                Ok(file) => files.extend(file),
                Err(cause) => found.unread.add_all(cause),
            }
        }
        // Each list becomes one script, so a condition may span its entries.
        for (key, written) in [("bootcmd", Vec::new()), ("runcmd", files)] {
            let lines: Vec<_> = items(&config[key]).iter().map(as_script).collect();
            pieces.extend(script::read(&lines.join("\n"), written, found));
        }
    }
    Ok(pieces)
}

/// Gives the file's path and content, unless it is one of eksctl's.
fn read_file(file: &Value, found: &mut Found) -> Result<Option<(String, Vec<u8>)>, Cause> {
    let [path, encoding, content] = ["path", "encoding", "content"].map(|key| text_of(&file[key]));
    let bytes = match encoding.ends_with("b64") || encoding.ends_with("base64") {
        true => wrapping::from_base64(content.as_bytes()).ok_or(Cause::Malformed)?,
        false => content.into_bytes(),
    };
    match (path.as_str(), str::from_utf8(&bytes)) {
        ("/etc/eksctl/kubelet.env", text) => read_variables(text.map_err(|_| Cause::Malformed)?, found),
        ("/etc/eksctl/kubelet-extra.json" | "/etc/eksctl/kubelet.yaml", text) => {
            found.eksctl.configs.extend(yaml::documents(text.map_err(|_| Cause::Malformed)?)?);
        }
        _ if path.starts_with(EKSCTL_SCRIPTS) => {}
        _ => return Ok(Some((path, bytes))),
    }
    Ok(None)
}

fn read_variables(text: &str, found: &mut Found) {
    found.bootstrap = Some(Bootstrap::AmazonLinux);
    let words = shell::parse(text).into_iter().flat_map(|command| command.words);
    found.eksctl.flags.given.extend(words.filter_map(|word| {
        let (name, value) = word.split_once('=').filter(|(_, value)| !value.is_empty())?;
        let setting = match name {
            "MAX_PODS" => Setting::MaxPods,
            "NODE_LABELS" => Setting::Labels,
            "NODE_TAINTS" => Setting::Taints,
            _ => return None,
        };
        Some((setting, value.to_owned()))
    }));
    // eksctl's script asks the machine whether it is spot.
    found.eksctl.flags.given.push((Setting::Labels, format!("node-lifecycle={COMPUTED}")));
}

/// A command is a line for the shell, or a list of words.
fn as_script(command: &Value) -> String {
    let Some(words) = command.as_array() else { return text_of(command) };
    let words: Vec<_> = words.iter().map(text_of).collect();
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}
