//! The running engine, as commands reach it: through its socket, or through a cluster's API server.

use std::{collections::BTreeMap, path::PathBuf, time::SystemTime};

use reeve_engine::{CallHistory, Denial, DenialQuery, Differences};
use serde::de::DeserializeOwned;

use crate::{
    AdminRequest, client,
    installation::{Error, Installation, Replica, Replicas},
};

#[derive(Clone)]
pub enum RunningEngine {
    /// Its state directory.
    Local(PathBuf),
    InCluster(Installation),
}

impl RunningEngine {
    /// In a cluster, it looks for the pods again.
    pub async fn refresh(&mut self) -> Result<(), Error> {
        if let Self::InCluster(installation) = self {
            installation.refresh().await?;
        }
        Ok(())
    }

    /// An engine on this machine is one replica, named `local`.
    pub async fn replicas(&self) -> Result<Replicas, Error> {
        match self {
            Self::Local(state) => {
                let status = Some(client::ask_status(state).await?);
                Ok(Replicas(vec![Replica {
                    name: "local".into(),
                    node: None,
                    terminating: false,
                    error: None,
                    status,
                }]))
            }
            Self::InCluster(installation) => installation.replicas().await,
        }
    }

    /// Without the replicas that gave no status, so that nothing waits for them again. It keeps all if none answered.
    pub fn answering(&self, replicas: &Replicas) -> Self {
        match self {
            Self::Local(_) => self.clone(),
            Self::InCluster(installation) => Self::InCluster(installation.answering(replicas)),
        }
    }

    /// The refusals and warnings of every replica, and why any gave none. It leaves out those that an earlier call with
    /// the same `seen` has returned.
    pub async fn denials(
        &self,
        query: &DenialQuery,
        seen: &mut BTreeMap<String, SystemTime>,
    ) -> Result<(Vec<Denial>, Vec<String>), Error> {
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

    /// The sum of the replicas' recent calls, and why any gave none.
    pub async fn calls(&self) -> Result<(Option<CallHistory>, Vec<Error>), Error> {
        match self {
            Self::Local(_) => Ok((Some(self.ask(&AdminRequest::Calls).await?), Vec::new())),
            Self::InCluster(installation) => installation.calls().await,
        }
    }

    /// Examples of where the versions in shadow differ, and why any replica gave none.
    pub async fn differences(&self, replicas: &Replicas) -> (Vec<Differences>, Vec<Error>) {
        match self {
            Self::Local(_) => match self.ask(&AdminRequest::Differences).await {
                Ok(differences) => (differences, Vec::new()),
                Err(error) => (Vec::new(), vec![error]),
            },
            Self::InCluster(installation) => installation.differences(replicas).await,
        }
    }

    /// In a cluster, the leader answers.
    pub async fn ask<T: DeserializeOwned>(&self, request: &AdminRequest) -> Result<T, Error> {
        match self {
            Self::Local(state) => Ok(client::ask(state, request).await?),
            Self::InCluster(installation) => installation.ask_leader(request).await,
        }
    }
}
