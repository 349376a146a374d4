//! Judges a request by the constraints that match it.

use reeve_rego::Json;
use reeve_sdk::{Policy, PolicyAction, PolicyResult, isolate, prelude::*};

use crate::{
    config,
    constraint::{AUDIT_POINT, Constraint, VALIDATION_POINT, action_named},
    expansion::{Expanded, ExpansionTemplate},
    matching::Target,
    policies::{Bound, Check, Policies},
    program::{self, Findings, Program},
    request::{Judged, Request},
    settings::Settings,
};

struct Validation<'a> {
    request: &'a Request<'a>,
    policies: &'a Policies,
    settings: &'a Settings,
    point: &'a str,
}

pub(crate) fn run(request: &Request, policies: &Policies, settings: &Settings) -> Result<()> {
    let (process, point) =
        if request.extra.audit { (config::AUDIT, AUDIT_POINT) } else { (config::WEBHOOK, VALIDATION_POINT) };
    if policies.config.excludes(process, request.namespace_name()) {
        return Ok(());
    }
    let validation =
        Validation { request, policies, settings, point: settings.enforcement_point.as_deref().unwrap_or(point) };
    let original = Judged::original(request);
    validation.judge(&original, None)?;

    let is_expanded = policies.expansions.needs_expanding(&original.api_version(), &request.review.target.kind.name);
    let Some(object) = request.review.object.as_ref().filter(|_| is_expanded) else { return Ok(()) };
    let for_mutators = request.for_mutators(&policies.mutators)?;
    for Expanded { template, object } in
        policies.expansions.expand(&serde_json::from_str(object)?, &policies.mutators, &for_mutators)
    {
        match object {
            Ok(object) => validation.judge(&Judged::generated(&object), Some(template))?,
            Err(fault) => {
                let action = template.enforcement_action().and_then(action_named).unwrap_or_default();
                request.cx.report(
                    Policy::new(template.name()).rule("ExpansionTemplate").on_failure(action).error(fault.to_string()),
                );
            }
        }
    }
    Ok(())
}

impl Validation<'_> {
    fn judge(&self, judged: &Judged, expansion: Option<&ExpansionTemplate>) -> Result<()> {
        for bound in self.policies.for_kind(&judged.review.target.kind.name) {
            let Some(action) = bound.constraint.action(self.point) else { continue };
            let action = expansion.and_then(|it| action_named(it.enforcement_action()?)).unwrap_or(action);
            let on_failure = if bound.ignores_failure { PolicyAction::Audit } else { action };
            let policy = Policy::new(&bound.constraint.name).rule(&bound.constraint.kind).on_failure(on_failure);
            if self.is_asked(bound) && self.matches(&bound.constraint, policy, judged)? {
                self.evaluate(bound, policy, action, judged, expansion);
            }
        }
        Ok(())
    }

    /// Whether the operation is one of the constraint's. Another constraint may be why the webhook was called.
    fn is_asked(&self, bound: &Bound) -> bool {
        let operation = &self.request.review.operation;
        match bound.operations.is_empty() {
            _ if self.request.extra.audit => true,
            true => self.settings.is_gator() || self.settings.operations.contains(operation),
            false => bound.operations.contains(operation),
        }
    }

    /// A namespace whose labels are not known counts as matched.
    fn matches(&self, constraint: &Constraint, policy: Policy, judged: &Judged) -> Result<bool> {
        for object in judged.heads(&constraint.matcher)? {
            let target = Target {
                object,
                namespace: &judged.review.target.namespace,
                namespace_object: None,
                source: judged.source,
            };
            let with = |namespace| constraint.matcher.matches(&Target { namespace_object: Some(namespace), ..target });
            // The Namespace is read only if all else matches, so that few verdicts depend on it.
            let is_match = match constraint.matcher.matches(&target) {
                Ok(is_match) => is_match,
                Err(_) => match isolate(policy, || self.request.namespace()) {
                    // The host has reported the failed read for this constraint alone.
                    Err(_) => return Ok(false),
                    Ok(Err(error)) => return Err(error),
                    Ok(Ok(Some(namespace))) => with(namespace)?,
                    Ok(Ok(None)) => constraint.matcher.may_select(self.request.namespace_name()),
                },
            };
            if is_match {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn evaluate(
        &self,
        bound: &Bound,
        policy: Policy,
        action: PolicyAction,
        judged: &Judged,
        expansion: Option<&ExpansionTemplate>,
    ) {
        let name = policy.name;
        let self_contained = bound.check.as_ref().map_or(true, |check| check.template.program.references().is_empty());
        let report = |result: PolicyResult| {
            let message = expansion.map_or(result.message.clone(), |expansion| expansion.message(&result.message));
            self.request.cx.report(PolicyResult { prefix: format!("[{name}] "), message, self_contained, ..result });
        };
        let check = match &bound.check {
            Ok(check) => check,
            Err(fault) => return report(policy.error(fault.to_string())),
        };
        // If it fails as a whole, the host reports that.
        _ = isolate(policy, || match self.findings(check, judged) {
            Ok(findings) if findings.violations.is_empty() && findings.errors.is_empty() => {
                self.request.cx.report(policy.pass())
            }
            Ok(Findings { violations, errors }) => {
                violations.into_iter().for_each(|message| report(policy.fail(action, message)));
                errors.into_iter().for_each(|message| report(policy.error(message)));
            }
            Err(error) => report(policy.error(error.to_string())),
        });
    }

    fn findings(&self, check: &Check, judged: &Judged) -> Result<Findings> {
        let namespace = if check.template.reads_namespace { self.request.namespace()? } else { None };
        match &check.template.program {
            Program::Rego(policy) => {
                let mut review = judged.for_rego()?.clone();
                if check.template.reads_data && judged.review.target.kind.is(&Kind::SECRET) && is_masked(&review) {
                    return Err("the Secret's values are masked, since the plugin may not `reveal` them".into());
                }
                if let Some(namespace) = namespace {
                    review.as_object_mut()?.insert("namespaceObject".into(), Json::deserialize(namespace)?.0);
                }
                let input = reeve_rego::object([("parameters", check.rego_parameters.clone()), ("review", review)]);
                let reader = self.policies.inventory.reader(
                    self.request.cx,
                    &self.policies.config,
                    &judged.review.target.namespace,
                );
                program::run_rego(policy, input, &reader)
            }
            Program::Cel { validator, ignores_failure } => {
                let namespace_object = namespace.map(reeve_cel::Input::namespace).unwrap_or_default();
                let params = check.cel_parameters.clone();
                let input = reeve_cel::Input { params, namespace_object, ..judged.for_cel()?.clone() };
                Ok(program::run_cel(validator, *ignores_failure, &input))
            }
        }
    }
}

/// Rego would take the host's mask for a value. It is not base64, so no Secret holds it.
fn is_masked(review: &reeve_rego::Value) -> bool {
    let mut maps = ["object", "oldObject"].into_iter().filter_map(|object| review[object]["data"].as_object().ok());
    maps.any(|data| data.values().any(|value| *value == reeve_sdk::MASK.into()))
}
