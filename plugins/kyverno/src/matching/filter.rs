//! One item of `any` or `all`: what the object must be, and who must ask.

use reeve_sdk::{Fault, Field, Kind, ValueExt};
use serde_json::Value;

use super::{KindPattern, LabelSelector, OPERATIONS, Side, Subject, owned_strings, selector::Entries, users::Users};
use crate::{error::Result, pattern::wildcard};

pub(super) const FIELDS: [&str; 4] = ["resources", "subjects", "roles", "clusterRoles"];
const OF_RESOURCES: [&str; 8] =
    ["kinds", "operations", "name", "names", "namespaces", "annotations", "selector", "namespaceSelector"];

/// An empty list allows anything.
pub(super) struct Filter {
    pub kinds: Vec<KindPattern>,
    pub operations: Vec<&'static str>,
    name: Option<String>,
    names: Vec<String>,
    namespaces: Vec<String>,
    annotations: Entries,
    selector: Option<LabelSelector>,
    namespace_selector: Option<LabelSelector>,
    pub users: Users,
}

impl Filter {
    pub(super) fn compile(field: &Field) -> Result<Self, Fault> {
        let resources = field.get("resources");
        resources.expect_only(&OF_RESOURCES)?;
        let kind = |item: &Field| {
            let malformed =
                || item.invalid("must be KIND, VERSION/KIND or GROUP/VERSION/KIND, and then any subresource");
            KindPattern::parse(item.required_text()?).ok_or_else(malformed)
        };
        let operation = |item: &Field| {
            let known = OPERATIONS.into_iter().find(|known| item.value() == known);
            known.ok_or_else(|| item.invalid("must be CREATE, UPDATE, DELETE or CONNECT"))
        };
        Ok(Self {
            kinds: resources.get("kinds").items()?.iter().map(kind).collect::<Result<_, _>>()?,
            operations: resources.get("operations").items()?.iter().map(operation).collect::<Result<_, _>>()?,
            name: resources.get("name").text()?.map(String::from),
            names: owned_strings(&resources.get("names"))?,
            namespaces: owned_strings(&resources.get("namespaces"))?,
            annotations: Entries::compile(&resources.get("annotations"))?,
            selector: LabelSelector::compile(&resources.get("selector"))?,
            namespace_selector: LabelSelector::compile(&resources.get("namespaceSelector"))?,
            users: Users::compile(field)?,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        let has_names = self.name.is_some() || !self.names.is_empty() || !self.namespaces.is_empty();
        let has_selectors =
            self.selector.is_some() || self.namespace_selector.is_some() || !self.annotations.is_empty();
        self.kinds.is_empty() && self.operations.is_empty() && !has_names && !has_selectors && self.users.is_empty()
    }

    /// The part that needs neither the object nor a read.
    pub(super) fn may_match(&self, subject: &Subject, side: Side) -> bool {
        let review = subject.request.review;
        let has_operation = || match subject.has_request() {
            true => self.operations.contains(&review.operation.as_str()),
            false => side == Side::Match,
        };
        // A Namespace counts as being in itself.
        let namespace = if is_namespace(subject) { &review.target.name } else { &review.target.namespace };
        (self.kinds.is_empty() || self.kinds.iter().any(|kind| kind.matches(subject, side)))
            && (self.operations.is_empty() || has_operation())
            && allows(&self.namespaces, namespace)
    }

    pub(super) fn matches(&self, subject: &Subject, object: &Value, side: Side) -> Result<bool> {
        Ok(self.may_match(subject, side)
            && self.matches_metadata(subject, &object["metadata"])
            && self.selects_namespace(subject)?
            && self.users.include(subject, side)?)
    }

    fn matches_metadata(&self, subject: &Subject, metadata: &Value) -> bool {
        // The options of `Pod/exec` have no metadata, and a name may still have to be generated.
        let has_name = |patterns: &[String]| {
            let names = [metadata["name"].text(), &subject.request.review.target.name, metadata["generateName"].text()];
            allows(patterns, names.into_iter().find(|name| !name.is_empty()).unwrap_or_default())
        };
        (self.name.is_none() || has_name(self.name.as_slice()))
            && (self.names.is_empty() || has_name(&self.names))
            && (self.annotations.is_empty() || self.annotations.are_in(&metadata["annotations"]))
            && self.selector.as_ref().is_none_or(|selector| selector.matches(&metadata["labels"]))
    }

    fn selects_namespace(&self, subject: &Subject) -> Result<bool> {
        match &self.namespace_selector {
            Some(selector) => Ok(!is_namespace(subject) && selector.matches_namespace(subject)?),
            None => Ok(true),
        }
    }
}

fn is_namespace(subject: &Subject) -> bool {
    subject.request.review.target.kind.is(&Kind::NAMESPACE)
}

fn allows(patterns: &[String], text: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| wildcard::matches(pattern, text))
}
