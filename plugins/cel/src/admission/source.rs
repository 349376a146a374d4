//! A policy's expressions as they are written, and compiling them.

use reeve_sdk::Fault;
use serde::{Deserialize, Deserializer};

use crate::{Environment, Program, Variables};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    #[serde(deserialize_with = "or_default")]
    pub variables: Vec<Named>,
    #[serde(deserialize_with = "or_default")]
    pub match_conditions: Vec<Named>,
    #[serde(deserialize_with = "or_default")]
    pub validations: Vec<Validation>,
    #[serde(deserialize_with = "or_default")]
    pub audit_annotations: Vec<AuditAnnotation>,
}

/// A variable or a match condition.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
    pub expression: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Validation {
    pub expression: String,
    #[serde(deserialize_with = "or_default")]
    pub message: String,
    #[serde(deserialize_with = "or_default")]
    pub message_expression: String,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AuditAnnotation {
    pub key: String,
    pub value_expression: String,
}

/// As in Kubernetes, null counts as absent.
fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Compiles the expression in a field of a policy. Its static type must be one of `results`, unless there are none.
pub fn compile_field(
    environment: &Environment,
    variables: &Variables,
    field: &str,
    expression: &str,
    results: &[&str],
) -> Result<Program, Fault> {
    if expression.trim().is_empty() {
        return Err(Fault::invalid(field, "is required"));
    }
    let program = environment.compile_with(expression, variables).map_err(|error| {
        let reason = if error.unsupported { "Unsupported" } else { "Invalid" };
        Fault::new(reason, error).at(field)
    })?;
    let result = program.result_type();
    if !results.is_empty() && !results.contains(&result.as_str()) {
        return Err(Fault::invalid(field, format_args!("must evaluate to {} but got {result}", results.join(" or "))));
    }
    Ok(program)
}

pub fn compile_variables(environment: &Environment, written: &[Named]) -> Result<Variables, Fault> {
    let mut variables = Variables::default();
    for (index, Named { name, expression }) in written.iter().enumerate() {
        let field = format!("variables[{index}].expression");
        let program = compile_field(environment, &variables, &field, expression, &[])?;
        variables.push(name, program);
    }
    Ok(variables)
}
