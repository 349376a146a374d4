//! One phase of one review: which plugins are asked, what each is shown, and what their rulings add up to.

use std::borrow::Cow;

use reeve_contract::{Admits, Review};
use reeve_core::{Coverage, Resource};

use super::{Decider, Decision, Phase, decider::Ruled, decision::Outcome, finding::Terms};
use crate::{Mode, OnError};

pub(super) struct Round<'a> {
    phase: Phase,
    /// Its object is as the patches so far have left it.
    review: Cow<'a, Review>,
    coverage: &'a Coverage,
    decision: Decision,
}

impl<'a> Round<'a> {
    pub(super) fn new(phase: Phase, review: &'a Review, coverage: &'a Coverage) -> Self {
        Self { phase, review: Cow::Borrowed(review), coverage, decision: Decision::default() }
    }

    pub(super) fn review(&self) -> &Review {
        &self.review
    }

    /// None if the plugin has no part in this phase. One that may not mutate is asked in the next phase all the same.
    pub(super) fn review_for(&self, decider: &Decider) -> Option<Cow<'_, Review>> {
        if self.phase == Phase::Mutate && decider.mode != Mode::Enforce {
            return None;
        }
        shown_to(&decider.name, self.phase, &self.review, self.coverage)
    }

    /// Returns whether the ruling has changed the object.
    pub(super) fn add(&mut self, decider: &Decider, on_error: OnError, ruled: Ruled) -> bool {
        let (plugin, mode, holds_policies) = (&decider.name, decider.mode, decider.holds_policies());
        let terms = Terms { plugin, mode, on_error, holds_policies, coverage: self.coverage };
        let findings = terms.findings(ruled.as_ref().map(|(ruling, _)| ruling));
        if let Some((ruling, _)) = ruled.as_ref().ok().filter(|_| self.phase == Phase::Validate) {
            self.decision.creations.add(decider, terms, &self.review, &ruling.results);
        }
        let enforced = Outcome::of_enforced(&findings);
        let is_refused = enforced.is_some();
        let outcome = enforced.unwrap_or_else(|| Outcome::of_ruling(&ruled));
        let counts = is_refused || (mode == Mode::Enforce && !outcome.verdict.refuses());
        self.decision.push(decider, outcome, counts);
        self.decision.warnings.extend(findings.iter().filter(|finding| finding.warns).map(|finding| finding.warning()));
        self.decision.findings.extend(findings);
        let Some((ruling, Some(patched))) = ruled.ok().filter(|_| !is_refused) else { return false };
        self.review.to_mut().object = Some(patched);
        self.decision.patch.extend(ruling.patch);
        true
    }

    pub(super) fn finish(mut self) -> Decision {
        if let Cow::Owned(review) = self.review {
            self.decision.patched = review.object;
        }
        self.decision
    }
}

/// The review with the plugin's exempted policies named in it. None if none of them may mutate the object.
pub(super) fn shown_to<'a>(
    plugin: &str,
    phase: Phase,
    review: &'a Review,
    coverage: &Coverage,
) -> Option<Cow<'a, Review>> {
    if phase == Phase::Mutate && coverage.exemption(plugin, "").is_some() {
        return None;
    }
    let exempt = Vec::from_iter(coverage.policies_of(plugin));
    Some(if exempt.is_empty() {
        Cow::Borrowed(review)
    } else {
        Cow::Owned(with_extra(review.clone(), "exempt", exempt))
    })
}

/// Sets one field of the review's `extra`.
pub(super) fn with_extra(review: Review, field: &str, value: impl serde::Serialize) -> Review {
    let extra = review.extra.as_deref().and_then(|extra| serde_json::from_str(extra).ok());
    let mut extra: serde_json::Map<_, _> = extra.unwrap_or_default();
    extra.insert(field.into(), serde_json::json!(value));
    Review { extra: Some(serde_json::Value::Object(extra).to_string()), ..review }
}

/// Whether one of the plugin's rules, among those that `counts`, names the review. Its `match` plays no part.
pub(super) fn has_rule(
    decider: &Decider,
    phase: Phase,
    (review, resource): (&Review, &Resource),
    counts: impl Fn(&Admits) -> bool,
) -> bool {
    let rights = decider.live_rights();
    let is_named = |rule: &Admits| counts(rule) && resource.is_reviewed_by(rule, review);
    (phase == Phase::Validate || rights.may_mutate(&review.target))
        && rights.decisions().admission_rules(&review.domain).any(is_named)
}
