//! Judges a request by the ValidatingAdmissionPolicies that match it.

use std::collections::BTreeMap;

use reeve_cel::{Outcome, Violation};
use reeve_sdk::{PolicyResult, isolate, prelude::*};

use crate::{
    catalog::{Bound, Catalog},
    policy::Expressions,
    request::{Failure, Request},
};

pub(crate) fn validate(request: &Request, catalog: &Catalog) -> Ruling {
    for bound in request.candidates(catalog, false) {
        // The host has reported a policy that failed within `isolate`.
        match isolate(bound.policy(), || evaluate(request, bound)) {
            Ok(Ok(outcomes)) => report(request, bound, outcomes),
            Ok(Err(failure)) => request.report_failure(bound, failure),
            Err(_) => {}
        }
    }
    Ruling::allow()
}

fn evaluate(request: &Request, bound: &Bound) -> Result<Vec<Outcome>, Failure> {
    let Some((Expressions::Validating(validator), inputs)) = request.inputs(bound)? else { return Ok(Vec::new()) };
    Ok(inputs.iter().map(|input| validator.validate(input)).filter(|outcome| outcome.matched).collect())
}

fn report(request: &Request, bound: &Bound, outcomes: Vec<Outcome>) {
    let policy = bound.policy();
    let mut audit_annotations = annotations(bound, &outcomes);
    let has_passed = |it: &Outcome| it.violations.is_empty() && it.errors.is_empty() && it.annotation_errors.is_empty();
    if !outcomes.is_empty() && outcomes.iter().all(has_passed) {
        return request.report(bound, PolicyResult { audit_annotations, ..policy.pass() });
    }
    for outcome in outcomes {
        let violations = outcome.violations.into_iter().map(|Violation { message, reason, .. }| PolicyResult {
            reason: reason.unwrap_or_default(),
            ..policy.fail(bound.binding.action(), message)
        });
        for result in violations.chain(outcome.errors.into_iter().map(|error| policy.error(error))) {
            request.report(bound, PolicyResult { audit_annotations: std::mem::take(&mut audit_annotations), ..result });
        }
        for error in outcome.annotation_errors {
            request.report_failure(bound, Failure::Configuration(error));
        }
    }
}

/// The values that different parameters give to one key are joined.
fn annotations(bound: &Bound, outcomes: &[Outcome]) -> BTreeMap<String, String> {
    let mut values = BTreeMap::<_, Vec<&str>>::new();
    for (key, value) in outcomes.iter().flat_map(|outcome| &outcome.audit_annotations) {
        let values = values.entry(key.clone()).or_default();
        if !values.contains(&value.as_str()) {
            values.push(value);
        }
    }
    let mut annotations: BTreeMap<_, _> = values.into_iter().map(|(key, values)| (key, values.join(", "))).collect();
    let violation = outcomes.iter().flat_map(|outcome| &outcome.violations).next();
    if let Some(Violation { index, message, .. }) = violation.filter(|_| bound.binding.has_action("Audit")) {
        let failures = json!([{
            "message": message,
            "policy": bound.definition.reference.name,
            "binding": bound.binding.reference.name,
            "expressionIndex": index,
            "validationActions": bound.binding.validation_actions,
        }]);
        annotations.insert("validation_failure".into(), failures.to_string());
    }
    annotations
}
