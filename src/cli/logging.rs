//! Logs, on standard error.

use std::{
    io::{self, IsTerminal},
    sync::Arc,
};

use anyhow::Context;
use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{EnvFilter, Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

use super::stderr::Queue;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// `RUST_LOG` overrides `level`.
pub fn start(format: Format, level: LevelFilter, stderr: Arc<Queue>) -> anyhow::Result<()> {
    let wanted = EnvFilter::builder().with_default_directive(level.into()).from_env().context("RUST_LOG")?;
    // Below warnings, the SDKs log whole requests and replies, with the tokens and kube-env in them.
    let allowed = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::TRACE).with_default(Level::WARN);
    let lines = fmt::layer().with_writer(stderr).with_target(false);
    let lines = match format {
        Format::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
        Format::Json => lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(allowed).with(wanted).with(lines).try_init()?;
    Ok(())
}

/// Sends panics to the log, in its format.
pub fn log_panics() {
    std::panic::set_hook(Box::new(|panic| tracing::error!(cause = panic.to_string(), "a task panicked")));
}
