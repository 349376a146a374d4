//! The subcommands. Each exits with 0 for yes, 1 for no or failed, and 2 for misuse.

mod init;
mod plugin;
mod run;
mod status;

use std::{fmt, process::ExitCode};

use anyhow::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write reeve.yaml, the standard plugins and their grants into a directory
    Init(init::Init),
    /// Run the engine
    Run(Box<run::Run>),
    /// Show what a running engine's plugins and sources are doing
    Status(status::ShowStatus),
    /// Work with one plugin
    #[command(subcommand)]
    Plugin(plugin::Command),
}

impl Command {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Init(command) => command.run(),
            Self::Run(command) => command.run().await,
            Self::Status(command) => command.run().await,
            Self::Plugin(command) => command.run(),
        }
    }
}

/// An error in how Reeve was called or configured.
#[derive(Debug)]
pub(crate) struct Misuse(pub String);

impl Misuse {
    pub(crate) fn of(error: impl fmt::Display) -> Self {
        Self(error.to_string())
    }
}

impl fmt::Display for Misuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Misuse {}
