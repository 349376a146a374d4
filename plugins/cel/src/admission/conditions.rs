use reeve_sdk::Fault;

use super::{Input, Named, compile_field};
use crate::{Environment, Program, Scope, Value, Variables};

/// A policy's `matchConditions`.
#[derive(Default)]
pub struct Conditions(Vec<Program>);

impl Conditions {
    pub fn compile(environment: &Environment, variables: &Variables, written: &[Named]) -> Result<Self, Fault> {
        let compile = |(index, condition): (usize, &Named)| {
            let field = format!("matchConditions[{index}].expression");
            compile_field(environment, variables, &field, &condition.expression, &["bool"])
        };
        written.iter().enumerate().map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub fn uses(&self, variable: &str) -> bool {
        self.0.iter().any(|condition| condition.uses(variable))
    }

    pub fn programs(&self) -> impl Iterator<Item = &Program> {
        self.0.iter()
    }

    /// One that is false outweighs the errors of the others.
    pub fn hold(&self, variables: &Variables, input: &Input) -> Result<bool, String> {
        if self.0.is_empty() {
            return Ok(true);
        }
        // The API server looks the namespace up only once the conditions hold.
        self.hold_in(&Input { namespace_object: Value::default(), ..input.clone() }.scope(variables))
    }

    /// As [`Conditions::hold`], in a scope of any variables.
    pub fn hold_in(&self, scope: &Scope) -> Result<bool, String> {
        let mut errors = Vec::new();
        for condition in &self.0 {
            match condition.evaluate_in_policy(scope) {
                Ok(value) if value.as_bool() == Some(false) => return Ok(false),
                Err(error) if !errors.contains(&error) => errors.push(error),
                _ => {}
            }
        }
        match errors.len() {
            0 => Ok(true),
            1 => Err(errors.remove(0)),
            _ => Err(format!("[{}]", errors.join(", "))),
        }
    }
}

impl Program {
    /// The error quotes the expression, as the API server's does for an admission policy.
    pub fn evaluate_in_policy(&self, scope: &Scope) -> Result<Value, String> {
        self.evaluate(scope).map_err(|error| format!("expression '{}' resulted in error: {error}", self.source()))
    }
}
