//! Which requests a policy matches, and which existing objects it mutates.

use reeve_cel_policy::{LookupError, Lookups};
use reeve_sdk::{
    Admits, Context, Fault, Field,
    matching::{MatchResources, Target},
};
use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    request::Request,
};

/// Unlike a bare [`MatchResources`], it matches nothing without a rule.
#[derive(Default)]
pub(super) struct Constraints(Option<MatchResources>);

impl Constraints {
    pub(super) fn parse(field: &Field) -> Result<Self, Fault> {
        let resources = MatchResources::parse(field)?;
        if field.get("resourceRules").items()?.is_empty() {
            return Err(field.get("resourceRules").invalid("is required"));
        }
        Ok(Self(Some(resources)))
    }

    /// For objects that exist, on which there is no operation.
    pub(super) fn of_existing(path: &str, written: &Value) -> Result<Self, Fault> {
        let mut written = written.clone();
        if let Some(fields) = written.as_object_mut() {
            fields.remove("expression");
            let rules = fields.values_mut().filter_map(Value::as_array_mut).flatten();
            rules.filter_map(Value::as_object_mut).for_each(|rule| _ = rule.insert("operations".into(), json!(["*"])));
        }
        Self::parse(&Field::new(path, &written))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn admits(&self) -> Vec<Admits> {
        // Autogen says which pod templates a policy covers.
        self.0.iter().flat_map(MatchResources::admits).map(Admits::no_pod_templates).collect()
    }

    /// It reads nothing.
    pub(super) fn may_match(&self, target: &Target) -> bool {
        self.0.as_ref().is_some_and(|resources| resources.may_match(target))
    }

    /// With `is_only_call`, no other call shows the object in the version that the rules name.
    pub(super) fn matches(&self, cx: &Context, request: &Request, is_only_call: bool) -> Result<bool> {
        let Some(resources) = &self.0 else { return Ok(false) };
        let lookups = lookups(cx, request);
        let target = Target::new(cx, request.review, request.extra);
        let matched = resources.matches(&target, |version| lookups.is_served(version))?;
        Ok(lookups.is_evaluated(&matched, is_only_call)?)
    }
}

pub(super) fn lookups<'a>(cx: &'a Context<'a>, request: &Request<'a>) -> Lookups<'a> {
    Lookups { cx, review: request.review, extra: request.extra }
}

impl From<LookupError> for Error {
    fn from(error: LookupError) -> Self {
        match error {
            LookupError::Conversion(_) => Self::Unsupported(error.to_string()),
            LookupError::Read(_) | LookupError::NoNamespace(_) => Self::Read(error.to_string()),
        }
    }
}
