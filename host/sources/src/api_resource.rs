//! The objects by which a folder or a set of manifests tells plugins which kinds it holds.

use reeve_contract::{Detail, Kind};
use reeve_core::Object;
use serde_json::json;

pub(crate) const KIND: &str = "APIResource";

/// It is named as kubectl spells the kind, and has the version of `example`.
pub(crate) fn describe(kind: &Kind, example: &Object) -> Option<Object> {
    let head = example.cut(Detail::Metadata).value();
    let version = head["apiVersion"].as_str().and_then(|version| version.rsplit('/').next()).unwrap_or_default();
    let metadata = json!({"name": kind.qualified()});
    Object::new(json!({"metadata": metadata, "group": kind.group, "version": version, "kind": kind.name})).ok()
}
