//! The values that a test gives, under dotted names such as `dictionary.data.env`.

use reeve_jmespath::descend;
use serde_json::{Map, Value};

/// `{"$foreach": [..]}` stands for its item at the element's index.
const FOR_EACH: &str = "$foreach";

pub(super) fn has(values: &Map<String, Value>, name: &str) -> bool {
    values.keys().any(|key| keys(key).next() == Some(name))
}

/// All that is given at this path or below it.
pub(super) fn at(values: &Map<String, Value>, path: &[String], element_index: Option<usize>) -> Option<Value> {
    let mut found = None;
    for (name, value) in values {
        let value = match value.get(FOR_EACH) {
            Some(items) => element_index.and_then(|index| items.get(index)),
            None => Some(value),
        };
        let name: Vec<_> = keys(name).collect();
        let Some(value) = value.filter(|_| name.iter().zip(path).all(|(one, other)| one == other)) else { continue };
        let Ok(value) = descend(value, path.get(name.len()..).unwrap_or_default()) else { continue };
        let nest = |inner, key: &&str| Value::from_iter([(*key, inner)]);
        merge(found.get_or_insert(Value::Null), name.iter().skip(path.len()).rev().fold(value.clone(), nest));
    }
    found
}

/// Lays all that is given at this path, or below it, over the value that is there.
pub(crate) fn merge_given(base: &mut Value, values: &Map<String, Value>, path: &[String]) {
    at(values, path, None).into_iter().for_each(|given| merge(base, given));
}

pub(super) fn merge(base: &mut Value, given: Value) {
    match (base, given) {
        (Value::Object(base), Value::Object(given)) => {
            given.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, given) => *base = given,
    }
}

/// A key in double quotes may hold dots.
fn keys(name: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let is_separator = move |character| {
        is_quoted ^= character == '"';
        character == '.' && !is_quoted
    };
    name.split(is_separator).map(|key| key.trim_matches('"'))
}
