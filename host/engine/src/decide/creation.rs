//! The objects that results ask to have created. They are made before the request is answered, so none is lost.

use std::{fmt, sync::Arc, time::Duration};

use futures::future::{BoxFuture, join_all};
use reeve_contract::{Code, KUBERNETES, PolicyOutcome, PolicyResult, Review};
use reeve_core::{Rights, Snapshot, StepResult, Write};
use tokio::time::timeout;
use tracing::warn;

use super::{Decider, Decision, Finding, VerdictKind, decision::SEE_THE_LOG, finding::Terms};

/// Half of the webhook's timeout.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Sends a write for one plugin.
pub(crate) type Create = Arc<dyn Fn(Write) -> BoxFuture<'static, StepResult> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Creations(Vec<Creation>);

#[derive(Clone)]
struct Creation {
    wanted: reeve_contract::Creation,
    create: Create,
    /// For its rights, and the secret values that an error may quote.
    snapshot: Arc<Snapshot>,
    on_failure: Finding,
}

impl Creations {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, decider: &Decider, terms: Terms, review: &Review, results: &[PolicyResult]) {
        let Some(create) = decider.create.as_ref().filter(|_| review.domain == KUBERNETES) else { return };
        for (result, wanted) in results.iter().filter_map(|result| Some((result, result.create.as_deref()?))) {
            let message = format!("the {} that it needs could not be created: {SEE_THE_LOG}", wanted.kind);
            let failure = PolicyResult { outcome: PolicyOutcome::Error, message, create: None, ..result.clone() };
            let on_failure = terms.finding(failure);
            if on_failure.exemption.is_none() && review.extras().is_ok_and(|extra| !extra.dry_run) {
                let (wanted, create, snapshot) = (wanted.clone(), create.clone(), decider.snapshot());
                self.0.push(Creation { wanted, create, snapshot, on_failure });
            }
        }
    }
}

impl fmt::Debug for Creations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|creation| &creation.wanted)).finish()
    }
}

impl Creation {
    /// The policy's error, if it fails.
    async fn make(self) -> Option<Finding> {
        let why = self.snapshot.redact(self.send(self.snapshot.rights()).await.err()?);
        let Finding { plugin, policy, .. } = &self.on_failure;
        warn!(%plugin, "can't create {:?} for the policy {policy:?}: {why:?}", self.wanted.target().to_string());
        Some(self.on_failure)
    }

    async fn send(&self, rights: &Rights) -> Result<(), String> {
        let write = rights.creation(&self.wanted).map_err(|error| error.to_string())?;
        match timeout(TIMEOUT, (self.create)(write)).await.map_err(|error| error.to_string())? {
            // The API server may ask about one request twice.
            Err(failure) if failure.code != Code::Exists => Err(failure.message),
            _ => Ok(()),
        }
    }
}

impl Decision {
    /// Creates what the plugins have asked for, unless the write is refused. A failure is an error of the policy
    /// that asked, and so may refuse the write.
    pub async fn create(&mut self) {
        let Creations(creations) = std::mem::take(&mut self.creations);
        if self.verdict().refuses() {
            return;
        }
        for failure in join_all(creations.into_iter().map(Creation::make)).await.into_iter().flatten() {
            let opinion = self.opinions.iter_mut().find(|opinion| opinion.plugin == failure.plugin);
            if let Some(opinion) = opinion.filter(|_| failure.enforced) {
                (opinion.verdict, opinion.reason, opinion.counts) = (VerdictKind::Failed, failure.text(), true);
            }
            self.warnings.extend(failure.warns.then(|| failure.warning()));
            self.findings.push(failure);
        }
    }
}
