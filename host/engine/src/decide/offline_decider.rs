//! One version of a plugin, asked by itself about past requests. Nothing is recorded, created or backed off, so an
//! answer does not depend on the requests before it.

use std::{borrow::Cow, cell::Cell, sync::Arc};

use reeve_contract::{KUBERNETES, Question, Review};
use reeve_core::{HookError, Input, Name, Occasion, Resource, Rights, SecretFields};
use reeve_sources::own_kinds::{skips_admission, skips_authorization};

use super::{
    Decider, Decision, MirroredRequest, Mutations, Phase, PolicyChain,
    chain::is_put_to,
    decision::Outcome,
    round::{Round, has_rule, with_extra},
};
use crate::{CapturedCall, Mode, RecordedVersion, clock::unix_ms};

/// Its calls block, and need the stack of a [`plugin_thread`](crate::plugin_thread).
pub struct OfflineDecider {
    chain: Arc<PolicyChain>,
    decider: Arc<Decider>,
    version: Arc<RecordedVersion>,
}

/// The version has no answer of its own, since it lacks something that it reads.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unanswered(String);

impl OfflineDecider {
    pub(crate) fn new(chain: Arc<PolicyChain>, decider: Arc<Decider>, version: RecordedVersion) -> Self {
        Self { chain, decider, version: version.into() }
    }

    /// With what its policies have added.
    pub fn rights(&self) -> Arc<Rights> {
        self.decider.live_rights()
    }

    /// Those that are masked for it.
    pub fn secret_fields(&self) -> &SecretFields {
        &self.chain.secret_fields
    }

    pub fn is_asked(&self, question: &Question) -> bool {
        !skips_authorization(question) && is_put_to(&self.decider, question)
    }

    /// Whether its `match` includes a review. None if that turns on the labels of a namespace that it can't find.
    pub fn includes(&self, review: &Review) -> Option<bool> {
        let (scope, is_missing) = (&self.decider.scope, Cell::new(false));
        let is_included = scope.rules.includes_review(review, |name| {
            let labels = scope.namespaces().and_then(|all| Some(all.get(&Name::new("", name))?.meta().labels));
            is_missing.set(labels.is_none() && review.domain == KUBERNETES);
            labels.filter(|_| review.domain == KUBERNETES)
        });
        (!is_included || !is_missing.get()).then_some(is_included)
    }

    /// Whether its rules and its mode have it take part in this phase. Its `match` plays no part.
    pub fn takes_part(&self, phase: Phase, review: &Review, resource: &Resource) -> bool {
        (phase == Phase::Validate || self.decider.mode == Mode::Enforce)
            && !skips_admission(review, resource)
            && has_rule(&self.decider, phase, (review, resource), |rule| phase.is_sent(rule))
    }

    /// The plugin is told that the time is `at_ms`.
    pub fn authorize(&self, at_ms: u64, question: &Question) -> Result<Decision, Unanswered> {
        let mut decision = Decision::default();
        if self.is_asked(question) {
            let hook = |host| self.version.plugin.authorize(host, question).result;
            let verdict = answered(self.decider.snapshot().authorize(at_ms, question, hook))?;
            decision.add(&self.decider, self.version.config.on_error, Outcome::of(verdict));
        }
        Ok(decision)
    }

    /// The plugin is told that the time is `at_ms`. The exemptions are those in force now.
    pub fn admit(
        &self,
        at_ms: u64,
        (phase, mutations): (Phase, Mutations),
        review: &Review,
        resource: &Resource,
    ) -> Result<Decision, Unanswered> {
        if !self.takes_part(phase, review, resource) || self.includes(review) == Some(false) {
            return Ok(Decision::default());
        }
        let (decider, coverage) =
            (&*self.decider, self.chain.exemptions.covering(review, resource, Occasion::Request, unix_ms()));
        let mut round = Round::new(phase, review, &coverage);
        let calls: &[bool] = match (phase, mutations) {
            (Phase::Validate, _) | (_, Mutations::Repeatable) => &[false],
            (_, Mutations::Once) => &[true],
            (_, Mutations::All) => &[true, false],
        };
        for &once in calls {
            let is_called =
                has_rule(decider, phase, (review, resource), |rule| phase.is_sent(rule) && phase.calls(rule, once));
            let Some(shown) = is_called.then(|| round.review_for(decider)).flatten() else { continue };
            let shown = if once { Cow::Owned(with_extra(shown.into_owned(), "once", true)) } else { shown };
            let (ruled, _) = decider.admit_reading(at_ms, phase, &shown, self.secret_fields());
            round.add(decider, self.version.config.on_error, answered(ruled)?);
        }
        Ok(round.finish())
    }

    /// What it takes to make a recording of its call about this request.
    pub fn capture(&self, at_ms: u64, request: MirroredRequest) -> CapturedCall {
        let snapshot = self.decider.snapshot();
        let input = match request {
            MirroredRequest::Question(question) => Input::Authorize(question),
            MirroredRequest::Review(_, mut review, _) => {
                let bodies = [&mut review.object, &mut review.old_object].into_iter().flatten();
                bodies.for_each(|body| snapshot.mask(body, &review.target, self.secret_fields()));
                Input::Admit(review)
            }
        };
        let (version, secret_fields) = (self.version.clone(), self.secret_fields().clone());
        CapturedCall { version, secret_fields, replay: snapshot.replay(input, at_ms), failure: None }
    }
}

/// Sets apart the failures that are not the plugin's own.
fn answered<T>(result: Result<T, HookError>) -> Result<Result<T, HookError>, Unanswered> {
    match result {
        Err(HookError::NotCalled(why) | HookError::UnreliableView(why)) => Err(Unanswered(why)),
        result => Ok(result),
    }
}
