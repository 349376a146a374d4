//! The calls that a serving version fails, and whether they are evidence against it.
//!
//! A tenant who could have a version taken out of service would get an older policy back. So only two things count,
//! neither of which a tenant can bring about: failures of several [`Tenants`], and a failure on Reeve's own samples.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use reeve_contract::{PolicyOutcome, PolicyResult, Question, Review, Verdict};
use reeve_core::{CallError, HookError, Resource};
use serde_json::Value;
use tokio::{sync::Notify, time::timeout};
use tracing::warn;

use super::{
    Decider, MirroredRequest, Phase, PolicyChain,
    backoff::Caller,
    decider::Ruled,
    decision::SEE_THE_LOG,
    trial::{ask, samples},
    witness::{Tenants, Witness},
};

const TENANTS_NEEDED: usize = 3;
const TENANTS_KEPT: usize = 16;
const KEPT_FOR: Duration = Duration::from_secs(600);
const MAX_REVIEW_BYTES: usize = 1 << 20;
/// A sample must fail in both, so that what one namespace stores can't make it fail.
const SAMPLE_NAMESPACES: [&str; 2] = ["default", "kube-public"];
/// A client chooses the words of its question.
const MAX_WORDS_BYTES: usize = 100;

#[derive(Default)]
pub(super) struct Failures {
    /// None while nobody watches.
    watched: Mutex<Option<Watched>>,
    news: Notify,
}

struct Watched {
    /// Tells the watches of one version apart.
    id: u64,
    tenants: Tenants,
    /// The latest of each tenant, oldest first.
    calls: Vec<FailedCall>,
}

#[derive(Clone)]
pub(crate) struct FailedCall {
    witness: Witness,
    request: MirroredRequest,
    time: Instant,
}

/// Worth asking an earlier version about.
pub(crate) enum Suspicion {
    Tenants(Vec<FailedCall>),
    /// One sample, in each of [`SAMPLE_NAMESPACES`].
    Sample(Vec<MirroredRequest>),
}

impl Failures {
    pub(super) fn note_question(&self, question: &Question, verdict: &Result<Verdict, HookError>) {
        if verdict.as_ref().is_err_and(is_own_fault) {
            self.note(|tenants| Some((tenants.of_question(question)?, MirroredRequest::Question(question.clone()))));
        }
    }

    pub(super) fn note_review(&self, phase: Phase, review: &Review, resource: &Resource, ruled: &Ruled) {
        let has_failed = match ruled {
            Ok((ruling, _)) => ruling.results.iter().any(|it| it.outcome == PolicyOutcome::Error && it.refuses()),
            Err(error) => is_own_fault(error),
        };
        if has_failed {
            self.note(|tenants| {
                let bytes: usize = review.object.iter().chain(&review.old_object).map(String::len).sum();
                let witness = tenants.of_review(review).filter(|_| bytes <= MAX_REVIEW_BYTES)?;
                Some((witness, MirroredRequest::Review(phase, review.clone(), resource.clone())))
            });
        }
    }

    fn note(&self, call: impl FnOnce(&Tenants) -> Option<(Witness, MirroredRequest)>) {
        let mut watched = self.watched.lock();
        let Some(Watched { tenants, calls, .. }) = watched.as_mut() else { return };
        if let Some((witness, request)) = call(tenants) {
            calls.retain(|known| known.witness.tenant != witness.tenant);
            calls.push(FailedCall { witness, request, time: Instant::now() });
            calls.drain(..calls.len().saturating_sub(TENANTS_KEPT));
        }
        self.news.notify_one();
    }

    fn retain(&self, keep: impl Fn(&FailedCall) -> bool) {
        self.watched.lock().iter_mut().for_each(|watched| watched.calls.retain(&keep));
    }

    /// The recent calls, if they are of enough tenants.
    fn of_several_tenants(&self) -> Option<Vec<FailedCall>> {
        self.retain(|call| call.time.elapsed() < KEPT_FOR);
        let watched = self.watched.lock();
        let calls = &watched.as_ref()?.calls;
        (count_tenants(calls.iter()) >= TENANTS_NEEDED).then(|| calls.clone())
    }
}

/// A version's failures are kept for as long as this is.
pub(crate) struct FailureWatch {
    serving: Arc<Decider>,
    id: u64,
}

impl FailureWatch {
    /// It takes the place of any earlier watch of this version.
    pub(crate) fn start(serving: Arc<Decider>, tenants: Tenants) -> Self {
        static WATCHES: AtomicU64 = AtomicU64::new(0);
        let id = WATCHES.fetch_add(1, Relaxed);
        *serving.failures.watched.lock() = Some(Watched { id, tenants, calls: Vec::new() });
        Self { serving, id }
    }

    /// Resolves once a call has failed since the last time.
    pub(crate) async fn next(&self) {
        let failures = &self.serving.failures;
        while timeout(KEPT_FOR, failures.news.notified()).await.is_err() {
            // A request may hold a secret value.
            failures.retain(|_| false);
        }
    }

