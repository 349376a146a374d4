//! The running engine, as commands reach it: through its socket, or through a cluster's API server.

use std::{collections::BTreeMap, path::PathBuf, time::SystemTime};

use anyhow::Result;
use reeve_console::{AdminRequest, installation::Installation};
use reeve_engine::{Denial, DenialQuery};
use reeve_runtime::settings::{ConfigFile, Settings};
use serde::de::DeserializeOwned;

use super::cluster::ClusterFlags;

#[derive(clap::Args)]
pub(crate) struct EngineFlags {
    /// The engine's state directory, where its socket is [default: .reeve]
    #[arg(long, env = "REEVE_STATE", value_name = "DIR")]
    state: Option<PathBuf>,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    pub cluster: ClusterFlags,
}

pub(crate) enum RunningEngine {
    /// Its state directory.
    Local(PathBuf),
    InCluster(Installation),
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

impl RunningEngine {
    /// In a cluster, it looks for the pods again.
    pub(crate) async fn refresh(&mut self) -> Result<()> {
        if let Self::InCluster(installation) = self {
            installation.refresh().await?;
        }
        Ok(())
    }

    /// The refusals and warnings of every replica, and why any gave none. It leaves out those that an earlier call with
    /// the same `seen` has returned.
    pub(crate) async fn denials(
        &self,
        query: &DenialQuery,
        seen: &mut BTreeMap<String, SystemTime>,
    ) -> Result<(Vec<Denial>, Vec<String>)> {
        let (denials, errors) = match self {
            Self::Local(_) => {
                let query = DenialQuery { after: seen.get("").copied(), ..query.clone() };
                (self.ask(&AdminRequest::Denials(query)).await?, Vec::new())
            }
            Self::InCluster(installation) => installation.denials(query, seen).await?,
        };
        seen.extend(denials.iter().map(|denial| (denial.replica.clone().unwrap_or_default(), denial.time)));
        Ok((denials, errors.iter().map(|error| format!("the list lacks those of {error}")).collect()))
    }

    /// In a cluster, the leader answers.
    pub(crate) async fn ask<T: DeserializeOwned>(&self, request: &AdminRequest) -> Result<T> {
        Ok(match self {
            Self::Local(state) => reeve_console::client::ask(state, request).await?,
            Self::InCluster(installation) => installation.ask_leader(request).await?,
        })
    }
}
