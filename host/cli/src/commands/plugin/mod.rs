mod grant;
mod grant_text;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the rights that a plugin asks for and lacks, and add them to its sidecar
    Grant(grant::GrantRights),
}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self {
            Self::Grant(command) => command.run(),
        }
    }
}
