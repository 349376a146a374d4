//! Tries a new version on sample and recent requests, before it may replace one that answers them.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use reeve_contract::{API, KUBERNETES, Kind, PolicyOutcome, PolicyResult, Question, Review, Subject};
use reeve_core::{CallError, HookError, Resource, SecretFields};
use serde_json::{Value, json};
use tracing::warn;

use super::{
    Decider, Decision, MirroredRequest, Phase, VerdictKind, chain::is_put_to, decision::SEE_THE_LOG, round::has_rule,
    scope::NamespaceLabels,
};
use crate::clock::unix_ms;

const KEPT: usize = 32;
/// Requests are sampled, so that keeping them costs a busy engine nothing.
const KEEP_EVERY_MS: u64 = 100;
const MAX_REVIEW_BYTES: usize = 64 << 10;
const SAMPLE_NAME: &str = "reeve-trial";

#[derive(Debug, thiserror::Error)]
#[error("it fails on {request}, which the serving version answers: {why}")]
pub(crate) struct TrialFailure {
    request: String,
    why: String,
    /// The cause is not in the plugin's own code, or may not be: a timeout, or a source that is out of reach.
    pub may_pass: bool,
}

/// Some of the latest requests on which no plugin failed.
#[derive(Default)]
pub(super) struct RecentRequests {
    questions: Ring,
    reviews: Ring,
}

#[derive(Default)]
struct Ring {
    last_kept_ms: AtomicU64,
    requests: Mutex<VecDeque<MirroredRequest>>,
}

impl Ring {
    fn offer(&self, now_ms: u64, decision: &Decision, request: impl FnOnce() -> Option<MirroredRequest>) {
        let has_failed = || decision.opinions.iter().any(|opinion| opinion.verdict == VerdictKind::Failed);
        if now_ms.abs_diff(self.last_kept_ms.load(Relaxed)) < KEEP_EVERY_MS || has_failed() {
            return;
        }
        let Some(request) = request() else { return };
        self.last_kept_ms.store(now_ms, Relaxed);
        let mut requests = self.requests.lock();
        requests.truncate(KEPT - 1);
        requests.push_front(request);
    }
}

impl RecentRequests {
    pub(super) fn offer_question(&self, now_ms: u64, question: &Question, decision: &Decision) {
        self.questions.offer(now_ms, decision, || Some(MirroredRequest::Question(question.clone())));
    }

    /// A review of an object that has secret fields is not kept.
    pub(super) fn offer_review(
        &self,
        now_ms: u64,
        (phase, review, resource): (Phase, &Review, &Resource),
        decision: &Decision,
        secret_fields: &SecretFields,
    ) {
        self.reviews.offer(now_ms, decision, || {
            let bytes: usize = review.object.iter().chain(&review.old_object).map(String::len).sum();
            let is_kept = bytes <= MAX_REVIEW_BYTES && !secret_fields.has_any_in(&review.target.kind);
            is_kept.then(|| MirroredRequest::Review(phase, review.clone(), resource.clone()))
        });
    }

    /// Blocks while the plugins run.
    pub(super) fn run_trial(
        &self,
        new: &Decider,
        serving: &Decider,
        fields: &SecretFields,
    ) -> Result<(), TrialFailure> {
        let recent = [&self.questions, &self.reviews].map(|ring| ring.requests.lock().clone());
        for request in recent.into_iter().flatten().chain(samples()) {
            let outcome = ask(new, &request, fields).filter(|outcome| !outcome.as_ref().is_ok_and(Vec::is_empty));
            let Some(outcome) = outcome else { continue };
            let Some(Ok(known)) = ask(serving, &request, fields) else { continue };
            let (error, is_of_policy) = match outcome {
                Err(error) => (error, false),
                Ok(failed) => match failed.iter().find(|it| known.iter().all(|known| known.policy != it.policy)) {
                    Some(result) => (CallError::Returned(result.worded()).into(), true),
                    None => continue,
                },
            };
            // Status needs no login, so it gets neither the user's name nor the plugin's own error.
            let request = match &request {
                MirroredRequest::Question(question) => format!("a request to {} {}", question.verb, question.resource),
                MirroredRequest::Review(_, review, _) => {
                    format!("the {} of a {}", review.operation, review.target.kind.name)
                }
            };
            warn!(plugin = %new.name, "the new version fails on {request}: {error}");
            let why = if error.is_private() { SEE_THE_LOG.to_owned() } else { error.to_string() };
            // A policy's result doesn't say whether it ran out of time.
            return Err(TrialFailure { request, why, may_pass: is_of_policy || !error.is_private() });
        }
        Ok(())
    }
}

/// The results of the policies that failed. None if the version would not be asked.
pub(super) fn ask(
    decider: &Decider,
    request: &MirroredRequest,
    fields: &SecretFields,
) -> Option<Result<Vec<PolicyResult>, HookError>> {
    match request {
        MirroredRequest::Question(question) => {
            is_put_to(decider, question).then(|| decider.authorize(unix_ms(), question).map(|_| Vec::new()))
        }
        MirroredRequest::Review(phase, review, resource) => {
            let is_asked = has_rule(decider, *phase, (review, resource), |rule| phase.is_sent(rule))
                && decider.scope.includes(review, NamespaceLabels::Watched);
            is_asked.then(|| {
                let (ruling, _) = decider.admit(unix_ms(), *phase, review, fields)?;
                Ok(ruling.results.into_iter().filter(|result| result.outcome == PolicyOutcome::Error).collect())
            })
        }
    }
}

/// Plain, valid requests, for a replica that has had none. A policy may deny them, but must not fail on them.
pub(super) fn samples() -> Vec<MirroredRequest> {
    let subject = Subject { user: SAMPLE_NAME.into(), groups: vec!["system:authenticated".into()] };
    let question = |domain: &str| Question {
        domain: domain.into(),
        subject: subject.clone(),
        verb: "get".into(),
        resource: "pods".into(),
        namespace: "default".into(),
        ..Question::default()
    };
    let creation = |(kind, mut object): (Kind, Value)| {
        let labels = json!({"app": SAMPLE_NAME});
        object["apiVersion"] = format!("{}/v1", kind.group).trim_start_matches('/').into();
        object["kind"] = kind.name.to_string().into();
        object["metadata"] = json!({"name": SAMPLE_NAME, "namespace": "default", "labels": labels});
        let resource = Resource { group: kind.group.to_string(), version: "v1".into(), plural: kind.plural() };
        let review = Review { subject: subject.clone(), ..Review::create(kind.at("default", SAMPLE_NAME), &object) };
        MirroredRequest::Review(Phase::Validate, review, resource)
    };
    let pod = json!({"containers": [{"name": "app", "image": "registry.example/app:1", "resources": {}}]});
    let labels = json!({"app": SAMPLE_NAME});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let deployment = json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": template});
    let service = json!({"type": "ClusterIP", "selector": labels, "ports": [{"port": 80, "protocol": "TCP"}]});
    let objects = [
        (Kind::POD, json!({"spec": pod})),
        (Kind::kubernetes("apps", "Deployment"), json!({"spec": deployment})),
        (Kind::SERVICE, json!({"spec": service})),
        (Kind::CONFIG_MAP, json!({"data": {"key": "value"}})),
    ];
    [KUBERNETES, API]
        .map(|domain| MirroredRequest::Question(question(domain)))
        .into_iter()
        .chain(objects.map(creation))
        .collect()
}
