//! Reads the configuration file again when it changes, and on SIGHUP.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::ensure;
use serde_json::Value;
use tokio::{signal::unix::Signal, task::spawn_blocking, time::timeout};
use tracing::{info, warn};

use crate::{
    cli::clouds,
    cloud::{Meter, plain_text},
    config::{Config, yaml},
    fleet::{Entry, Event, Fleet},
    text_file,
};

/// The file is read by its path rather than watched, since Kubernetes changes a ConfigMap by swapping a symlink.
const READ_EVERY: Duration = Duration::from_secs(1);

/// Half of a file that is being written may be valid, and would drop groups or lift a pause. So a file that lacks
/// something which the one in use has must have been the same in this many reads, and any other in two.
const STEADY_READS: u32 = 6;

/// A refused file is tried again after this many reads, in case the fault was in a file that it names.
const RETRY_AFTER_READS: u32 = 30;

/// The file's text, or why it cannot be read.
type Contents = Result<String, String>;

/// The configuration in use.
pub struct Loaded {
    pub config: Arc<Config>,
    pub entries: Vec<Entry>,
    meter: Meter,
    /// The file and its text, unless it is a pipe or there is none.
    file: Option<(PathBuf, String)>,
}

impl Loaded {
    pub fn new(args: &clouds::Args, meter: Meter) -> anyhow::Result<Self> {
        let path = args.config.clone().filter(|path| path.is_file());
        let file = path.map(|path| text_file::read(&path).map(|text| (path, text))).transpose()?;
        let config = file
            .as_ref()
            .map_or_else(|| args.load(), |(path, text)| Config::from_text(text, &path.display().to_string()))?;
        Ok(Self { entries: config.connect(&meter)?, config: Arc::new(config), meter, file })
    }

    pub async fn keep_fresh(mut self, fleet: Arc<Fleet>, mut hangups: Signal) {
        let Some((path, text)) = self.file.take() else {
            while hangups.recv().await.is_some() {
                warn!(signal = "SIGHUP", "ignored a signal; there is no configuration file to read again");
            }
            return;
        };
        let (mut tried, mut seen): (Contents, Contents) = (Ok(text.clone()), Ok(text.clone()));
        let (mut in_use, mut reads, mut alike) = (text, 0_u32, 0_u32);
        loop {
            let is_asked = timeout(READ_EVERY, hangups.recv()).await.is_ok();
            if is_asked {
                info!(signal = "SIGHUP", "reading the configuration again");
            }
            let latest = contents(path.clone()).await;
            alike = if std::mem::replace(&mut seen, latest) == seen { alike.saturating_add(1) } else { 1 };
            let (is_new, refusal) = (seen != tried, fleet.events().reloads().refusal);
            let removes = || is_new && seen.as_ref().is_ok_and(|text| removes_any(&in_use, text));
            let is_steady = alike >= STEADY_READS || (alike >= 2 && !removes());
            reads = reads.saturating_add(1);
            if !(is_asked || is_steady && (is_new || (refusal.is_some() && reads >= RETRY_AFTER_READS))) {
                continue;
            }
            (tried, reads) = (seen.clone(), 0);
            let result = match seen.clone() {
                Ok(text) => self.apply(text.clone(), &path, &fleet).await.map(|()| in_use = text),
                Err(cause) => Err(cause),
            };
            if let Err(cause) = result.map_err(|cause| plain_text(&cause))
                && (is_asked || is_new || refusal.as_ref() != Some(&cause))
            {
                fleet.events().record(None, Event::ReloadRefused { cause });
            }
        }
    }

    /// All that can fail comes before anything changes.
    async fn apply(&mut self, text: String, path: &Path, fleet: &Fleet) -> Result<(), String> {
        let (name, meter) = (path.display().to_string(), self.meter.clone());
        let (old_config, old_entries) = (self.config.clone(), self.entries.clone());
        let (entries, config) = on_another_thread(move || {
            let config = Config::from_text(&text, &name)?;
            Ok((config.reconnect(&meter, &old_config, &old_entries)?, config))
        })
        .await?;
        fleet.reload(config.policy.clone(), entries.clone());
        (self.config, self.entries) = (Arc::new(config), entries);
        Ok(())
    }
}

fn removes_any(old: &str, new: &str) -> bool {
    fn lacks(old: &Value, new: &Value) -> bool {
        match old {
            Value::Object(keys) => keys.iter().any(|(key, old)| lacks(old, &new[key])),
            Value::Array(items) => items.iter().enumerate().any(|(index, old)| lacks(old, &new[index])),
            // A cut can also fall inside a value.
            _ => {
                let [old, new] =
                    [old, new].map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
                old != new && (new == "null" || old.starts_with(&new))
            }
        }
    }
    let [old, new] =
        [old, new].map(|text| serde_saphyr::from_str_with_options(text, yaml::options_with_room(text.len())));
    matches!((old, new), (Ok(old), Ok(new)) if lacks(&old, &new))
}

async fn contents(path: PathBuf) -> Contents {
    on_another_thread(move || read(&path)).await
}

/// For work that reads files, which may hang.
async fn on_another_thread<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Result<T, String> {
    spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into())).map_err(|error| format!("{error:#}"))
}

fn read(path: &Path) -> anyhow::Result<String> {
    // Opening a pipe would wait for a writer.
    ensure!(path.is_file(), "{} is missing, or is not a file", path.display());
    text_file::read(path)
}
