//! The flags that name a running engine, on this machine or in a cluster.

use std::path::PathBuf;

use anyhow::Result;
pub(crate) use reeve_console::RunningEngine;
use reeve_console::installation::Installation;
use reeve_runtime::settings::{ConfigFile, Settings};

use super::cluster::ClusterFlags;

#[derive(clap::Args)]
pub(crate) struct EngineFlags {
    /// The engine's state directory, where its socket is [default: .reeve]
    #[arg(long, env = "REEVE_STATE", value_name = "DIR")]
    state: Option<PathBuf>,
    #[command(flatten)]
    pub file: ConfigFile,
    #[command(flatten)]
    pub cluster: ClusterFlags,
}

impl EngineFlags {
    pub(crate) fn under(&self, flags: Settings) -> Result<Settings> {
        Ok(self.file.under(Settings { state: self.state.clone(), ..flags })?)
    }

    /// None for an engine on this machine.
    pub(crate) async fn installation(&self) -> Result<Option<Installation>> {
        self.cluster.refuse("--state", "REEVE_STATE", self.state.as_ref())?;
        self.cluster.find().await
    }

    pub(crate) async fn find(&self) -> Result<RunningEngine> {
        Ok(match self.installation().await? {
            Some(installation) => RunningEngine::InCluster(installation),
            None => RunningEngine::Local(self.under(Settings::default())?.state().to_owned()),
        })
    }
}
