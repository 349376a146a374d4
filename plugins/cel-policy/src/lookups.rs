//! What a policy looks up about a request: its namespace, and the definition and the versions of its kind.

use std::fmt;

use reeve_cel::Input;
use reeve_sdk::{
    KUBERNETES, ReadError, ReviewExtra, ValueExt,
    matching::{Matched, NAMESPACE_NAME_LABEL},
    prelude::*,
};

use crate::schema;

#[derive(Clone, Copy)]
pub struct Lookups<'a> {
    pub cx: &'a Context<'a>,
    pub review: &'a Review,
    pub extra: &'a ReviewExtra,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LookupError {
    Read(ReadError),
    NoNamespace(String),
    /// The policy is for this version of the kind, whose fields may differ from the object's.
    Conversion(String),
}

impl Lookups<'_> {
    /// Whether it is a request to the API server, and not an audit's or a file's.
    pub fn is_live(self) -> bool {
        !self.extra.audit && !self.extra.offline
    }

    /// Whether a policy whose rules match in this way is to be evaluated on the object as it is shown.
    pub fn is_evaluated(self, matched: &Matched, is_mutating: bool) -> Result<bool, LookupError> {
        match matched {
            Matched::No => Ok(false),
            // Each version has a validating webhook of its own, for which the API server converts the object.
            Matched::InVersions(_) if self.is_live() && !is_mutating => Ok(false),
            Matched::InVersions(versions) if self.needs_conversion()? => {
                Err(LookupError::Conversion(versions[0].clone()))
            }
            _ => Ok(true),
        }
    }

    /// Any version may be, of a custom resource whose definition is not known.
    pub fn is_served(self, version: &str) -> Result<bool, ReadError> {
        let kind = &self.review.target.kind;
        if schema::is_built_in(&kind.group) {
            return Ok(schema::is_served(kind, version));
        }
        let is_it = |listed: &Value| listed["name"] == version && listed["served"] == true;
        Ok(self.custom_resource_definition()?.is_none_or(|it| it.at("spec.versions").items().any(is_it)))
    }

    /// Unless a webhook converts them, the versions of a custom resource have the same fields.
    fn needs_conversion(self) -> Result<bool, ReadError> {
        let has_webhook = |definition: Value| definition.at("spec.conversion.strategy") == "Webhook";
        let is_built_in = schema::is_built_in(&self.review.target.kind.group);
        Ok(is_built_in || self.custom_resource_definition()?.is_some_and(has_webhook))
    }

    /// The cluster's, or else one among the policies' files.
    pub fn custom_resource_definition(self) -> Result<Option<Value>, ReadError> {
        let Some(resource) = &self.extra.resource else { return Ok(None) };
        let name = format!("{}.{}", resource.resource, resource.group);
        let read = |source| self.cx.get(&Kind::CRD.in_source(source).named(&name)).transpose();
        [KUBERNETES, "files"].into_iter().find_map(read).transpose()
    }

    /// What expressions see as `namespaceObject`. It is null for an object that is in no namespace.
    pub fn namespace(self) -> Result<reeve_cel::Value, LookupError> {
        let name = &self.review.target.namespace;
        if name.is_empty() || self.review.target.kind.is(&Kind::NAMESPACE) {
            return Ok(reeve_cel::Value::default());
        }
        match self.cx.get(&Kind::NAMESPACE.named(name))? {
            Some(namespace) => Ok(Input::namespace(&namespace)),
            // With its labels unknown, a policy that tests for one would pass.
            None if !self.extra.offline => Err(LookupError::NoNamespace(name.clone())),
            None => Ok(Input::namespace(&json!({"metadata": {"name": name, "labels": {NAMESPACE_NAME_LABEL: name}}}))),
        }
    }
}

impl From<ReadError> for LookupError {
    fn from(error: ReadError) -> Self {
        Self::Read(error)
    }
}

impl fmt::Display for LookupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(error) => error.fmt(f),
            Self::NoNamespace(name) => write!(f, "namespaces {name:?} not found"),
            Self::Conversion(version) => write!(f, "converting the object to {version} is unsupported"),
        }
    }
}

impl std::error::Error for LookupError {}
