//! Gives the host each result, in Kyverno's words.

use std::{cell::Cell, collections::BTreeMap};

use reeve_sdk::{PolicyAction, PolicyOutcome, PolicyResult};

use crate::{
    catalog::Entry,
    cel::CelPolicy,
    error::Result,
    matching::Subject,
    outcome::Outcome,
    policy::{Actions, Policy, Rule, RuleType},
};

pub(super) struct Reporter<'a> {
    subject: &'a Subject<'a>,
    has_refused: Cell<bool>,
}

impl<'a> Reporter<'a> {
    pub(super) fn new(subject: &'a Subject<'a>) -> Self {
        Self { subject, has_refused: Cell::new(false) }
    }

    pub(super) fn rule(&self, entry: &Entry, policy: &Policy, rule: &Rule, actions: Actions, outcome: Result<Outcome>) {
        let Some(mut result) = result(entry, policy.running(rule, actions), actions.on_violation, outcome) else {
            return;
        };
        if result.outcome != PolicyOutcome::Pass {
            let (policy, name) = (&policy.origin.name, &rule.name);
            result.self_contained = rule.needs().is_empty();
            result.prefix = match result.action {
                PolicyAction::Deny if rule.of_type == RuleType::Mutate => {
                    format!("mutation policy {policy} error: {name}: ")
                }
                PolicyAction::Deny => format!("{}{policy}: {name}: ", self.heading()),
                _ => format!("policy {policy}.{name}: "),
            };
        }
        self.subject.cx.report(result);
    }

    pub(super) fn cel(
        &self,
        entry: &Entry,
        policy: &CelPolicy,
        running: reeve_sdk::Policy,
        outcome: Result<Outcome>,
        audit_annotations: BTreeMap<String, String>,
    ) {
        let Some(mut result) = result(entry, running, policy.action(), outcome) else { return };
        if result.outcome != PolicyOutcome::Pass {
            result.self_contained = policy.is_self_contained();
            result.prefix = policy.prefix(result.outcome == PolicyOutcome::Error);
        }
        self.subject.cx.report(PolicyResult { audit_annotations, ..result });
    }

    /// It goes before the first refusal only. The host joins them into one message.
    fn heading(&self) -> String {
        if self.has_refused.replace(true) {
            return String::new();
        }
        let target = &self.subject.request.review.target;
        let (kind, namespace) = (&target.kind.name, self.subject.request.namespace());
        format!("resource {kind}/{namespace}/{} was blocked due to the following policies: ", target.name)
    }
}

/// None for a skip, which is neither a pass nor a violation.
fn result(
    entry: &Entry,
    running: reeve_sdk::Policy,
    on_violation: PolicyAction,
    outcome: Result<Outcome>,
) -> Option<PolicyResult> {
    let result = match outcome {
        Ok(Outcome::Pass) => running.pass(),
        Ok(Outcome::Fail(message)) => running.fail(on_violation, message),
        Ok(Outcome::Skip(_)) => return None,
        Err(error) => running.error(error.to_string()),
    };
    let loaded = entry.loaded();
    Some(PolicyResult { severity: loaded.severity.clone(), category: loaded.category.clone(), ..result })
}
