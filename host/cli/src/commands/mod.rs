//! The subcommands, each in a file of its own.

mod accounts;
mod apply;
mod audit;
mod authorization_config;
mod backtest;
mod can_i;
mod delete;
mod denials;
mod init;
mod login;
mod manual;
mod plan;
mod plugin;
mod policies;
mod rbac;
mod replay;
mod run;
mod status;
mod test;
mod ui;
mod who_can;
mod why;

use std::process::ExitCode;

use anyhow::Result;

/// Streams Kubernetes and etcd into sandboxed WebAssembly plugins, and carries out what they decide.
#[derive(clap::Parser)]
#[command(name = "reeve", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write reeve.yaml, the standard plugins and their grants into a directory
    Init(init::Init),
    /// Run the engine
    Run(Box<run::Run>),
    /// Show what a running engine's plugins and sources are doing
    Status(status::ShowStatus),
    /// Serve a web page on this machine that shows what a running engine is doing
    Ui(ui::ServeUi),
    /// List the requests that policies have recently refused or warned about
    Denials(denials::Denials),
    /// Show why an object was refused, or which plugin and unit own it, what the unit read, and how it ended
    Why(why::Why),
    /// Show what plugins would create, change and delete, on a cluster or on files
    Plan(plan::ShowPlan),
    /// Put past requests to a candidate and to the serving version, and list those that would end otherwise
    Backtest(Box<backtest::Backtest>),
    /// Make a recorded call again, or turn it into a case
    Replay(replay::Replay),
    /// Install manifests in the order that they need, and wait until they work
    Apply(apply::Apply),
    /// Delete manifests' objects, or a named set, in the reverse order
    Delete(delete::Delete),
    /// Ask the authorizing plugins whether someone may do something, and why
    CanI(can_i::CanI),
    /// List the users and groups that the authorizing plugins allow to do something
    WhoCan(who_can::WhoCan),
    /// Check manifests, or what a cluster holds, against the admission plugins, and list the violations
    Audit(audit::Audit),
    /// List the rules of Kyverno's, Gatekeeper's and Kubernetes' policies, and say which of them Reeve runs
    Policies(policies::Policies),
    /// Run Kyverno's tests, gator's suites and plugins' cases
    Test(test::Test),
    /// Print the configuration that makes an API server ask Reeve to authorize
    AuthorizationConfig(authorization_config::AuthorizationConfig),
    /// Print the Kubernetes RBAC that the plugins' grants need
    Rbac(rbac::Rbac),
    /// Get a token for the object API
    Login(login::Login),
    /// Reset the password or end the tokens of a user of the object API
    #[command(subcommand)]
    User(accounts::UserCommand),
    /// Create, list and revoke invites to the object API
    #[command(subcommand)]
    Invite(accounts::InviteCommand),
    /// Work with one plugin
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print the completions for a shell
    Completions(manual::Completions),
    /// Write the man pages into a directory
    ManPages(manual::ManPages),
}

impl Cli {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(self.command.run());
        // A compile that is under way is not worth waiting for, and ends with this process.
        runtime.shutdown_background();
        result
    }
}

impl Command {
    async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Init(command) => command.run()?,
            Self::Run(command) => command.run().await?,
            Self::Status(command) => return command.run().await,
            Self::Ui(command) => command.run().await?,
            Self::Denials(command) => return command.run().await,
            Self::Why(command) => return command.run().await,
            Self::Plan(command) => return command.run().await,
            Self::Backtest(command) => return command.run().await,
            Self::Replay(command) => return command.run(),
            Self::Apply(command) => return command.run().await,
            Self::Delete(command) => return command.run().await,
            Self::CanI(command) => return command.run().await,
            Self::WhoCan(command) => command.run().await?,
            Self::Audit(command) => return command.run().await,
            Self::Policies(command) => return command.run().await,
            Self::Test(command) => return command.run().await,
            Self::AuthorizationConfig(command) => command.run().await?,
            Self::Rbac(command) => tokio::task::block_in_place(|| command.run())?,
            Self::Completions(command) => command.run()?,
            Self::ManPages(command) => command.run()?,
            Self::Login(command) => command.run().await?,
            Self::User(command) => command.run().await?,
            Self::Invite(command) => command.run().await?,
            Self::Plugin(command) => return command.run().await,
        }
        Ok(ExitCode::SUCCESS)
    }
}
