use std::collections::BTreeSet;

use regorus::Value;

use super::{Builtin, array, array_of, delegate, integer, items, paths};

pub(super) fn find(name: &str) -> Option<Builtin> {
    Some(match name {
        "and" => builtin!(|left, right| Some(left.as_set().ok()?.intersection(right.as_set().ok()?).into())),
        "or" => builtin!(|left, right| Some(left.as_set().ok()?.union(right.as_set().ok()?).into())),
        "count" => builtin!(|value| count(value).map(Value::from)),
        "object.get" => builtin!(|object, key, default| get(object, key, default)),
        "object.subset" => builtin!(|whole, part| match (whole, part) {
            (Value::Array(items), Value::Set(_)) if items.is_empty() => Some(false.into()),
            (Value::Object(_), Value::Object(_))
            | (Value::Set(_), Value::Set(_))
            | (Value::Array(_), Value::Array(_) | Value::Set(_)) =>
                delegate("object.subset", &[whole.clone(), part.clone()]),
            _ => None,
        }),
        "json.filter" => builtin!(|object, chosen| paths::filter(object, chosen)),
        "json.remove" => builtin!(|object, chosen| paths::remove(object, chosen)),
        "array.slice" => builtin!(|values, start, end| {
            let values = array(values)?;
            let end = integer(end)?.clamp(0, values.len() as i64);
            Some(values[integer(start)?.clamp(0, end) as usize..end as usize].to_vec().into())
        }),
        "array.flatten" => builtin!(|nested| {
            let inner = array(nested)?.iter().flat_map(|item| array(item).unwrap_or(std::slice::from_ref(item)));
            Some(array_of(inner.cloned()))
        }),
        // Version 1 dropped the rest, and many policies still use them.
        "all" => builtin!(|values| Some(items(values)?.iter().all(|value| **value == true.into()).into())),
        "any" => builtin!(|values| Some(items(values)?.iter().any(|value| **value == true.into()).into())),
        "set_diff" => builtin!(|left, right| Some(left.as_set().ok()?.difference(right.as_set().ok()?).into())),
        "cast_array" => builtin!(|value| Some(array_of(items(value)?.into_iter().cloned()))),
        "cast_set" => builtin!(|value| Some(items(value)?.into_iter().cloned().collect::<BTreeSet<_>>().into())),
        "cast_boolean" => builtin!(|value| matches!(value, Value::Bool(_)).then(|| value.clone())),
        "cast_null" => builtin!(|value| matches!(value, Value::Null).then_some(Value::Null)),
        "cast_object" => builtin!(|value| matches!(value, Value::Object(_)).then(|| value.clone())),
        "cast_string" => builtin!(|value| matches!(value, Value::String(_)).then(|| value.clone())),
        _ => return None,
    })
}

fn count(value: &Value) -> Option<usize> {
    match value {
        Value::String(text) => Some(text.chars().count()),
        Value::Array(items) => Some(items.len()),
        Value::Set(items) => Some(items.len()),
        Value::Object(fields) => Some(fields.len()),
        _ => None,
    }
}

/// A key that is an array is a path.
fn get(object: &Value, key: &Value, default: &Value) -> Option<Value> {
    let Value::Object(_) = object else { return None };
    let path = array(key).unwrap_or(std::slice::from_ref(key));
    match path.iter().fold(object, |value, key| &value[key]) {
        Value::Undefined => Some(default.clone()),
        found => Some(found.clone()),
    }
}
