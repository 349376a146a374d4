//! An index of the strings in each object's `spec`. With it, a rule that a host name be unique reads one object
//! and not ten thousand. `observe` can't know which fields the policies compare, so it files every string.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use reeve_sdk::{Context, Entry, Kind, ObjectRef, Observation, Packed, ReadError};
use serde_json::Value;

/// An object with more strings than this, such as a pod, has one entry that lists their hashes. Every lookup finds it.
const MAX_STRINGS: usize = 32;

pub(crate) fn observe(target: &ObjectRef, body: &Value) -> Observation {
    let mut strings = BTreeSet::new();
    collect(&body["spec"], &mut strings);
    let name = format!("{}/{}/", target.namespace, target.name).into_bytes();
    let entries = if strings.len() > MAX_STRINGS {
        let hashes = strings.iter().flat_map(|text| short_hash(&target.kind, text));
        vec![Entry { key: key(&target.kind, None), value: name.into_iter().chain(hashes).collect() }]
    } else {
        strings.iter().map(|text| Entry { key: key(&target.kind, Some(text)), value: name.clone() }).collect()
    };
    Observation { entries, units: Vec::new() }
}

/// The objects that may have the string in their `spec`.
pub(super) fn holders(cx: &Context, kind: &Kind, text: &str) -> Result<Vec<ObjectRef>, ReadError> {
    let found = cx.lookup_packed(&Packed::from_iter([key(kind, Some(text)), key(kind, None)]))?;
    let wanted = short_hash(kind, text);
    let holder = |value: &[u8]| {
        let mut parts = value.splitn(3, |byte| *byte == b'/');
        let (namespace, name) = (str::from_utf8(parts.next()?).ok()?, str::from_utf8(parts.next()?).ok()?);
        let (hashes, _) = parts.next()?.as_chunks::<4>();
        (hashes.is_empty() || hashes.contains(&wanted)).then(|| kind.at(namespace, name))
    };
    Ok(found.lists().flatten().filter_map(holder).collect())
}

fn collect<'a>(value: &'a Value, strings: &mut BTreeSet<&'a str>) {
    match value {
        Value::String(text) => _ = strings.insert(text),
        Value::Array(items) => items.iter().for_each(|item| collect(item, strings)),
        Value::Object(fields) => fields.values().for_each(|field| collect(field, strings)),
        _ => {}
    }
}

fn key(kind: &Kind, text: Option<&str>) -> String {
    format!("={:x}", hash(kind, text))
}

fn short_hash(kind: &Kind, text: &str) -> [u8; 4] {
    (hash(kind, Some(text)) as u32).to_le_bytes()
}

/// Two strings with one hash only make the policy look at an object in vain.
fn hash(kind: &Kind, text: Option<&str>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&kind.group, &kind.name, text).hash(&mut hasher);
    hasher.finish()
}
