//! Asks the plugins whether something may happen, and combines what they say.
//!
//! A decision loads one immutable [`PolicyChain`], and from each plugin one immutable snapshot. It takes no
//! lock that reconciling or reloading takes.

mod admission;
mod atomic_instant;
mod audit_backoff;
mod authorizers;
mod backoff;
mod chain;
mod creation;
mod decider;
mod decision;
mod failures;
mod finding;
mod groups;
mod judge;
mod offline_decider;
mod patch;
mod published;
mod round;
mod scope;
mod shadow;
mod tenant;
mod traffic;
mod trial;
mod turns;
mod witness;

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

pub use admission::{Delivery, Mutations};
use arc_swap::ArcSwap;
pub use authorizers::{Authorizers, Hypothesis};
pub(crate) use chain::ChainEntry;
pub use chain::{ApiKind, PolicyChain};
pub(crate) use creation::Create;
pub use creation::Creations;
pub(crate) use decider::Decider;
pub use decision::{Decision, Opinion, VerdictKind};
pub(crate) use failures::{FailureWatch, Suspicion};
pub use finding::{Finding, FindingVerdict};
pub use groups::{Strength, WebhookGroup, WebhookRules};
pub use judge::{AUDIT_USER, Asked, Judged, JudgedAs, Judgement};
pub use offline_decider::{OfflineDecider, Unanswered};
use parking_lot::Mutex;
pub use patch::apply as apply_patch;
pub(crate) use published::{Published, Publisher};
use reeve_contract::{AdmissionPhase, Admits, Question, Review};
use reeve_core::{Resource, SecretFields};
pub(crate) use scope::Scope;
pub(crate) use shadow::Shadow;
pub use shadow::{Disagreement, MirroredRequest, VerdictAndReason};
pub use tenant::Tenant;
use tokio::sync::watch;
pub use turns::Overloaded;
pub(crate) use witness::Tenants;

use crate::{Exemptions, Mode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The enforced plugins that may mutate the object, in name order, each on the result of the last.
    Mutate,
    /// Every plugin whose rules match. Patches are ignored.
    Validate,
}

impl Phase {
    /// Whether the requests that a rule names are sent to this phase.
    pub fn is_sent(self, rule: &Admits) -> bool {
        !rule.audit_only && self.has(rule)
    }

    /// Mutating takes two calls: one for the rules that say `once`, and one for the rest.
    fn calls(self, rule: &Admits, once: bool) -> bool {
        self == Self::Validate || rule.once == once
    }

    fn has(self, rule: &Admits) -> bool {
        rule.phase.is_none_or(|only| only == self.into())
    }
}

impl From<Phase> for AdmissionPhase {
    fn from(phase: Phase) -> Self {
        if phase == Phase::Mutate { Self::Mutate } else { Self::Validate }
    }
}

/// A plugin that might decide the request has no loaded version, so there is no decision.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct NotReady(pub(crate) String);

pub struct Decisions {
    chain: ArcSwap<PolicyChain>,
    /// Held by whoever changes the policy chain, who then tells the receivers.
    changes: Mutex<watch::Sender<()>>,
    listener: shadow::Listener,
    turns: turns::Turns,
    traffic: Arc<traffic::Traffic>,
    exemptions: Arc<Exemptions>,
}

impl Decisions {
    pub(crate) fn new(exemptions: Arc<Exemptions>) -> Self {
        let turns = turns::Turns::new(std::thread::available_parallelism().map_or(1, usize::from));
        let chain = PolicyChain::new(exemptions.clone());
        let (traffic, chain) = (chain.traffic.clone(), ArcSwap::from_pointee(chain));
        Self { chain, changes: Mutex::default(), listener: Arc::default(), turns, traffic, exemptions }
    }

    pub fn exemptions(&self) -> &Arc<Exemptions> {
        &self.exemptions
    }

    pub(crate) fn shadow(&self, plugin: &str, decider: Arc<Decider>) -> std::io::Result<Arc<Shadow>> {
        Shadow::start(plugin, decider, self.listener.clone()).map(Arc::new)
    }

    /// The first listener gets each decision on which a version in shadow differs, with that opinion
    /// last, and how long its call took.
    pub fn listen_to_shadows(&self, listener: impl Fn(&MirroredRequest, &Decision, Duration) + Send + Sync + 'static) {
        drop(self.listener.set(Box::new(listener)));
    }

    /// See [`PolicyChain::mirror`].
    pub fn mirror(&self, review: &Review, resource: &Resource) -> bool {
        self.chain.load().mirror(review, resource)
    }

    pub(crate) fn set_entry(&self, name: &str, entry: Option<ChainEntry>) {
        self.change(|chain| chain.set_entry(name, entry));
    }

    pub(crate) fn mask(&self, fields: &SecretFields) {
        self.change(|chain| _ = Arc::make_mut(&mut chain.secret_fields).merge(fields));
    }

    fn change(&self, change: impl FnOnce(&mut PolicyChain)) {
        let changes = self.changes.lock();
        let mut chain = PolicyChain::clone(&self.chain.load());
        change(&mut chain);
        self.chain.store(chain.into());
        changes.send_replace(());
    }

    /// Changes whenever a plugin comes, goes or is swapped.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.lock().subscribe()
    }

    /// For a worker to say that its plugin's rules have followed its policies.
    pub(crate) fn notifier(&self) -> watch::Sender<()> {
        self.changes.lock().clone()
    }

    pub fn chain(&self) -> Arc<PolicyChain> {
        self.chain.load_full()
    }

    /// Runs `work`, which asks the plugins about a request of this many bytes, once it is the tenant's turn.
    /// It must be awaited on a runtime with several threads.
    pub async fn in_turn<T>(
        &self,
        tenant: Tenant,
        bytes: usize,
        deadline: Instant,
        work: impl FnOnce() -> T,
    ) -> Result<T, Overloaded> {
        let _request = self.traffic.begin();
        self.turns.run(tenant, bytes, deadline, work).await
    }

    /// Whether some enforcing plugin fails every call because its index has fallen behind.
    pub(crate) fn is_stale(&self) -> bool {
        self.chain.load().deciders().any(|(decider, _)| decider.mode == Mode::Enforce && decider.is_stale())
    }

    /// See [`PolicyChain::authorize`].
    pub fn authorize(&self, question: &Question) -> Result<Decision, NotReady> {
        self.chain.load().authorize(question)
    }

    pub fn interest(&self, domain: &str, phase: Phase) -> Result<WebhookRules, NotReady> {
        self.chain.load().interest(domain, phase)
    }

    /// The users and groups that the authorizers of a domain know of, as `user:NAME` and `group:NAME`.
    pub fn subjects(&self, domain: &str) -> BTreeSet<String> {
        let chain = self.chain.load();
        let authorizers = chain.deciders().filter(|(decider, _)| decider.rights.decisions().authorizes(domain));
        authorizers.flat_map(|(decider, _)| decider.subjects()).collect()
    }
}
