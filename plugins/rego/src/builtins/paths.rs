//! `json.filter` and `json.remove`. A path is a JSON pointer, or an array of keys.

use std::collections::BTreeSet;

use regorus::Value;

use super::{array, array_of, items, text};
use crate::json;

pub(super) fn filter(object: &Value, paths: &Value) -> Option<Value> {
    select(object, paths, true)
}

pub(super) fn remove(object: &Value, paths: &Value) -> Option<Value> {
    select(object, paths, false)
}

fn select(object: &Value, paths: &Value, keeps_chosen: bool) -> Option<Value> {
    let Value::Object(_) = object else { return None };
    let paths = items(paths)?.into_iter().map(keys).collect::<Option<Vec<_>>>()?;
    Some(walk(object, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>(), keeps_chosen))
}

fn keys(path: &Value) -> Option<Vec<Value>> {
    if let Some(keys) = array(path) {
        return Some(keys.to_vec());
    }
    let pointer = text(path)?;
    let keys = pointer.trim_start_matches('/').split('/').filter(|_| !pointer.is_empty());
    Some(keys.map(|key| key.replace("~1", "/").replace("~0", "~").into()).collect())
}

/// A path that goes on below a plain value keeps that value.
fn walk(value: &Value, paths: &[&[Value]], keeps_chosen: bool) -> Value {
    let part = |key: &Value, part: &Value| {
        let below: Vec<_> = paths.iter().filter(|path| path.first() == Some(key)).map(|path| &path[1..]).collect();
        if below.is_empty() || below.iter().any(|path| path.is_empty()) {
            (below.is_empty() != keeps_chosen).then(|| part.clone())
        } else {
            Some(walk(part, &below, keeps_chosen))
        }
    };
    match value {
        Value::Object(fields) => {
            json::object(fields.iter().filter_map(|(key, it)| Some((key.clone(), part(key, it)?))))
        }
        Value::Array(items) => {
            array_of(items.iter().enumerate().filter_map(|(at, it)| part(&at.to_string().into(), it)))
        }
        Value::Set(items) => items.iter().filter_map(|it| part(it, it)).collect::<BTreeSet<_>>().into(),
        _ => value.clone(),
    }
}
