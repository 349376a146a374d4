//! Finds out whether the serving version fails calls that the revision before it answers.
//!
//! That revision is loaded only once there is reason to ask it. It is never put in the policy chain, and writes nothing.

use std::{sync::Arc, time::Duration};

use reeve_core::Collection;
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tracing::{info, warn};

use super::history_store::HistoryStore;
use crate::{
    LoadPhase, Mode, Paths, PluginConfig, Refusal, StoredRevision,
    decide::{Decider, FailureWatch, Suspicion, Tenants},
    plugins::load::{Version, VersionBuilder},
};

/// Between two looks at the failures. It doubles each time that the earlier revision was asked in vain.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LAST_PAUSE: Duration = Duration::from_secs(120);
const INDEX_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Watchdog {
    pub builder: Arc<VersionBuilder>,
    pub store: HistoryStore,
    pub paths: Paths,
    pub serving: Arc<Decider>,
    pub previous: StoredRevision,
    /// The one in force. The earlier revision gets no right that this lacks.
    pub config: PluginConfig,
}

/// With a label, each of its values on a namespace is a tenant.
pub(super) fn tenants(builder: &VersionBuilder, label: Option<&str>) -> Tenants {
    label.map_or(Tenants::Users, |key| Tenants::Labelled {
        key: key.to_owned(),
        namespaces: builder.workers.hub.subscribe(&Collection::namespaces()),
    })
}

impl Watchdog {
    /// Resolves with the evidence, in words that are fit for status.
    pub(super) async fn run(self, failures: FailureWatch) -> String {
        let (failures, mut pause) = (Arc::new(failures), FIRST_PAUSE);
        loop {
            failures.next().await;
            let (chain, watch) = (self.builder.serving.decisions.chain(), failures.clone());
            if let Ok(Some(suspicion)) = spawn_blocking(move || watch.suspicion(&chain)).await {
                let (plugin, revision) = (&self.paths.label, self.previous.revision);
                match self.confirm(suspicion, failures.clone()).await {
                    Ok(Some(evidence)) => return evidence,
                    Ok(None) => {
                        info!(%plugin, "it fails calls, and stays in service, since revision {revision} does no better")
                    }
                    Err(why) => {
                        warn!(%plugin, "it fails calls, and revision {revision} can't serve in its place: {why}");
                    }
                }
                pause = LAST_PAUSE.min(pause * 2);
            }
            sleep(pause).await;
        }
    }

    async fn confirm(&self, suspicion: Suspicion, failures: Arc<FailureWatch>) -> Result<Option<String>, Refusal> {
        let version = self.start_previous().await?;
        let no_decider = || Refusal::new(LoadPhase::Describe, "it decides no requests");
        let (previous, chain) =
            (version.decider.clone().ok_or_else(no_decider)?, self.builder.serving.decisions.chain());
        let asked = spawn_blocking(move || failures.confirm(suspicion, &previous, &chain)).await;
        asked.map_err(|error| Refusal::new(LoadPhase::Trial, error))
    }

    async fn start_previous(&self) -> Result<Version, Refusal> {
        let (store, revision) = (self.store.clone(), self.previous.clone());
        let spec = spawn_blocking(move || store.spec(&revision)).await.ok().flatten();
        let spec = spec.ok_or_else(|| Refusal::new(LoadPhase::Read, "its module is no longer kept"))?;
        // In `audit` it marks no fields and installs no CRDs.
        let config = PluginConfig { mode: Mode::Audit, ..spec.config.under(&self.config) };
        let mut paths = self.paths.clone();
        paths.label = format!("{}.previous", self.serving.name);
        let loaded = self.builder.load(&paths, spec.with_config(config)).await?;
        let version = self.builder.start(loaded, Mode::Audit).await?;
        let mut reports = version.worker.report.clone();
        let indexed = timeout(INDEX_TIMEOUT, reports.wait_for(|report| report.indexed)).await;
        let is_indexed = indexed.is_ok_and(|report| report.is_ok());
        is_indexed.then_some(version).ok_or_else(|| Refusal::new(LoadPhase::Index, "it can't build its index"))
    }
}
