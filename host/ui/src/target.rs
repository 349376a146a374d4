//! The engine that the page shows, and what its replicas last said of themselves.

use std::{
    io,
    path::{self, PathBuf},
    time::Duration,
};

use reeve_console::{
    RunningEngine, Status, client,
    installation::{Error, Installation, Replicas},
};
use reeve_runtime::settings::{ConfigFile, Settings, SettingsError};
use serde_json::{Value, json};

use crate::{
    cached::{Answer, Cached},
    commands::Commands,
    problem::{Problem, ProblemKind},
};

/// Each round asks the API server for a connection to each replica.
const CLUSTER_INTERVAL: Duration = Duration::from_millis(1500);
const LOCAL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Target {
    engine: RunningEngine,
    commands: Commands,
    file: ConfigFile,
    snapshot: Cached<Snapshot>,
}

pub(crate) struct Snapshot {
    /// It asks only the replicas that answered.
    pub engine: RunningEngine,
    pub replicas: Replicas,
    /// Over all replicas. None if none answered.
    pub status: Option<Status>,
    pub commands: Commands,
}

impl Target {
    /// The engine that has this state directory, now or later.
    pub fn local(state: PathBuf, file: ConfigFile) -> io::Result<Self> {
        let (state, config) = (path::absolute(state)?, file.path().map(path::absolute).transpose()?);
        let commands = Commands::Local { state: state.clone(), config, setup: None };
        Ok(Self { engine: RunningEngine::Local(state), commands, file, snapshot: Cached::new(LOCAL_INTERVAL) })
    }

    /// The kubeconfig and the context are those by which the installation was found.
    pub async fn in_cluster(
        installation: Installation,
        kubeconfig: Option<PathBuf>,
        context: Option<String>,
        file: ConfigFile,
    ) -> io::Result<Self> {
        let commands = Commands::InCluster {
            kubeconfig: kubeconfig.map(path::absolute).transpose()?,
            context,
            accounts: installation.accounts().clone(),
            user: installation.cluster().identity().await.ok().map(|identity| identity.username),
        };
        Ok(Self {
            engine: RunningEngine::InCluster(installation),
            commands,
            file,
            snapshot: Cached::new(CLUSTER_INTERVAL),
        })
    }

    /// How long an answer of this engine is shared.
    pub(crate) fn interval(&self) -> Duration {
        if matches!(self.engine, RunningEngine::Local(_)) { LOCAL_INTERVAL } else { CLUSTER_INTERVAL }
    }

    pub(crate) fn describe(&self) -> Value {
        match &self.commands {
            Commands::Local { state, .. } => json!({"kind": "local", "name": state.display().to_string()}),
            Commands::InCluster { accounts, .. } => {
                json!({"kind": "cluster", "name": format!("{}/{}", accounts.namespace, accounts.installation)})
            }
        }
    }

    /// For loading plugins in this process, to read what the engine reads.
    pub(crate) fn settings(&self, snapshot: &Snapshot) -> Result<Settings, SettingsError> {
        match snapshot.commands.clone() {
            Commands::Local { state, setup, .. } => {
                let of_engine = setup.as_ref().map(Settings::of_engine).unwrap_or_default();
                self.file.under(Settings { state: Some(state), ..of_engine })
            }
            Commands::InCluster { kubeconfig, context, .. } => {
                let settings = self.file.under(Settings { kubeconfig, context, ..Settings::default() })?;
                // The folders in a reeve.yaml are those of an engine on this machine.
                Ok(Settings { plugins: None, policies: None, ..settings })
            }
        }
    }

    pub(crate) async fn snapshot(&self) -> Answer<Snapshot> {
        let take = |_| {
            let (engine, commands) = (self.engine.clone(), self.commands.clone());
            async move { Snapshot::take(engine, commands.clone()).await.map_err(|error| Problem::of(&error, &commands)) }
        };
        self.snapshot.get(take).await
    }
}

impl Snapshot {
    async fn take(mut engine: RunningEngine, mut commands: Commands) -> Result<Self, Error> {
        engine.refresh().await?;
        let replicas = engine.replicas().await?;
        if let Commands::Local { state, setup, .. } = &mut commands {
            *setup = Some(client::setup(state).await?);
        }
        Ok(Self { engine: engine.answering(&replicas), status: replicas.combined(), replicas, commands })
    }

    pub(crate) fn problem(&self, error: &Error) -> Problem {
        Problem::of(error, &self.commands)
    }

    /// For a view that has nothing to show unless a replica answers.
    pub(crate) fn status(&self) -> Result<&Status, Problem> {
        let none = || Problem::new(ProblemKind::Disconnected, "no replica is running");
        self.status.as_ref().ok_or_else(|| self.silent().into_iter().next().unwrap_or_else(none))
    }

    /// What a view that adds up the replicas lacks.
    pub(crate) fn silent(&self) -> Vec<Problem> {
        let errors = self.replicas.staying().filter_map(|replica| Some((&replica.name, replica.error.as_ref()?)));
        let problem = |(name, error): (&String, &String)| {
            let message = format!("{name} does not answer: {error}");
            Problem::new(ProblemKind::Disconnected, message).with(self.commands.describe_pod(name))
        };
        errors.map(problem).collect()
    }
}
