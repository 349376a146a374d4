//! Whether keys are among values. Both are compared as text.

use std::{borrow::Cow, slice};

use serde_json::Value;

use super::operator::Operand;
use crate::{pattern, variables::as_text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Quantifier {
    Any,
    All,
    /// The deprecated `In`. It is `All` with no ranges, and with no wildcards if the key is a list.
    Subset,
}

enum Values<'a> {
    List(&'a [Value]),
    /// A list that was written as a string of JSON, as a ConfigMap must.
    Json(Vec<Value>),
    Range(&'a str),
    One(Cow<'a, str>),
}

/// None if either is null or a map.
pub(super) fn is_in(key: &Operand, value: &Operand, quantifier: Quantifier) -> Option<bool> {
    let keys = match key.value {
        Value::Null | Value::Object(_) => return None,
        Value::Array(keys) => keys,
        scalar => slice::from_ref(scalar),
    };
    let values = Values::of(value.value, quantifier)?;
    let has_many_keys = key.value.is_array();
    let is_exact = has_many_keys && quantifier == Quantifier::Subset;
    // Where Kyverno takes a wildcard on either side, it does so for both.
    let alike = |text: &str, other: &str| match is_exact {
        true => text == other,
        false => value.matches(other, text) || key.matches(text, other),
    };
    let is_member = |item: &Value| {
        let text = as_text(item);
        match &values {
            Values::List(items) => items.iter().any(|other| alike(&text, &as_text(other))),
            Values::Json(items) if has_many_keys => items.iter().any(|other| alike(&text, &as_text(other))),
            Values::Json(items) => value.value == &*text || items.iter().any(|other| as_text(other) == text),
            Values::Range(range) => *range == text || pattern::matches_text_pattern(&text.into(), range),
            Values::One(other) if has_many_keys => alike(&text, other),
            Values::One(other) => value.matches(other, &text),
        }
    };
    Some(if quantifier == Quantifier::Any { keys.iter().any(is_member) } else { keys.iter().all(is_member) })
}

impl<'a> Values<'a> {
    fn of(value: &'a Value, quantifier: Quantifier) -> Option<Self> {
        Some(match value {
            Value::Null | Value::Object(_) => return None,
            Value::Array(items) => Self::List(items),
            Value::String(text) if quantifier != Quantifier::Subset && pattern::is_range(text) => Self::Range(text),
            Value::String(text) if text.trim_start().starts_with('[') => {
                serde_json::from_str(text).map_or_else(|_| Self::One(text.into()), Self::Json)
            }
            scalar => Self::One(as_text(scalar)),
        })
    }
}
