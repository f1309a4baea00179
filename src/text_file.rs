//! Reads text files, however an editor or a shell saved them.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, bail, ensure};

/// Room for thousands of groups, and as much as a Kubernetes ConfigMap holds.
const MAX_MIB: u64 = 1;

/// The text of a small file that a person wrote.
pub fn read(path: &Path) -> anyhow::Result<String> {
    let name = path.display().to_string();
    read_from(File::open(path).with_context(|| format!("cannot read {name}"))?, &name, MAX_MIB)
}

/// The text: UTF-8 or, after a byte order mark, UTF-16, with any line ends turned into `\n`.
pub fn read_from(source: impl Read, name: &str, max_mib: u64) -> anyhow::Result<String> {
    let (mut bytes, max_bytes) = (Vec::new(), max_mib << 20);
    source.take(max_bytes + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() as u64 <= max_bytes, "{name} is larger than the limit of {max_mib} MiB");
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    if is_damaged {
        let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().split('\n').count();
        bail!("{name}: line {line} is not {}; save the file as UTF-8", encoding.name());
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
