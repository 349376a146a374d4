//! Reads objects as expressions see them.

use reeve_cel::{Input, Value};
use reeve_sdk::{Filter, Kind, Metadata, ObjectRef, ValueExt};
use serde_json::{Value as Json, json};

use super::Caller;
use crate::error::Result;

impl Caller<'_> {
    pub(super) fn get(&self, target: ObjectRef) -> Result<Option<Value>> {
        let object = match self.sees_only_metadata(&target.kind) {
            true => self.cx.metadata(&target)?.as_ref().map(secret),
            false => self.cx.get::<Json>(&target)?.as_ref().map(Input::object),
        };
        self.read.borrow_mut().insert(target);
        Ok(object)
    }

    pub(super) fn list(&self, kind: &Kind, filter: &Filter) -> Result<Value> {
        if self.sees_only_metadata(kind) {
            return Ok(Value::list(self.cx.list_metadata(kind, filter)?.iter().map(secret)));
        }
        let objects = self.cx.list::<Json>(kind, filter)?;
        let reference = |it: &Json| kind.at(it.at("metadata.namespace").text(), it.at("metadata.name").text());
        self.read.borrow_mut().extend(objects.iter().map(reference));
        Ok(Value::list(objects.iter().map(Input::object)))
    }

    /// The host holds only the metadata of a cluster's Secrets, and fetches no more for a request or an audit.
    fn sees_only_metadata(&self, kind: &Kind) -> bool {
        let extra = self.request.extra;
        kind.is(&Kind::SECRET) && !extra.offline && (extra.phase.is_some() || extra.audit)
    }
}

/// An expression that looks beyond the metadata fails, where it would otherwise find the Secret empty.
fn secret(metadata: &Metadata) -> Value {
    let mut shown = json!({
        "name": metadata.name,
        "namespace": metadata.namespace,
        "uid": metadata.uid,
        "resourceVersion": metadata.resource_version,
        "labels": metadata.labels,
        "annotations": metadata.annotations,
        "finalizers": metadata.finalizers,
        "creationTimestamp": metadata.creation_timestamp,
        "deletionTimestamp": metadata.deletion_timestamp,
    });
    if let Some(fields) = shown.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != json!({}) && *value != json!([]));
    }
    let known = [("apiVersion", json!("v1")), ("kind", json!("Secret")), ("metadata", shown)];
    let known = known.into_iter().map(|(field, value)| (field, Value::from(&value)));
    Value::map(known.chain(["data", "type", "immutable"].map(|field| (field, Value::unread()))))
}
