//! An index of the strings in each object's `spec`. With it, a rule that a host name be unique reads one object
//! and not ten thousand. `observe` can't know which fields the policies compare, so it files every string.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use reeve_sdk::{Context, Entry, Kind, ObjectRef, Observation, Packed, ReadError};
use serde_json::Value;

/// An object with more strings than this has one entry instead, which every lookup finds.
const MAX_STRINGS: usize = 32;

pub(crate) fn observe(target: &ObjectRef, body: &Value) -> Observation {
    let mut strings = BTreeSet::new();
    collect(&body["spec"], &mut strings);
    let strings = if strings.len() > MAX_STRINGS { vec![None] } else { strings.into_iter().map(Some).collect() };
    let value = format!("{}/{}", target.namespace, target.name).into_bytes();
    let entries = strings.into_iter().map(|text| Entry { key: key(&target.kind, text), value: value.clone() });
    Observation { entries: entries.collect(), units: Vec::new() }
}

/// The objects that may have the string in their `spec`.
pub(super) fn holders(cx: &Context, kind: &Kind, text: &str) -> Result<Vec<ObjectRef>, ReadError> {
    let found = cx.lookup_packed(&Packed::from_iter([key(kind, Some(text)), key(kind, None)]))?;
    let names = found.lists().flatten().filter_map(|value| str::from_utf8(value).ok()?.split_once('/'));
    Ok(names.map(|(namespace, name)| kind.at(namespace, name)).collect())
}

fn collect<'a>(value: &'a Value, strings: &mut BTreeSet<&'a str>) {
    match value {
        Value::String(text) => _ = strings.insert(text),
        Value::Array(items) => items.iter().for_each(|item| collect(item, strings)),
        Value::Object(fields) => fields.values().for_each(|field| collect(field, strings)),
        _ => {}
    }
}

/// Two strings with one hash only make the policy look at an object in vain.
fn key(kind: &Kind, text: Option<&str>) -> String {
    let mut hasher = DefaultHasher::new();
    (&kind.group, &kind.name, text).hash(&mut hasher);
    format!("={:x}", hasher.finish())
}
