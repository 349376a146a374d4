use reeve_sdk::Fault;

use super::{Conditions, Input, Source, Validation, compile_field, compile_variables};
use crate::{Environment, Program, Scope, Variables};

/// The API server's limits.
const MAX_MESSAGE_BYTES: usize = 5 * 1024;
const MAX_ANNOTATION_BYTES: usize = 10 * 1024;

/// The compiled expressions of a ValidatingAdmissionPolicy.
pub struct Validator {
    variables: Variables,
    conditions: Conditions,
    checks: Vec<Check>,
    annotations: Vec<(String, Program)>,
}

struct Check {
    expression: Program,
    message_expression: Option<Program>,
    message: String,
    reason: Option<String>,
}

/// What one evaluation found. The caller applies the failure policy to the errors.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// False if a match condition is. The rest is then empty.
    pub matched: bool,
    pub violations: Vec<Violation>,
    /// Of the match conditions and the validations.
    pub errors: Vec<String>,
    pub audit_annotations: Vec<(String, String)>,
    pub annotation_errors: Vec<String>,
}

/// A validation that is false.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub index: usize,
    pub message: String,
    pub reason: Option<String>,
}

impl Validator {
    /// The fault's reason is `Invalid` or `Unsupported`, and its field is such as `validations[0].expression`.
    pub fn compile(environment: &Environment, source: &Source) -> Result<Self, Fault> {
        let variables = compile_variables(environment, &source.variables)?;
        let conditions = Conditions::compile(environment, &variables, &source.match_conditions)?;
        let compile = |field: String, expression: &str, results: &[&str]| {
            compile_field(environment, &variables, &field, expression, results)
        };
        let mut checks = Vec::new();
        for (index, validation) in source.validations.iter().enumerate() {
            let Validation { expression, message, message_expression, reason } = validation;
            checks.push(Check {
                expression: compile(format!("validations[{index}].expression"), expression, &["bool"])?,
                message_expression: match message_expression.as_str() {
                    "" => None,
                    written => Some(compile(format!("validations[{index}].messageExpression"), written, &["string"])?),
                },
                message: message.trim().into(),
                reason: reason.clone(),
            });
        }
        let mut annotations = Vec::new();
        for (index, annotation) in source.audit_annotations.iter().enumerate() {
            let field = format!("auditAnnotations[{index}].valueExpression");
            let value = compile(field, &annotation.value_expression, &["string", "null"])?;
            annotations.push((annotation.key.clone(), value));
        }
        Ok(Self { variables, conditions, checks, annotations })
    }

    /// Whether any expression names this variable, such as `namespaceObject`.
    pub fn uses(&self, variable: &str) -> bool {
        let checks = self.checks.iter().flat_map(|check| check.message_expression.iter().chain([&check.expression]));
        let mut programs = checks.chain(self.annotations.iter().map(|(_, value)| value));
        programs.any(|it| it.uses(variable)) || self.variables.uses(variable) || self.conditions.uses(variable)
    }

    pub fn validate(&self, input: &Input) -> Outcome {
        let mut outcome = Outcome { matched: true, ..Outcome::default() };
        match self.conditions.hold(&self.variables, input) {
            Ok(true) => {}
            Ok(false) => return Outcome::default(),
            Err(error) => return Outcome { errors: vec![error], ..outcome },
        }
        let scope = input.scope(&self.variables);
        for (index, check) in self.checks.iter().enumerate() {
            match check.expression.evaluate_in_policy(&scope).map(|value| value.as_bool()) {
                Ok(Some(true)) => {}
                Ok(_) => {
                    let message = check.message(&scope);
                    outcome.violations.push(Violation { index, message, reason: check.reason.clone() });
                }
                Err(error) => outcome.errors.push(error),
            }
        }
        for (key, program) in &self.annotations {
            match annotation(program, &scope) {
                Ok(value) if value.is_empty() => {}
                Ok(value) => outcome.audit_annotations.push((key.clone(), value)),
                Err(error) => outcome.annotation_errors.push(error),
            }
        }
        outcome
    }
}

impl Check {
    /// A message expression that fails, or gives no short line, is passed over.
    fn message(&self, scope: &Scope) -> String {
        let computed = self.message_expression.as_ref().and_then(|expression| expression.evaluate(scope).ok());
        let computed = computed.as_ref().and_then(|value| value.as_str()).unwrap_or_default().trim();
        if (1..=MAX_MESSAGE_BYTES).contains(&computed.len()) && !computed.contains('\n') {
            computed.into()
        } else if self.message.is_empty() {
            format!("failed expression: {}", self.expression.source().trim())
        } else {
            self.message.clone()
        }
    }
}

/// Empty if there is nothing to record.
fn annotation(program: &Program, scope: &Scope) -> Result<String, String> {
    let value = program.evaluate_in_policy(scope)?;
    match value.as_str().map(str::trim) {
        Some(text) => Ok(text[..text.floor_char_boundary(MAX_ANNOTATION_BYTES)].into()),
        None if value.is_null() => Ok(String::new()),
        None => Err(format!("valueExpression '{}' must result in a string or null", program.source())),
    }
}
