mod build;
pub(super) mod cases;
pub(super) mod files;
mod grant;
mod grant_manifest;
mod history;
mod inspect;
mod new;
mod project;
pub(super) mod promote;
mod pull;
mod push;
mod record;
mod release;
mod rights;
mod rollback;
mod test;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a folder with a working plugin, its settings and its cases
    New(new::New),
    /// Build NAME.wasm, and write a plugin config beside it if there is none
    Build(build::Build),
    /// Build, then run the YAML cases through the sandbox, with no cluster
    Test(test::Test),
    /// Write this release's SDK into the plugin's folder, as each build does
    Sdk(project::Folder),
    /// Show a module's hooks, watches, rights, size and digest
    Inspect(inspect::Inspect),
    /// Publish a module to an OCI registry
    Push(push::Push),
    /// Download a module from an OCI registry
    Pull(pull::Pull),
    /// Show the rights that a plugin asks for and lacks, and add them to its config
    Grant(grant::GrantRights),
    /// Swap in a plugin's candidate, or take a plugin out of shadow
    Promote(promote::Promote),
    /// List the versions and configs that have served, and when
    History(history::History),
    /// Go back to an earlier version and config
    Rollback(rollback::Rollback),
    /// Show the deletions that the guard holds for a plugin, and let them go
    Release(release::Release),
    /// Record a running plugin's next calls, for `reeve replay`
    Record(record::Record),
}

impl Command {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        match self {
            Self::New(command) => command.run()?,
            Self::Build(command) => command.run()?,
            Self::Test(command) => return command.run(),
            Self::Sdk(folder) => folder.write_sdk()?,
            Self::Inspect(command) => command.run().await?,
            Self::Push(command) => command.run().await?,
            Self::Pull(command) => command.run().await?,
            Self::Grant(command) => tokio::task::block_in_place(|| command.run())?,
            Self::Promote(command) => command.run().await?,
            Self::History(command) => command.run().await?,
            Self::Rollback(command) => command.run().await?,
            Self::Release(command) => command.run().await?,
            Self::Record(command) => command.run().await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
