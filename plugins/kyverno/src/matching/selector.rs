//! Label selectors, in whose `matchLabels` Kyverno allows wildcards.

use reeve_sdk::{Fault, Field, Selector, ValueExt, matching::NAMESPACE_NAME_LABEL};
use serde_json::Value;

use super::{Subject, kind::has_wildcard};
use crate::{
    error::{Error, Result},
    pattern::wildcard,
};

pub(crate) struct LabelSelector {
    exact: Selector,
    wildcards: Entries,
}

/// Patterns of a key and its value. Each must fit some entry of a map.
#[derive(Default)]
pub(super) struct Entries(Vec<(String, String)>);

impl LabelSelector {
    pub(crate) fn compile(field: &Field) -> Result<Option<Self>, Fault> {
        if field.is_absent() {
            return Ok(None);
        }
        field.expect_only(&["matchLabels", "matchExpressions"])?;
        let mut wildcards = Entries::compile(&field.get("matchLabels"))?;
        wildcards.0.retain(|(key, value)| has_wildcard(key) || has_wildcard(value));
        let mut rest = field.value().clone();
        if let Some(labels) = rest.get_mut("matchLabels").and_then(Value::as_object_mut) {
            labels.retain(|key, _| wildcards.0.iter().all(|(pattern, _)| pattern != key));
        }
        let exact = Field::new("", &rest).selector().map_err(|fault| field.get(&fault.field).invalid(fault.cause))?;
        Ok(Some(Self { exact, wildcards }))
    }

    pub(crate) fn matches(&self, labels: &Value) -> bool {
        self.exact.matches_with(|key| labels.get(key).and_then(Value::as_str)) && self.wildcards.are_in(labels)
    }

    /// It fails with [`Error::Unresolved`] if the answer depends on the labels of a namespace that has not been seen.
    pub(crate) fn matches_namespace(&self, subject: &Subject) -> Result<bool> {
        let name = subject.request.namespace();
        let needs_only_name = self.wildcards.0.is_empty() && self.exact.keys().all(|key| key == NAMESPACE_NAME_LABEL);
        if name.is_empty() {
            return Ok(self.matches(&Value::Null));
        }
        let permits_name = self.exact.permits(NAMESPACE_NAME_LABEL, name);
        if needs_only_name || !permits_name {
            return Ok(permits_name);
        }
        let unknown = || Error::Unresolved(format!("the labels of the namespace {name} are not known yet"));
        Ok(self.matches(subject.namespace_labels()?.ok_or_else(unknown)?))
    }
}

impl Entries {
    pub(super) fn compile(field: &Field) -> Result<Self, Fault> {
        let entry = |(key, value): (&str, Field)| Ok((key.to_owned(), value.text()?.unwrap_or_default().to_owned()));
        field.entries()?.into_iter().map(entry).collect::<Result<_, Fault>>().map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn are_in(&self, map: &Value) -> bool {
        self.0.iter().all(|(key, value)| {
            map.entries().any(|entry| wildcard::matches(key, entry.0) && wildcard::matches(value, entry.1.text()))
        })
    }
}
