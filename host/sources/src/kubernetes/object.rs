//! Objects from the server's JSON, the same bytes whether they came by list, watch or get.

use std::collections::BTreeMap;

use reeve_contract::OWNER_ANNOTATION;
use reeve_core::{Failure, Name, Object};
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::{api::parse, discovery::Resource, managed_fields};
use crate::failure::unavailable;

/// Tools keep a copy of the whole object in these, a Secret's data included.
const COPIES: [&str; 3] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "kopf.zalando.org/last-handled-configuration",
    "kapp.k14s.io/original",
];
/// A longer annotation is most likely some other tool's copy.
const MAX_ANNOTATION_BYTES: usize = 8 << 10;
/// What is kept of an object that is past the parser's 128 levels.
const LEVELS_KEPT: usize = 64;

/// An object that can't be parsed has `unreadable: true`, and as much as can be. Left out, it would seem deleted.
pub(super) fn whole(json: &[u8], resource: &Resource) -> Result<Object, Failure> {
    if let Ok(body) = parse::<Value>(json) {
        let is_marked = body["metadata"]["annotations"][OWNER_ANNOTATION].is_string();
        let overwritten = if is_marked { managed_fields::overwritten(&body) } else { Vec::new() };
        return Ok(named(body, resource)?.with_overwritten(overwritten));
    }
    let mut body = match parse::<Map<String, Value>>(&upper_levels(json)) {
        Ok(fields) => fields.into(),
        Err(_) => head(json, resource)?.value(),
    };
    body["unreadable"] = true.into();
    let object = named(body, resource)?;
    tracing::warn!(kind = resource.kind, object = ?object.name(), "cannot parse all of the object; marking it unreadable");
    Ok(object)
}

/// Puts null in place of each map and list below [`LEVELS_KEPT`].
fn upper_levels(json: &[u8]) -> Vec<u8> {
    let (mut kept, mut level, mut in_string, mut is_escaped) = (Vec::new(), 0usize, false, false);
    for &byte in json {
        let opens = !in_string && b"{[".contains(&byte);
        level += usize::from(opens);
        if level <= LEVELS_KEPT {
            kept.push(byte);
        } else if opens && level == LEVELS_KEPT + 1 {
            kept.extend(b"null");
        }
        level = level.saturating_sub(usize::from(!in_string && b"}]".contains(&byte)));
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
    }
    kept
}

pub(super) fn head(json: &[u8], resource: &Resource) -> Result<Object, Failure> {
    #[derive(Deserialize)]
    struct Head<'a> {
        #[serde(borrow)]
        metadata: BTreeMap<String, &'a RawValue>,
    }
    let mut metadata = Map::new();
    for (field, raw) in parse::<Head>(json)?.metadata {
        let value = match field.as_str() {
            "managedFields" => continue,
            "annotations" => match small_annotations(raw)? {
                kept if kept.is_empty() => continue,
                kept => kept.into(),
            },
            _ => parse(raw.get().as_bytes())?,
        };
        metadata.insert(field, value);
    }
    named(json!({"metadata": metadata}), resource)
}

/// An object with only its name, its namespace and its resourceVersion.
pub(super) fn stub(json: &[u8]) -> Result<Object, Failure> {
    #[derive(Deserialize)]
    struct Stub {
        metadata: Identity,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Identity {
        name: String,
        namespace: String,
        resource_version: String,
    }
    let Identity { name, namespace, resource_version } = parse::<Stub>(json)?.metadata;
    Ok(Object::named(Name::new(&namespace, &name), resource_version.parse().unwrap_or(0)))
}

fn small_annotations(raw: &RawValue) -> Result<Map<String, Value>, Failure> {
    let all: Option<BTreeMap<String, &RawValue>> = parse(raw.get().as_bytes())?;
    let mut kept = Map::new();
    for (key, raw) in all.into_iter().flatten().filter(|(key, _)| !COPIES.contains(&key.as_str())) {
        let value: String = parse(raw.get().as_bytes())?;
        if value.len() <= MAX_ANNOTATION_BYTES {
            kept.insert(key, value.into());
        }
    }
    Ok(kept)
}

/// A list's items lack `apiVersion` and `kind`, and metadata comes as the kind `PartialObjectMetadata`.
fn named(mut body: Value, resource: &Resource) -> Result<Object, Failure> {
    if let Some(fields) = body.as_object_mut() {
        fields.insert("apiVersion".into(), resource.api_version.clone().into());
        fields.insert("kind".into(), resource.kind.clone().into());
    }
    body.sort_all_objects();
    Object::new(body).map_err(|error| unavailable(format!("the API server sent a {}, but {error}", resource.kind)))
}
