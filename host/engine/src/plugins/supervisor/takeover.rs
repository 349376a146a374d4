//! Builds one version aside, up to the point where it could take over.

use std::sync::Arc;

use reeve_contract::ObjectRef;
use reeve_core::Readiness;
use tokio::{
    sync::{mpsc, watch},
    task::spawn_blocking,
};

use super::status::{Capabilities, Serving, why_match_is_idle};
use crate::{
    LoadPhase, Paths, Refusal,
    plugins::{
        lifecycle::{LoadOrder, Purpose, Role},
        load::{Version, VersionBuilder},
    },
    reconcile::worker::WorkerReport,
};

pub(super) enum LoadProgress {
    Described(Box<Capabilities>),
    /// Why it can't go on yet.
    Waiting(String),
    Ended(Box<Result<Version, Refusal>>),
}

pub(super) struct Takeover {
    pub builder: Arc<VersionBuilder>,
    pub paths: Paths,
    pub role: Role,
    pub is_starting: bool,
    pub has_last_good: bool,
    pub serving: Option<Serving>,
    pub progress: mpsc::UnboundedSender<LoadProgress>,
}

impl Takeover {
    pub(super) async fn prepare(mut self, order: LoadOrder) -> Result<Version, Refusal> {
        let LoadOrder { spec, purpose, has_fallback } = order;
        let mode = spec.config.mode;
        self.paths = self.paths.of_version(&spec);
        let loaded = self.builder.load(&self.paths, spec).await?;
        // The last good version is stored under the newest `match`. It must still come back after a restart.
        let is_only_way_back = self.has_last_good && self.serving.is_none();
        if let Some(why) = why_match_is_idle(&loaded.spec.config.scope, loaded.plugin.hooks())
            && purpose == Purpose::Newest
            && !is_only_way_back
        {
            return Err(Refusal::new(LoadPhase::Read, why).in_file(&self.paths.config));
        }
        let capabilities = Capabilities::of(&loaded);
        let decides = capabilities.decides;
        drop(self.progress.send(LoadProgress::Described(Box::new(capabilities))));
        let own_kinds = self.builder.install_crds(&loaded, |why| self.wait_for(why)).await;
        let version = self.builder.start(loaded, mode).await?;
        drop(own_kinds);

        // With nothing to protect, it serves at once and is idle until it has its index. But a decider
        // with no index refuses every request, which only at start-up is better than its absence.
        let would_refuse = decides && !self.is_starting;
        if self.serving.is_some() || has_fallback || would_refuse || self.role == Role::Candidate {
            self.await_index(&version, has_fallback).await?;
        }
        // A version that has lost rights must take over even if it then fails, or the rights would stay.
        if purpose == Purpose::Newest && mode.is_reported() {
            self.try_on_requests(&version).await?;
        }
        Ok(version)
    }

    fn wait_for(&self, why: String) {
        drop(self.progress.send(LoadProgress::Waiting(why)));
    }

    /// `observe` may fail only on objects that the serving version fails on too.
    async fn await_index(&self, version: &Version, has_fallback: bool) -> Result<(), Refusal> {
        let refuse = |why: &str| self.paths.refusal(LoadPhase::Index, why).transient_if(true);
        let mut reports = version.worker.report.clone();
        loop {
            let report = reports.borrow_and_update().clone();
            // To a candidate, such an object is one more difference to show.
            if !report.unobserved.is_empty() && self.role != Role::Candidate {
                let known = match &self.serving {
                    Some(serving) => unobserved(serving.report.clone()).await,
                    None => Vec::new(),
                };
                if let Some((_, why)) = report.unobserved.iter().find(|(it, _)| known.binary_search(it).is_err()) {
                    return Err(refuse(why));
                }
            }
            match report.readiness {
                _ if report.indexed => return Ok(()),
                // The last good version may not need that source.
                Readiness::Unavailable(why) if has_fallback => return Err(refuse(&why)),
                Readiness::Unavailable(why) => self.wait_for(why),
                _ => {}
            }
            reports.changed().await.map_err(|_| refuse("its thread ended while it was indexing"))?;
        }
    }

    async fn try_on_requests(&self, version: &Version) -> Result<(), Refusal> {
        let serving = self.serving.as_ref().filter(|serving| !serving.is_shadow());
        let Some((new, serving)) = version.decider.clone().zip(serving.and_then(|it| it.decider.clone())) else {
            return Ok(());
        };
        let chain = self.builder.serving.decisions.chain();
        let tried = spawn_blocking(move || chain.run_trial(&new, &serving)).await;
        let tried = tried.map_err(|error| self.paths.refusal(LoadPhase::Trial, error))?;
        tried.map_err(|failure| self.paths.refusal(LoadPhase::Trial, &failure).transient_if(failure.may_pass))
    }
}

/// Sorted.
async fn unobserved(mut reports: watch::Receiver<WorkerReport>) -> Vec<ObjectRef> {
    let report = reports.wait_for(|report| report.indexed).await;
    report.map(|report| report.unobserved.keys().cloned().collect()).unwrap_or_default()
}
