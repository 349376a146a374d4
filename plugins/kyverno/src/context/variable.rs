//! An entry's `variable`.

use std::borrow::Cow;

use reeve_sdk::{Fault, Field};
use serde_json::Value;

use crate::{
    error::{Error, Result},
    variables::{MAX_BYTES, Query, Scope, Source, Template},
};

#[derive(Debug)]
pub(super) struct Computed {
    value: Option<Template>,
    /// Searches the value, or with none, the scope.
    query: Option<Query>,
    default: Option<Template>,
}

impl Computed {
    pub(super) fn compile(field: &Field) -> Result<Self, Fault> {
        field.expect_only(&["value", "jmesPath", "default"])?;
        let template = |name| Some(field.get(name)).filter(|it| !it.is_absent()).map(|it| Template::compile(&it));
        let (value, default) = (template("value").transpose()?, template("default").transpose()?);
        let query = Query::optional(&field.get("jmesPath"))?;
        if value.is_none() && query.is_none() && default.is_none() {
            return Err(field.invalid("must have a value or a jmesPath"));
        }
        Ok(Self { value, query, default })
    }

    pub(super) fn load(&self, scope: &Scope) -> Result<Value> {
        let value = self.value.as_ref().map(|value| value.evaluate(scope)).transpose()?;
        let found = match (&self.query, value.as_deref()) {
            (None, value) => value.map(Cow::Borrowed),
            (Some(query), input) if self.default.is_some() => {
                // As in Kyverno, null gives way to the default only when the scope was searched.
                query.attempt(input, scope)?.filter(|found| input.is_some() || !found.is_null())
            }
            (Some(query), Some(input)) => Some(query.search(input, scope)?),
            (Some(query), None) => Some(query.evaluate(scope)?),
        };
        let loaded = match (found, &self.default) {
            (None, Some(default)) => default.evaluate(scope)?,
            (found, _) => found.unwrap_or_default(),
        };
        if loaded.is_null() {
            return Err(Error::Unresolved("it evaluated to nil".into()));
        }
        // Each entry could otherwise double the one before.
        if size(&loaded) > MAX_BYTES {
            return Err(Error::invalid(format_args!("it is larger than {} MiB", MAX_BYTES >> 20)));
        }
        Ok(loaded.into_owned())
    }

    pub(super) fn source(&self, scope: &Scope) -> Source {
        let of_query = self.query.as_ref().map(|query| match self.value {
            Some(_) => query.source_of_parameters(scope),
            None => query.source(scope),
        });
        let templates = self.value.iter().chain(&self.default);
        templates.map(|template| template.source(scope)).chain(of_query).max().unwrap_or_default()
    }

    pub(super) fn has_own_wildcard(&self, scope: &Scope) -> bool {
        self.value.iter().chain(&self.default).any(|template| template.has_own_wildcard(scope))
            || self.query.as_ref().is_some_and(|query| query.has_own_wildcard(scope))
    }
}

/// About as many bytes as its JSON has.
fn size(value: &Value) -> usize {
    4 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields.iter().map(|(key, value)| key.len() + size(value)).sum(),
        _ => 0,
    }
}
