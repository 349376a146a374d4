mod grant;
mod grant_text;
pub(super) mod promote;
pub(super) mod release;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the rights that a plugin asks for and lacks, and add them to its sidecar
    Grant(grant::GrantRights),
    /// Swap in a plugin's candidate, or take a plugin out of shadow
    Promote(promote::Promote),
    /// Show the deletions that the guard holds for a plugin, and let them go
    Release(release::Release),
}

impl Command {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Grant(command) => command.run(),
            Self::Promote(command) => command.run(),
            Self::Release(command) => command.run().await,
        }
    }
}
