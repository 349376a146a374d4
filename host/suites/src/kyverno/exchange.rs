//! How the plugin is asked to apply a test's policies to one resource, and what it answers.
//!
//! The question is the object of a review whose `extra` has `test`, and the answer is the patch of that review.

use reeve_contract::{Kind, PolicyOutcome, Review};
use reeve_core::HookError;
use reeve_engine::OfflineEngine;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{files::Resource, inputs::Inputs, test::Verdict};

const QUESTION: Kind = Kind::kubernetes("cli.kyverno.io", "Test");

#[derive(Debug, thiserror::Error)]
pub(super) enum AskError {
    #[error("the plugin failed: {0}")]
    Call(#[from] HookError),
    #[error("the plugin failed: {0}")]
    Policy(String),
    #[error("the plugin gave no outcomes; is it the kyverno of this version of Reeve?")]
    NoAnswer,
    #[error("the plugin's answer is invalid: {0}")]
    Invalid(#[from] serde_json::Error),
}

/// What one policy made of the resource.
#[derive(Debug, Deserialize)]
pub(super) struct Applied {
    pub kind: String,
    /// `NAME` or `NAMESPACE/NAME`.
    pub policy: String,
    /// The resource, after the mutations of this policy and of those before it.
    pub patched: Value,
    /// Only those that match the resource.
    pub rules: Vec<RuleOutcome>,
}

#[derive(Debug, Deserialize)]
pub(super) struct RuleOutcome {
    pub rule: String,
    pub result: Verdict,
    pub message: String,
    /// The error is Reeve's, and not one that Kyverno would give.
    pub unsupported: bool,
    pub generated: Vec<Value>,
    /// The existing object that this outcome is about, as the rule leaves it.
    pub target: Option<Value>,
}

pub(super) fn ask(
    engine: &OfflineEngine,
    plugin: &str,
    inputs: &Inputs,
    resource: &Resource,
) -> Result<Vec<Applied>, AskError> {
    let extra = json!({"offline": true, "test": true}).to_string();
    let review = Review { extra: Some(extra), ..Review::create(QUESTION.named("test"), &question(inputs, resource)) };
    let mut ruling = engine.decisions().chain().ask(plugin, &review)?;
    // The host reports these, for a policy that traps or passes a limit.
    if let Some(failure) = ruling.results.iter().find(|result| result.outcome == PolicyOutcome::Error) {
        return Err(AskError::Policy(failure.worded()));
    }
    let answer = ruling.patch.iter_mut().find(|step| step["path"] == "/outcomes").ok_or(AskError::NoAnswer)?;
    Ok(serde_json::from_value(answer["value"].take())?)
}

fn question(inputs: &Inputs, resource: &Resource) -> Value {
    let policies = inputs.policies.iter().map(|policy| {
        let given = inputs.values.given(&policy.target.name, &resource.target.name);
        json!({"kind": policy.target.kind.name, "policy": policy.key(), "given": given})
    });
    json!({
        "resource": described(inputs, resource),
        "targets": Vec::from_iter(inputs.targets.iter().map(|target| described(inputs, target))),
        "secrets": Vec::from_iter(inputs.secrets()),
        "user": inputs.user,
        "policies": Vec::from_iter(policies),
    })
}

/// With what a request would say of its type.
fn described(inputs: &Inputs, Resource { resource_type: own, object, .. }: &Resource) -> Value {
    let kind = json!({"group": own.group, "version": own.version, "kind": own.kind});
    let mut subresources = inputs.values.subresources.iter();
    let parent = subresources.find(|it| {
        [&it.subresource.group, &it.subresource.version, &it.subresource.kind] == [&own.group, &own.version, &own.kind]
    });
    let (group, version, plural) = match parent.map(|it| &it.parent_resource) {
        Some(parent) => (&parent.group, &parent.version, &parent.name),
        None => (&own.group, &own.version, &own.plural),
    };
    let subresource = parent.and_then(|it| it.subresource.name.split_once('/')).unwrap_or_default().1;
    let resource = json!({"group": group, "version": version, "resource": plural});
    json!({"object": object, "kind": kind, "resource": resource, "subresource": subresource})
}
