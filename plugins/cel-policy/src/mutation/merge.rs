//! Merges an apply configuration into an object, as server-side apply would with no field owners.

use std::collections::{BTreeMap, BTreeSet};

use reeve_sdk::{ValueExt, prelude::*};

use super::conformance;
use crate::schema::Schema;

pub(super) fn apply(object: &Value, mut configuration: Value, schema: Schema) -> Result<Value, String> {
    if let Some(fields) = configuration.as_object_mut() {
        fields.retain(|field, _| field != "apiVersion" && field != "kind");
    }
    conformance::check(&configuration, &Value::Null, schema, "")
        .map_err(|why| format!("failed to convert patch object to typed object: {why}"))?;
    let mut atomic = Vec::new();
    find_atomic(&configuration, schema, "", &mut atomic);
    if !atomic.is_empty() {
        let paths = atomic.join(", ");
        return Err(format!("invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: {paths}"));
    }
    merge(object, &configuration, schema, "")
}

/// To set a part of one of these would drop the rest, so the API server refuses it.
fn find_atomic(value: &Value, schema: Schema, path: &str, found: &mut Vec<String>) {
    let is_atomic_list = schema.type_name() == "array" && schema.list_keys().is_none();
    if (value.is_array() && is_atomic_list) || (value.is_object() && schema.is_atomic_map()) {
        found.push(path.into());
    }
    for (key, field) in value.entries() {
        if let Some(schema) = schema.declared(key) {
            find_atomic(field, schema, &format!("{path}.{key}"), found);
        }
    }
    for (index, item) in value.items().enumerate() {
        find_atomic(item, schema.item(), &format!("{path}[{index}]"), found);
    }
}

/// `live` is null if it is absent.
fn merge(live: &Value, applied: &Value, schema: Schema, path: &str) -> Result<Value, String> {
    match applied {
        Value::Null => Err(format!("{path}: an apply configuration can't remove a field with null")),
        Value::Array(_) if schema.list_keys().is_some() => merge_items(live, applied, schema, path),
        Value::Object(fields) if !schema.is_atomic_map() => {
            let mut merged = live.as_object().cloned().unwrap_or_default();
            for (key, field) in fields {
                let schema = schema.field(key).unwrap_or(Schema::ANY);
                merged.insert(key.clone(), merge(&live[key], field, schema, &format!("{path}.{key}"))?);
            }
            Ok(merged.into())
        }
        _ => Ok(applied.clone()),
    }
}

/// The applied items keep their order. Each other item stays before the shared one that followed it, and new items
/// go as late as they can.
fn merge_items(live: &Value, applied: &Value, schema: Schema, path: &str) -> Result<Value, String> {
    let live = identified(live, schema, path)?;
    let applied = identified(applied, schema, path)?;
    let live_by_key: BTreeMap<_, _> = live.iter().cloned().collect();
    let applied_keys: BTreeSet<_> = applied.iter().map(|(key, _)| key).collect();

    let mut merged = Vec::new();
    let mut done = BTreeSet::new();
    let mut rest = live.iter().peekable();
    for (index, (key, item)) in applied.iter().enumerate() {
        let next_shared = applied[index..].iter().map(|(key, _)| key).find(|key| live_by_key.contains_key(*key));
        while let Some((passed, unchanged)) = rest.next_if(|(live_key, _)| Some(live_key) != next_shared) {
            if !applied_keys.contains(passed) {
                merged.push((*unchanged).clone());
            } else if next_shared.is_none() && done.contains(passed) {
                break;
            }
        }
        rest.next_if(|(live_key, _)| live_key == key);
        let before = live_by_key.get(key).copied().unwrap_or(&Value::Null);
        merged.push(merge(before, item, schema.item(), &format!("{path}[{index}]"))?);
        done.insert(key);
    }
    merged.extend(rest.filter(|(key, _)| !applied_keys.contains(key)).map(|(_, item)| (*item).clone()));
    Ok(merged.into())
}

/// Each item with what identifies it, as text.
fn identified<'a>(list: &'a Value, schema: Schema, path: &str) -> Result<Vec<(String, &'a Value)>, String> {
    let fields = schema.list_keys().unwrap_or_default();
    let mut seen = BTreeSet::new();
    let mut items = Vec::new();
    for item in list.items() {
        let value_of = |field: &str| item.get(field).or_else(|| schema.item().default_of(field));
        let parts: Vec<_> = fields.iter().filter_map(|field| Some(format!("{field}={}", value_of(field)?))).collect();
        let key = match (fields.is_empty(), parts.is_empty()) {
            (true, _) => format!("={item}"),
            (false, true) => return Err(format!("{path}: an item omits all key fields: {}", fields.join(", "))),
            (false, false) => parts.join(","),
        };
        if !seen.insert(key.clone()) {
            return Err(format!("{path}: duplicate entries for key [{key}]"));
        }
        items.push((key, item));
    }
    Ok(items)
}
