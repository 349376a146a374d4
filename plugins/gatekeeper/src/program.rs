//! A template's code, compiled.

use std::{collections::BTreeSet, sync::Arc};

use reeve_cel::{Input, Named, Validator};
use reeve_rego::{Environment, EvalError, Module, Phase, Value, Version};
use reeve_sdk::{Fault, Result};
use serde::Deserialize;

use crate::template::Code;

pub(crate) const UNSUPPORTED: &str = "Unsupported";

/// The variables that Gatekeeper defines for CEL.
const VARIABLES: [(&str, &str); 2] = [
    ("anyObject", "has(request.operation) && request.operation == 'DELETE' && object == null ? oldObject : object"),
    ("params", "!has(params.spec) ? null : !has(params.spec.parameters) ? null : params.spec.parameters"),
];

thread_local! {
    static CEL: reeve_cel::Environment = reeve_cel::Environment::admission();
}

pub(crate) enum Program {
    Rego(Box<reeve_rego::Policy>),
    Cel { validator: Box<Validator>, ignores_failure: bool },
}

/// What a constraint makes of an object.
#[derive(Default)]
pub(crate) struct Findings {
    pub violations: Vec<String>,
    /// Failures that its failure policy ignores.
    pub errors: Vec<String>,
}

impl Program {
    pub(crate) fn compile(code: &Code) -> Result<Self, Fault> {
        match code {
            Code::Rego { rego, libs, is_v1 } => {
                let names = ["rego".into()].into_iter().chain((0..libs.len()).map(|index| format!("libs[{index}]")));
                let names: Vec<String> = names.collect();
                let modules =
                    names.iter().zip([rego].into_iter().chain(libs)).map(|(name, text)| Module { name, text });
                let version = if *is_v1 { Version::V1 } else { Version::V0 };
                let policy = reeve_rego::Policy::compile(&Vec::from_iter(modules), version, "violation");
                policy.map(|policy| Self::Rego(policy.into())).map_err(|error| {
                    let reason = if error.phase == Phase::Unsupported { UNSUPPORTED } else { "Invalid" };
                    let cause = format_args!("line {}: {}", error.location.line, error.cause);
                    Fault::new(reason, cause).at(&error.location.module)
                })
            }
            Code::Cel { field, source } => {
                let validator = compile_cel(source).map_err(|fault| {
                    let path = [field, ".", &fault.field].concat();
                    fault.at(path.trim_end_matches('.'))
                })?;
                Ok(Self::Cel { validator: validator.into(), ignores_failure: code.ignores_failure() })
            }
        }
    }

    pub(crate) fn references(&self) -> &[reeve_rego::Reference] {
        if let Self::Rego(policy) = self { policy.references() } else { &[] }
    }
}

fn compile_cel(source: &serde_json::Value) -> Result<Validator, Fault> {
    let mut source = reeve_cel::Source::deserialize(source).map_err(|error| Fault::new("Invalid", error))?;
    let own = VARIABLES.map(|(name, expression)| Named { name: name.into(), expression: expression.into() });
    source.variables.splice(..0, own);
    CEL.with(|environment| Validator::compile(environment, &source)).map_err(|fault| {
        // The author's variables are counted from the first of their own.
        let position = fault.field.strip_prefix("variables[").and_then(|rest| rest.split_once(']'));
        let position = position.and_then(|(index, rest)| Some((index.parse::<usize>().ok()?, rest.to_owned())));
        match position {
            Some((index, rest)) => fault.at(format!("variables[{}]{rest}", index.saturating_sub(VARIABLES.len()))),
            None => fault,
        }
    })
}

pub(crate) fn run_rego(policy: &reeve_rego::Policy, input: Value, environment: &dyn Environment) -> Result<Findings> {
    let violations = match policy.evaluate(input, environment) {
        Ok(violations) => violations,
        // Gatekeeper makes a violation of it.
        Err(EvalError::Conflict(message)) => return Ok(Findings { violations: vec![message], errors: Vec::new() }),
        Err(error) => return Err(error.into()),
    };
    let violations: Vec<&Value> = match &violations {
        Value::Set(items) => items.iter().collect(),
        Value::Array(items) => items.iter().collect(),
        Value::Object(fields) => fields.keys().collect(),
        _ => Vec::new(),
    };
    // Two that differ in anything but these fields are one to Gatekeeper.
    let mut distinct: BTreeSet<(&Arc<str>, &Value)> = BTreeSet::new();
    for violation in violations {
        match &violation["msg"] {
            Value::String(message) => _ = distinct.insert((message, &violation["details"])),
            Value::Undefined => {}
            _ => return Err("a violation's msg is not a string".into()),
        }
    }
    Ok(Findings { violations: distinct.iter().map(|(message, _)| message.to_string()).collect(), errors: Vec::new() })
}

pub(crate) fn run_cel(validator: &Validator, ignores_failure: bool, input: &Input) -> Findings {
    let outcome = validator.validate(input);
    let violations = outcome.violations.into_iter().map(|violation| violation.message).collect();
    let mut findings = Findings { violations, errors: outcome.errors };
    if !ignores_failure {
        findings.violations.append(&mut findings.errors);
    }
    findings
}
