//! What an object says of its own type.

use reeve_contract::{KUBERNETES, Kind};
use serde_json::Value;

/// In the source `kubernetes`.
pub(crate) fn kind_of(object: &Value) -> Option<Kind> {
    let group = object["apiVersion"].as_str().and_then(|version| version.split_once('/')).unwrap_or_default().0;
    let name = object["kind"].as_str().filter(|name| !name.is_empty())?;
    Some(Kind { source: KUBERNETES.into(), group: group.to_owned().into(), name: name.to_owned().into() })
}

pub(crate) fn version_of(object: &Value) -> &str {
    object["apiVersion"].as_str().and_then(|version| version.rsplit('/').next()).unwrap_or_default()
}
