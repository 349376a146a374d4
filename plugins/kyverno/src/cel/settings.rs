//! The fields of a policy that hold no expression.

use reeve_cel_policy::fields::one_of;
use reeve_sdk::{Fault, Field, PolicyAction, ValueExt};
use serde_json::Value;

use crate::error::unsupported;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PolicyType {
    Validating,
    Mutating,
    Generating,
}

/// The `evaluation` of a GeneratingPolicy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Generation {
    pub admission: bool,
    pub synchronize: bool,
    pub generate_existing: bool,
    pub orphan_downstream: bool,
}

/// They are read as far as they can be, since they also say how a policy with a fault fails.
pub(super) struct Settings {
    pub admission: bool,
    pub background: bool,
    pub mutates_existing: bool,
    pub generation: Generation,
    pub is_reinvoked: bool,
    pub ignores_failure: bool,
    pub action: PolicyAction,
}

impl PolicyType {
    pub(super) fn of(kind: &str) -> Self {
        match kind.trim_start_matches("Namespaced") {
            "MutatingPolicy" => Self::Mutating,
            "GeneratingPolicy" => Self::Generating,
            _ => Self::Validating,
        }
    }

    /// The fields of its `spec`, beside those that every type has.
    fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Validating => &["autogen", "failurePolicy", "validationActions", "validations", "auditAnnotations"],
            Self::Mutating => {
                &["autogen", "failurePolicy", "reinvocationPolicy", "targetMatchConstraints", "mutations"]
            }
            Self::Generating => &["generate"],
        }
    }

    fn evaluation_fields(self) -> &'static [&'static str] {
        match self {
            Self::Validating => &["mode", "admission", "background"],
            Self::Mutating => &["mode", "admission", "background", "mutateExisting"],
            Self::Generating => &["admission", "synchronize", "generateExisting", "orphanDownstreamOnPolicyDelete"],
        }
    }
}

impl Settings {
    pub(super) fn read(spec: &Value) -> Self {
        let enabled = |switch: &str| spec["evaluation"][switch]["enabled"].as_bool();
        let has_action = |action| spec["validationActions"].items().any(|listed| listed == action);
        let admission = enabled("admission").unwrap_or(true);
        Self {
            admission,
            background: enabled("background").unwrap_or(true),
            mutates_existing: enabled("mutateExisting").unwrap_or(false),
            generation: Generation {
                admission,
                synchronize: enabled("synchronize").unwrap_or(false),
                generate_existing: enabled("generateExisting").unwrap_or(false),
                orphan_downstream: enabled("orphanDownstreamOnPolicyDelete").unwrap_or(false),
            },
            is_reinvoked: spec["reinvocationPolicy"] == "IfNeeded",
            ignores_failure: spec["failurePolicy"] == "Ignore",
            action: match ["Deny", "Warn", "Audit"].map(has_action) {
                [false, true, _] => PolicyAction::Warn,
                [false, false, true] => PolicyAction::Audit,
                _ => PolicyAction::Deny,
            },
        }
    }

    /// Refuses an unknown field, and a value that [`Settings::read`] would pass over.
    pub(super) fn check(of_type: PolicyType, spec: &Field) -> Result<(), Fault> {
        let shared = ["evaluation", "matchConstraints", "matchConditions", "variables", "webhookConfiguration"];
        spec.expect_only(&[&shared[..], of_type.fields()].concat())?;
        spec.get("evaluation").expect_only(of_type.evaluation_fields())?;
        for (name, field) in spec.get("evaluation").entries()? {
            if name != "mode" {
                check_switch(&field)?;
            } else if let Some(mode) = field.text()?.filter(|mode| *mode != "Kubernetes") {
                return Err(unsupported(&field, format_args!("the mode {mode}")));
            }
        }
        let generated =
            if of_type == PolicyType::Mutating { "mutatingAdmissionPolicy" } else { "validatingAdmissionPolicy" };
        spec.get("autogen").expect_only(&["podControllers", generated])?;
        check_switch(&spec.get("autogen").get(generated))?;
        spec.at("autogen.podControllers").expect_only(&["controllers"])?;
        spec.at("autogen.podControllers.controllers").strings()?;
        spec.get("webhookConfiguration").expect_only(&["timeoutSeconds"])?;
        spec.at("webhookConfiguration.timeoutSeconds").integer(1..=30)?;
        one_of(&spec.get("failurePolicy"), &["Fail", "Ignore"])?;
        one_of(&spec.get("reinvocationPolicy"), &["Never", "IfNeeded"])?;
        for action in spec.get("validationActions").items()? {
            one_of(&action, &["Deny", "Warn", "Audit"])?;
        }
        Ok(())
    }
}

fn check_switch(field: &Field) -> Result<(), Fault> {
    field.expect_only(&["enabled"])?;
    field.get("enabled").flag().map(drop)
}
