//! `validate` rules.

mod check;
mod exclusion;
mod message;
mod pod_security;
#[cfg(test)]
mod tests;

use reeve_sdk::{Fault, Field};
use serde_json::Value;

pub(crate) use self::exclusion::PodSecurityExclusion;
use self::{check::Check, message::Message, pod_security::PodSecurity};
use crate::{
    context::Need,
    error::{Result, unsupported},
    foreach::only_one,
    outcome::Outcome,
    variables::Scope,
};

const TYPES: [&str; 5] = ["pattern", "anyPattern", "deny", "foreach", "podSecurity"];
/// All but the first are read by the rule's policy.
const SETTINGS: [&str; 4] = ["message", "failureAction", "failureActionOverrides", "allowExistingViolations"];

pub(crate) struct Validation {
    message: Message,
    body: Body,
}

enum Body {
    Check(Check),
    PodSecurity(PodSecurity),
}

impl Validation {
    pub(crate) fn compile(rule_name: &str, validate: &Field) -> Result<Self, Fault> {
        for feature in ["manifests", "assert"] {
            // Kyverno's own clients write `assert: {}` where there is none.
            if validate.get(feature).value().as_object().is_some_and(|fields| !fields.is_empty()) {
                return Err(unsupported(validate, feature));
            }
        }
        validate.expect_only(&[&TYPES[..], &SETTINGS, &["cel", "manifests", "assert"]].concat())?;
        let body = match only_one(validate, &TYPES)? {
            ("podSecurity", field) => Body::PodSecurity(PodSecurity::compile(&field)?),
            (name, field) => Body::Check(Check::compile(name, &field, 0)?),
        };
        Ok(Self { message: Message::compile(rule_name, &validate.get("message"))?, body })
    }

    /// `object` is null in a deletion. `exempt` come from the exceptions that match. None if there was nothing to
    /// check, for which Kyverno gives no result at all.
    pub(crate) fn evaluate(
        &self,
        scope: &Scope,
        object: &Value,
        exempt: &[&PodSecurityExclusion],
    ) -> Result<Option<Outcome>> {
        match &self.body {
            Body::Check(check) => check.evaluate(scope, object, &self.message),
            Body::PodSecurity(_) if object.is_null() => Ok(None),
            Body::PodSecurity(standard) => standard.evaluate(self.message.rule(), object, exempt).map(Some),
        }
    }

    pub(crate) fn is_pod_security(&self) -> bool {
        matches!(self.body, Body::PodSecurity(_))
    }

    /// What the contexts of its loops may read.
    pub(crate) fn needs(&self) -> Vec<Need> {
        match &self.body {
            Body::Check(check) => check.needs(),
            Body::PodSecurity(_) => Vec::new(),
        }
    }
}
