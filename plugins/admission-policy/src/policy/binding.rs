use reeve_cel_policy::ParamRef;
use reeve_sdk::{Fault, Field, ObjectRef, PolicyAction, ValueExt, matching::MatchResources, prelude::Value};

use crate::kinds;

/// A ValidatingAdmissionPolicyBinding or a MutatingAdmissionPolicyBinding.
pub(crate) struct Binding {
    pub(crate) reference: ObjectRef,
    pub(crate) policy_name: String,
    /// It matches everything if it can't be read.
    pub(crate) resources: MatchResources,
    pub(crate) param_ref: Option<ParamRef>,
    pub(crate) validation_actions: Vec<String>,
    pub(crate) fault: Option<Fault>,
}

impl Binding {
    pub(crate) fn new(reference: ObjectRef, written: &Value) -> Self {
        let spec = Field::new("spec", written);
        let resources = MatchResources::parse(&spec.get("matchResources"));
        let param_ref = ParamRef::parse(&spec.get("paramRef"));
        let fault = check(&spec, kinds::is_mutating(&reference.kind)).err();
        Self {
            reference,
            policy_name: written["policyName"].text().into(),
            validation_actions: written["validationActions"].items().map(|action| action.text().into()).collect(),
            fault: fault.or_else(|| resources.as_ref().err().or(param_ref.as_ref().err()).cloned()),
            resources: resources.unwrap_or_default(),
            param_ref: param_ref.unwrap_or_default(),
        }
    }

    pub(crate) fn has_action(&self, action: &str) -> bool {
        self.validation_actions.iter().any(|listed| listed == action)
    }

    /// What a violation does. A binding that names no action, such as a mutating one, denies.
    pub(crate) fn action(&self) -> PolicyAction {
        match ["Deny", "Warn", "Audit"].map(|action| self.has_action(action)) {
            [false, true, _] => PolicyAction::Warn,
            [false, false, true] => PolicyAction::Audit,
            _ => PolicyAction::Deny,
        }
    }
}

fn check(spec: &Field, is_mutating: bool) -> Result<(), Fault> {
    let known = ["policyName", "paramRef", "matchResources", "validationActions"];
    spec.expect_only(if is_mutating { &known[..3] } else { &known })?;
    spec.get("policyName").required_text()?;
    let field = spec.get("validationActions");
    let actions = field.strings()?;
    if actions.is_empty() && !is_mutating {
        return Err(field.invalid("is required"));
    }
    if !actions.iter().all(|action| ["Deny", "Warn", "Audit"].contains(action)) {
        return Err(field.invalid("must be among Deny, Warn and Audit"));
    }
    if actions.contains(&"Deny") && actions.contains(&"Warn") {
        return Err(field.invalid("must not have both Deny and Warn"));
    }
    Ok(())
}
