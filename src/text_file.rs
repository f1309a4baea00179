//! Reads the small text files that people write, however their editor saved them.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, ensure};

/// Room for thousands of groups, and as much as a Kubernetes ConfigMap holds.
const MAX_BYTES: usize = 1 << 20;

/// The file's text: UTF-8 or, after a byte order mark, UTF-16, with any line ends turned into `\n`.
pub fn read(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() <= MAX_BYTES, "{} is larger than the limit of 1 MiB", path.display());
    let text = decode(&bytes).with_context(|| path.display().to_string())?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn decode(bytes: &[u8]) -> anyhow::Result<String> {
    let to_unit: fn([u8; 2]) -> u16 = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => {
            return str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
                let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
                anyhow::anyhow!("line {line} is not UTF-8; save the file as UTF-8")
            });
        }
    };
    let (pairs, rest) = bytes.as_chunks();
    let text = String::from_utf16(&pairs.iter().copied().map(to_unit).collect::<Vec<_>>());
    text.ok().filter(|_| rest.is_empty()).context("not valid UTF-16; save the file as UTF-8")
}
