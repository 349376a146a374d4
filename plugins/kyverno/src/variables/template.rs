//! A tree of JSON with variables in its strings and keys.

use std::borrow::Cow;

use reeve_sdk::{Fault, Field};
use serde_json::{Map, Value};

use super::{Scope, Source, Text, references, resolve_references};
use crate::error::{Error, Result};

#[derive(Debug)]
pub(crate) enum Template {
    Constant(Value),
    Text(Text),
    List(Vec<Template>),
    Object(Vec<(Text, Template)>),
}

impl Template {
    pub(crate) fn compile(field: &Field) -> Result<Self, Fault> {
        Self::compile_resolved(&references::in_place_of(field, &*resolve_references(field)?))
    }

    fn compile_resolved(field: &Field) -> Result<Self, Fault> {
        let template = match field.value() {
            Value::String(text) => Self::Text(Text::parse(text, field)?),
            Value::Array(_) => Self::List(field.items()?.iter().map(Self::compile_resolved).collect::<Result<_, _>>()?),
            Value::Object(_) => {
                let entry =
                    |(key, value): (&str, Field)| Ok((Text::parse(key, &value)?, Self::compile_resolved(&value)?));
                Self::Object(field.entries()?.into_iter().map(entry).collect::<Result<_, Fault>>()?)
            }
            scalar => return Ok(Self::Constant(scalar.clone())),
        };
        Ok(template.folded().map_or(template, Self::Constant))
    }

    /// Its value, if it has no variables.
    fn folded(&self) -> Option<Value> {
        match self {
            Self::Constant(value) => Some(value.clone()),
            Self::Text(text) => text.as_constant().map(Value::from),
            Self::List(items) => items.iter().map(|item| item.as_constant().cloned()).collect(),
            Self::Object(entries) => {
                entries.iter().map(|(key, value)| Some((key.as_constant()?, value.as_constant()?.clone()))).collect()
            }
        }
    }

    pub(crate) fn as_constant(&self) -> Option<&Value> {
        match self {
            Self::Constant(value) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn evaluate<'a>(&'a self, scope: &'a Scope) -> Result<Cow<'a, Value>> {
        match self {
            Self::Constant(value) => Ok(Cow::Borrowed(value)),
            Self::Text(text) => text.evaluate(scope),
            Self::List(items) => items
                .iter()
                .map(|item| item.evaluate(scope).map(Cow::into_owned))
                .collect::<Result<_>>()
                .map(Cow::Owned),
            Self::Object(entries) => {
                let mut object = Map::new();
                for (key, value) in entries {
                    // Otherwise a key from an object could replace what the policy wrote beside it.
                    if object.insert(key.render(scope)?.into(), value.evaluate(scope)?.into_owned()).is_some() {
                        return Err(Error::invalid("a variable made two keys of one map the same"));
                    }
                }
                Ok(Cow::Owned(object.into()))
            }
        }
    }

    pub(crate) fn source(&self, scope: &Scope) -> Source {
        let source = match self {
            Self::Constant(_) => None,
            Self::Text(text) => Some(text.source(scope)),
            Self::List(items) => items.iter().map(|item| item.source(scope)).max(),
            Self::Object(entries) => {
                entries.iter().map(|(key, value)| key.source(scope).max(value.source(scope))).max()
            }
        };
        source.unwrap_or_default()
    }

    /// See [`Query::has_own_wildcard`](super::Query::has_own_wildcard).
    pub(crate) fn has_own_wildcard(&self, scope: &Scope) -> bool {
        match self {
            Self::Constant(_) => self.has_wildcard(),
            Self::Text(text) => text.has_wildcard() || text.variables().any(|it| it.has_own_wildcard(scope)),
            Self::List(items) => items.iter().any(|item| item.has_own_wildcard(scope)),
            Self::Object(entries) => entries.iter().any(|(_, value)| value.has_own_wildcard(scope)),
        }
    }

    /// Whether the policy wrote a `*` or a `?` in this string or list.
    pub(crate) fn has_wildcard(&self) -> bool {
        match self {
            Self::Constant(value) => value.to_string().contains(['*', '?']),
            Self::Text(text) => text.has_wildcard(),
            Self::List(items) => items.iter().any(Self::has_wildcard),
            Self::Object(_) => false,
        }
    }
}
