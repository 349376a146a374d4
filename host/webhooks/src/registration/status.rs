//! What `/status` and `/metrics` say of the webhook configurations. Scripts read these fields, so they are only ever added to.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::{metrics::gauge::ConstGauge, registry::Registry};
use reeve_contract::KUBERNETES;
use reeve_engine::{LoadStatus, Mode, Needs, Phase, Strength};
use serde::{Deserialize, Serialize};

use super::{coverage::Coverage, kind_of};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WebhookStatus {
    pub kind: String,
    pub name: String,
    pub state: WebhookState,
    /// Why it has failed.
    pub error: Option<String>,
    /// What an operator should know, although it is as Reeve wants it.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WebhookState {
    /// It has not yet been compared with the plugins, or is being written.
    Pending,
    Synced,
    /// No plugin needs it, and Reeve has none.
    NotNeeded,
    /// The cluster may be sending Reeve less than the plugins need.
    Failed,
}

impl std::fmt::Display for WebhookState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The latest status of each kind of configuration. Clones share them.
#[derive(Clone, Default)]
pub struct Statuses {
    by_kind: Arc<Mutex<BTreeMap<String, WebhookStatus>>>,
    coverage: Arc<Mutex<BTreeMap<&'static str, Coverage>>>,
}

impl Statuses {
    pub(super) fn set(&self, status: WebhookStatus) {
        self.by_kind.lock().insert(status.kind.clone(), status);
    }

    pub(super) fn set_coverage(&self, phase: Phase, coverage: Coverage) {
        self.coverage.lock().insert(kind_of(phase), coverage);
    }

    /// Why the API server may not be sending a plugin's requests to Reeve. None if it is, or if someone else writes
    /// the configurations.
    pub fn why_uncovered(&self, load: &LoadStatus) -> Option<String> {
        let (Needs { mode, scope, .. }, rights) = load.needs.as_ref().zip(load.live_rights.as_ref())?;
        let strength = Strength::of(*mode, load.on_error);
        let mutates = (*mode == Mode::Enforce && rights.mutates_any()).then_some(Phase::Mutate);
        [Phase::Validate].into_iter().chain(mutates).find_map(|phase| {
            let kind = kind_of(phase);
            let error = self.by_kind.lock().get(kind)?.error.clone();
            let all = self.coverage.lock();
            let coverage = all.get(kind);
            let mut rules = rights.decisions().admission_rules(KUBERNETES).filter(|rule| phase.is_sent(rule));
            if rules.all(|rule| coverage.is_some_and(|coverage| coverage.includes(rule, scope, strength))) {
                return None;
            }
            let cause = error.map(|error| format!(": {error}")).unwrap_or_default();
            Some(format!("the {kind} does not send its requests to Reeve yet{cause}"))
        })
    }

    pub fn all(&self) -> Vec<WebhookStatus> {
        self.by_kind.lock().values().cloned().collect()
    }

    pub fn metrics(&self) -> Registry {
        let (all, mut registry) = (self.all(), Registry::with_prefix("reeve_webhook_configurations"));
        let count = |counts: fn(&WebhookStatus) -> bool| {
            ConstGauge::new(all.iter().map(|status| i64::from(counts(status))).sum::<i64>())
        };
        let failed = count(|status| status.state == WebhookState::Failed);
        registry.register("failed", "Webhook configurations that Reeve can't keep in step with the plugins", failed);
        let warned = count(|status| !status.warnings.is_empty());
        registry.register("with_warnings", "Webhook configurations that have warnings in /status", warned);
        registry
    }
}
