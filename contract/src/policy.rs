//! What a plugin that holds many policies says of each one.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{KUBERNETES, Kind, ObjectRef, is_default};

/// The index key under which `observe` reports a [`PolicyState`], as JSON.
pub const POLICY_KEY: &str = "reeve.dev/policy";

/// One of a plugin's policies, or one rule of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy<'a> {
    pub name: &'a str,
    pub rule: &'a str,
    /// What becomes of a request that the policy can't judge.
    pub on_failure: PolicyAction,
}

impl<'a> Policy<'a> {
    /// The plugin itself, for one that is a single policy.
    pub const PLUGIN: Self = Self::new("");

    pub const fn new(name: &'a str) -> Self {
        Self { name, rule: "", on_failure: PolicyAction::Deny }
    }

    #[must_use]
    pub fn rule(self, rule: &'a str) -> Self {
        Self { rule, ..self }
    }

    #[must_use]
    pub fn on_failure(self, on_failure: PolicyAction) -> Self {
        Self { on_failure, ..self }
    }

    pub fn pass(self) -> PolicyResult {
        PolicyResult { policy: self.name.into(), rule: self.rule.into(), ..PolicyResult::default() }
    }

    /// A pass that has the host create an object in Kubernetes, if the request is allowed.
    pub fn create(self, target: &ObjectRef, body: Value) -> PolicyResult {
        let ObjectRef { kind, namespace, name } = target.clone();
        let create = Some(Creation { kind: kind.qualified(), namespace, name, body }.into());
        PolicyResult { action: self.on_failure, create, ..self.pass() }
    }

    /// The object violates the policy.
    pub fn fail(self, action: PolicyAction, message: impl Into<String>) -> PolicyResult {
        PolicyResult { outcome: PolicyOutcome::Fail, action, message: message.into(), ..self.pass() }
    }

    /// The policy could not judge the object.
    pub fn error(self, message: impl Into<String>) -> PolicyResult {
        PolicyResult { outcome: PolicyOutcome::Error, ..self.fail(self.on_failure, message) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PolicyOutcome {
    #[default]
    Pass,
    Fail,
    Error,
}

/// What a violation or a failure does to the request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PolicyAction {
    #[default]
    Deny,
    Warn,
    /// It is only reported.
    Audit,
}

/// One thing that a policy has to say of an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PolicyResult {
    /// Empty for the plugin itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rule: String,
    pub outcome: PolicyOutcome,
    /// For a pass, it only says what becomes of the request if `create` fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub action: PolicyAction,
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// Goes before the message in a refusal or a warning, in place of the policy's name. Reports leave it out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: String,
    /// Only for a pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub create: Option<Box<Creation>>,
    /// The HTTP status of a refusal, from 400 to 599.
    #[serde(default, skip_serializing_if = "is_default")]
    pub code: Option<u16>,
    /// The reason in a refusal's status, such as `Invalid`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// For the API server's audit log.
    #[serde(default, skip_serializing_if = "is_default")]
    pub audit_annotations: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub severity: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub category: String,
    /// The message tells only of the object and the policy, so whoever may see the object may see it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub self_contained: bool,
    /// The API server runs this policy by itself, whatever Reeve's modes and exemptions say. Only `reeve audit` heeds it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enforced_by_server: bool,
}

impl PolicyResult {
    pub fn refuses(&self) -> bool {
        self.outcome != PolicyOutcome::Pass && self.action == PolicyAction::Deny
    }

    pub fn warns(&self) -> bool {
        self.outcome != PolicyOutcome::Pass && self.action == PolicyAction::Warn
    }

    /// The message as a refusal or a warning words it.
    pub fn worded(&self) -> String {
        let Self { policy, prefix, message, .. } = self;
        if prefix.is_empty() && !policy.is_empty() {
            format!("{policy}: {message}")
        } else {
            format!("{prefix}{message}")
        }
    }
}

/// An object for the host to create before it allows a request. That is how `admit`, on any replica, hands what only
/// the request shows to `reconcile`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Creation {
    /// As kubectl spells it.
    pub kind: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    pub name: String,
    pub body: Value,
}

impl Creation {
    pub fn target(&self) -> ObjectRef {
        Kind::parse(KUBERNETES, &self.kind).at(&self.namespace, &self.name)
    }
}

/// Leaves the body out, since it may hold secrets.
impl fmt::Debug for Creation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.target())
    }
}

/// What `observe` makes of an object that is a policy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyState {
    /// This version is in force, and the host remembers it as the last good one.
    pub usable: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub problem: Option<String>,
}
