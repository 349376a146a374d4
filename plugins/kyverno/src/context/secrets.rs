//! API calls for Secrets. Reeve holds only their metadata, and fetches no more for a request or an audit.

use reeve_sdk::{Filter, Kind, Metadata};
use serde_json::{Value, json};

use crate::{error::Result, variables::Reader};

/// Stands for a field that was not read. If it shows in a result, the Secret has to be read whole.
const UNREAD: &str = "(unread field of a Secret)";
pub(crate) const UNREAD_BODY: [&str; 3] = ["data", "immutable", "type"];
pub(crate) const UNREAD_METADATA: [&str; 3] = ["generateName", "managedFields", "ownerReferences"];

pub(super) fn is_unread_field(name: &str) -> bool {
    UNREAD_BODY.contains(&name) || UNREAD_METADATA.contains(&name)
}

pub(super) fn has_unread(result: &Value) -> bool {
    result.to_string().contains(UNREAD)
}

/// With a name, at most one.
pub(super) fn without_bodies(reader: &dyn Reader, filter: Filter, name: Option<&str>) -> Result<Vec<Value>> {
    let filter = Filter { name_prefix: name.unwrap_or_default().into(), ..filter };
    let is_wanted = |it: &Metadata| name.is_none_or(|name| it.name == name && it.namespace == filter.namespace);
    Ok(reader.list_metadata(&Kind::SECRET, &filter)?.into_iter().filter(is_wanted).map(secret).collect())
}

/// The fields of `metadata` that are read, if they are there.
pub(crate) fn known_metadata(metadata: &Metadata) -> impl Iterator<Item = (&'static str, Value)> + use<> {
    let known = [
        ("name", json!(metadata.name)),
        ("namespace", json!(metadata.namespace)),
        ("uid", json!(metadata.uid)),
        ("resourceVersion", json!(metadata.resource_version)),
        ("labels", json!(metadata.labels)),
        ("annotations", json!(metadata.annotations)),
        ("finalizers", json!(metadata.finalizers)),
        ("creationTimestamp", json!(metadata.creation_timestamp)),
        ("deletionTimestamp", json!(metadata.deletion_timestamp)),
    ];
    known.into_iter().filter(|(_, value)| ![Value::Null, json!({}), json!([])].contains(value))
}

fn secret(metadata: Metadata) -> Value {
    let unread = |field| (field, Value::from(UNREAD));
    let metadata = known_metadata(&metadata).chain(UNREAD_METADATA.map(unread)).collect();
    let head = [("apiVersion", json!("v1")), ("kind", json!("Secret")), ("metadata", metadata)];
    head.into_iter().chain(UNREAD_BODY.map(unread)).collect()
}
