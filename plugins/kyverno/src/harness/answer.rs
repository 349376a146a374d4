//! What each rule gave, in the words of Kyverno's tests.

use serde::Serialize;
use serde_json::Value;

use super::question::Asked;
use crate::{
    error::{Error, Result},
    outcome::{Mutated, Outcome},
};

/// What one policy made of the resource.
#[derive(Serialize)]
pub(super) struct Applied {
    kind: String,
    policy: String,
    /// The resource, after the mutations of this policy and of those before it.
    pub patched: Value,
    /// Only those that match.
    rules: Vec<RuleOutcome>,
}

#[derive(Default, Serialize)]
struct RuleOutcome {
    rule: String,
    result: &'static str,
    message: String,
    /// The error is Reeve's, and not one that Kyverno would give.
    unsupported: bool,
    generated: Vec<Value>,
    target: Option<Value>,
}

impl Applied {
    pub(super) fn new(asked: &Asked) -> Self {
        Self { kind: asked.kind.clone(), policy: asked.policy.clone(), patched: Value::Null, rules: Vec::new() }
    }

    pub(super) fn add(&mut self, rule: &str, outcome: Result<Outcome>) {
        self.rules.push(RuleOutcome::new(rule, outcome));
    }

    pub(super) fn add_generated(&mut self, rule: &str, generated: Vec<Value>) {
        self.rules.push(RuleOutcome { generated, ..RuleOutcome::new(rule, Ok(Outcome::Pass)) });
    }

    pub(super) fn add_target(&mut self, rule: &str, before: Value, mutated: Result<Mutated>) {
        let (outcome, after) = split(mutated);
        self.rules.push(RuleOutcome { target: Some(after.unwrap_or(before)), ..RuleOutcome::new(rule, outcome) });
    }
}

/// A mutation passes if it changes the object.
pub(super) fn split(mutated: Result<Mutated>) -> (Result<Outcome>, Option<Value>) {
    match mutated {
        Ok(Mutated::Changed(object)) => (Ok(Outcome::Pass), Some(object)),
        Ok(Mutated::Skip(why)) => (Ok(Outcome::Skip(why)), None),
        Err(error) => (Err(error), None),
    }
}

impl RuleOutcome {
    fn new(rule: &str, outcome: Result<Outcome>) -> Self {
        let unsupported = matches!(outcome, Err(Error::Unsupported(_)));
        let (result, message) = match outcome {
            Ok(Outcome::Pass) => ("pass", String::new()),
            Ok(Outcome::Fail(message)) => ("fail", message),
            Ok(Outcome::Skip(why)) => ("skip", why),
            Err(error) => ("error", error.to_string()),
        };
        Self { rule: rule.into(), result, message, unsupported, ..Self::default() }
    }
}
