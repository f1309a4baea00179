//! The command line.

mod check;
mod clouds;
mod logging;
mod output;
mod probe;
mod serve;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use tokio::runtime;

/// Node groups on AWS, Azure and Google Cloud for an unmodified Kubernetes cluster-autoscaler
#[derive(Parser)]
#[command(version, after_help = "To try it without a cloud: outrigger serve --demo")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the autoscaler's externalgrpc protocol
    Serve(serve::Args),
    /// Read each cloud once, and say what was found and what is wrong. Changes nothing
    Check(check::Args),
    /// List a running server's groups
    Groups(probe::Args),
    /// List a group's instances, with the cause of each failed launch
    Nodes(probe::GroupArgs),
    /// Show the node that a group would launch
    Template(probe::GroupArgs),
    /// Print a script that completes these commands in a shell
    Completions { shell: Shell },
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    match execute(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> anyhow::Result<()> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Serve(args) => serve::run(args).await,
            Command::Check(args) => check::run(&args).await,
            Command::Groups(args) => probe::groups(args).await,
            Command::Nodes(args) => probe::nodes(args).await,
            Command::Template(args) => probe::template(args).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "outrigger", &mut script);
                output::print(&String::from_utf8(script)?)
            }
        }
    });
    // A name look-up that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
