//! The `validations` and `auditAnnotations` of a ValidatingPolicy.

use std::collections::BTreeMap;

use reeve_cel::{Program, Scope, Variables, compile_field};
use reeve_cel_policy::fields;
use reeve_sdk::{Fault, Field};

use super::{library::ENVIRONMENT, usage::Survey};
use crate::{
    error::{Error, Result},
    outcome::Outcome,
};

/// The API server's limit for the value of an audit annotation.
const MAX_ANNOTATION_BYTES: usize = 10 * 1024;

pub(super) struct Validations {
    checks: Vec<Check>,
    annotations: Vec<(String, Program)>,
}

struct Check {
    expression: Program,
    message: String,
    message_expression: Option<Program>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Judged {
    pub outcome: Outcome,
    /// As in Kyverno, only a failure has any.
    pub audit_annotations: BTreeMap<String, String>,
}

impl Validations {
    pub(super) fn compile(spec: &Field, variables: &Variables, survey: &mut Survey) -> Result<Self, Fault> {
        let mut compile = |field: String, expression: &str, results: &[&str]| {
            let program = compile_field(&ENVIRONMENT, variables, &field, expression, results)?;
            survey.add(&field, &program).map(|_| program)
        };
        let mut checks = Vec::new();
        for (index, written) in fields::validations(&spec.get("validations"))?.into_iter().enumerate() {
            let field = |name| format!("spec.validations[{index}].{name}");
            checks.push(Check {
                expression: compile(field("expression"), &written.expression, &["bool"])?,
                message: written.message,
                message_expression: match written.message_expression.as_str() {
                    "" => None,
                    expression => Some(compile(field("messageExpression"), expression, &["string"])?),
                },
            });
        }
        let mut annotations = Vec::new();
        for (index, written) in fields::audit_annotations(&spec.get("auditAnnotations"))?.into_iter().enumerate() {
            let field = format!("spec.auditAnnotations[{index}].valueExpression");
            annotations.push((written.key, compile(field, &written.value_expression, &["string", "null"])?));
        }
        Ok(Self { checks, annotations })
    }

    /// The first validation that doesn't hold decides.
    pub(super) fn judge(&self, scope: &Scope) -> Result<Judged> {
        for (index, check) in self.checks.iter().enumerate() {
            if check.expression.evaluate_in_policy(scope).map_err(Error::Invalid)?.as_bool() != Some(true) {
                let outcome = Outcome::Fail(check.message(index, scope));
                return Ok(Judged { outcome, audit_annotations: self.annotations(scope) });
            }
        }
        Ok(Outcome::Pass.into())
    }

    /// One that fails is left out. As an error, it would let the request through under `failurePolicy: Ignore`.
    fn annotations(&self, scope: &Scope) -> BTreeMap<String, String> {
        let evaluate = |(key, program): &(String, Program)| {
            let value = program.evaluate(scope).ok()?;
            let text = value.as_str().filter(|text| !text.is_empty())?;
            Some((key.clone(), text[..text.floor_char_boundary(MAX_ANNOTATION_BYTES)].to_owned()))
        };
        self.annotations.iter().filter_map(evaluate).collect()
    }
}

impl Check {
    fn message(&self, index: usize, scope: &Scope) -> String {
        let computed = self.message_expression.as_ref().map(|expression| expression.evaluate(scope));
        let message = match &computed {
            Some(Ok(value)) => value.as_str().unwrap_or_default(),
            Some(Err(error)) => return format!("failed to evaluate message expression: {error}"),
            None => &self.message,
        };
        match message.trim() {
            "" => format!("CEL expression validation failed at index {index}"),
            message => message.into(),
        }
    }
}

impl From<Outcome> for Judged {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, audit_annotations: BTreeMap::new() }
    }
}
