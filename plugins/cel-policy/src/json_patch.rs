//! JSON patches as the API server applies them. Unlike in RFC 6902, a key that is absent reads as null, so that
//! `replace` adds it, and an index may count from the end.

use reeve_sdk::{ValueExt, prelude::Value};

/// A `test` that fails leaves the object as it was, and is no error.
pub(crate) fn apply(object: &Value, operations: &Value) -> Result<Value, String> {
    let mut patched = object.clone();
    for operation in operations.items() {
        let [name, path, from] = ["op", "path", "from"].map(|field| operation[field].text());
        let value = &operation["value"];
        let missing = |path: &str| format!("{name} operation does not apply: doc is missing path: {path:?}");
        let done = match name {
            "test" if get(&mut patched, path).ok_or_else(|| missing(path))? == *value => Some(()),
            "test" => return Ok(object.clone()),
            "add" => add(&mut patched, path, value.clone()),
            "remove" => remove(&mut patched, path).map(drop),
            "replace" => replace(&mut patched, path, value.clone()),
            "copy" | "move" => {
                let taken = if name == "copy" { get(&mut patched, from) } else { remove(&mut patched, from) };
                add(&mut patched, path, taken.ok_or_else(|| missing(from))?)
            }
            _ => return Err(format!("Unexpected kind: {name}")),
        };
        done.ok_or_else(|| missing(path))?;
    }
    Ok(patched)
}

/// The map or list that holds what the path names, and the last key.
fn parent<'a>(root: &'a mut Value, path: &str) -> Option<(&'a mut Value, String)> {
    let mut keys: Vec<_> = path.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect();
    let last = keys.pop()?;
    let within = keys.iter().try_fold(root, |within, key| match within {
        Value::Array(items) => position(key, items.len()).map(|index| &mut items[index]),
        _ => within.get_mut(key),
    })?;
    Some((within, last))
}

fn position(key: &str, length: usize) -> Option<usize> {
    let index: isize = key.parse().ok()?;
    let index = if index < 0 { length.checked_add_signed(index)? } else { index.unsigned_abs() };
    (index < length).then_some(index)
}

pub fn get(root: &mut Value, path: &str) -> Option<Value> {
    if path.is_empty() {
        return Some(root.clone());
    }
    match parent(root, path)? {
        (Value::Object(fields), key) => Some(fields.get(&key).cloned().unwrap_or_default()),
        (Value::Array(items), key) => position(&key, items.len()).map(|index| items[index].clone()),
        _ => None,
    }
}

pub fn add(root: &mut Value, path: &str, value: Value) -> Option<()> {
    match parent(root, path)? {
        (Value::Object(fields), key) => _ = fields.insert(key, value),
        (Value::Array(items), key) if key == "-" => items.push(value),
        (Value::Array(items), key) => items.insert(position(&key, items.len() + 1)?, value),
        _ => return None,
    }
    Some(())
}

pub fn remove(root: &mut Value, path: &str) -> Option<Value> {
    match parent(root, path)? {
        (Value::Object(fields), key) => fields.remove(&key),
        (Value::Array(items), key) => position(&key, items.len()).map(|index| items.remove(index)),
        _ => None,
    }
}

pub fn replace(root: &mut Value, path: &str, value: Value) -> Option<()> {
    if path.is_empty() {
        return value.is_object().then(|| *root = value);
    }
    match parent(root, path)? {
        (Value::Object(fields), key) => _ = fields.insert(key, value),
        (Value::Array(items), key) => {
            let index = position(&key, items.len())?;
            items[index] = value;
        }
        _ => return None,
    }
    Some(())
}