    /// Blocks while the plugin runs.
    pub(crate) fn suspicion(&self, chain: &PolicyChain) -> Option<Suspicion> {
        let fields = chain.secret_fields_for(&self.serving);
        let fails = |request: &MirroredRequest| match ask(&self.serving, request, &fields) {
            Some(Ok(failed)) => failed.iter().any(PolicyResult::refuses),
            Some(Err(error)) => is_own_fault(&error),
            None => false,
        };
        self.serving.failures.of_several_tenants().map(Suspicion::Tenants).or_else(|| {
            let in_each = |sample| Vec::from_iter(SAMPLE_NAMESPACES.map(|namespace| moved_to(&sample, namespace)));
            samples().into_iter().map(in_each).find(|each| each.iter().all(fails)).map(Suspicion::Sample)
        })
    }

    /// Asks both versions, and returns the evidence in words if there is enough. Blocks while they run.
    pub(crate) fn confirm(&self, suspicion: Suspicion, previous: &Decider, chain: &PolicyChain) -> Option<String> {
        let regression = |request: &MirroredRequest| self.regression(request, previous, chain);
        match suspicion {
            Suspicion::Sample(each) => {
                let failure = each.iter().map(regression).collect::<Option<Vec<_>>>()?.pop()?;
                Some(format!("even on Reeve's own sample, {failure}"))
            }
            Suspicion::Tenants(calls) => {
                let mut confirmed = Vec::new();
                for call in &calls {
                    match regression(&call.request) {
                        Some(failure) => confirmed.push((call, failure)),
                        None => self.serving.failures.retain(|it| it.witness != call.witness || it.time != call.time),
                    }
                }
                let tenants = count_tenants(confirmed.iter().map(|(call, _)| *call));
                let (_, failure) = confirmed.pop().filter(|_| tenants >= TENANTS_NEEDED)?;
                Some(format!("for {tenants} tenants, such as on {failure}"))
            }
        }
    }

    /// How the serving version fails a request that the previous one answers, or would not be asked about.
    fn regression(&self, request: &MirroredRequest, previous: &Decider, chain: &PolicyChain) -> Option<String> {
        let serving = &*self.serving;
        let failed_before = ask(previous, request, &chain.secret_fields_for(previous)).transpose().ok()?;
        let is_new = |result: &&PolicyResult| failed_before.iter().flatten().all(|known| known.policy != result.policy);
        // What the plugins read may have changed since the call, so this one is asked again too.
        serving.end_backoff(match request {
            MirroredRequest::Question(question) => {
                Caller { user: &question.subject.user, namespace: &question.namespace }
            }
            MirroredRequest::Review(_, review, _) => Caller::of(review),
        });
        let error: HookError = match ask(serving, request, &chain.secret_fields_for(serving))? {
            Ok(failed) => CallError::Returned(failed.iter().filter(|it| it.refuses()).find(is_new)?.worded()).into(),
            Err(error) if is_own_fault(&error) => error,
            Err(_) => return None,
        };
        let is_in_its_code = error.is_private() || matches!(error, HookError::Answer(_));
        // Any version can be driven past a limit, and one that has no rule for the request shows nothing about that.
        if failed_before.is_none() && !is_in_its_code {
            return None;
        }
        let request = in_words(request);
        warn!(plugin = %serving.name, "it fails on {request}, which an earlier version answers: {error}");
        // Status needs no login, so it gets neither the user's name nor the plugin's own error.
        Some(format!("{request}: {}", if is_in_its_code { SEE_THE_LOG.to_owned() } else { error.to_string() }))
    }
}

impl Drop for FailureWatch {
    fn drop(&mut self) {
        self.serving.failures.watched.lock().take_if(|watched| watched.id == self.id);
    }
}

/// A source that is out of reach, or a machine that is busy, would fail any version.
fn is_own_fault(error: &HookError) -> bool {
    match error {
        HookError::NotCalled(_) | HookError::UnreliableView(_) => false,
        HookError::Call(error) | HookError::Unobservable(error) => {
            !matches!(error, CallError::Busy | CallError::Interrupted)
        }
        HookError::Answer(_) => true,
    }
}

/// Each call is of another tenant, and those in one place count as one.
fn count_tenants<'a>(calls: impl Iterator<Item = &'a FailedCall>) -> usize {
    calls.map(|call| &call.witness.place).collect::<BTreeSet<_>>().len()
}

fn moved_to(sample: &MirroredRequest, namespace: &str) -> MirroredRequest {
    match sample {
        MirroredRequest::Question(question) => {
            MirroredRequest::Question(Question { namespace: namespace.into(), ..question.clone() })
        }
        MirroredRequest::Review(phase, review, resource) => {
            let mut review = review.clone();
            let mut object: Value = review.object.as_deref().and_then(|it| it.parse().ok()).unwrap_or_default();
            object["metadata"]["namespace"] = namespace.into();
            (review.target.namespace, review.object) = (namespace.into(), Some(object.to_string()));
            MirroredRequest::Review(*phase, review, resource.clone())
        }
    }
}

fn in_words(request: &MirroredRequest) -> String {
    let words = match request {
        MirroredRequest::Question(question) => format!("a request to {} {}", question.verb, question.resource),
        MirroredRequest::Review(_, review, _) => format!("the {} of a {}", review.operation, review.target.kind.name),
    };
    reeve_formats::Escaped(&words[..words.floor_char_boundary(MAX_WORDS_BYTES)]).to_string()
}

#[cfg(test)]
mod tests;
