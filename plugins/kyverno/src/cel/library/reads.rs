//! Reads objects as expressions see them.

use reeve_cel::{Input, Value};
use reeve_sdk::{Filter, Kind, Metadata, ObjectRef, ValueExt};
use serde_json::{Value as Json, json};

use super::{Call, Caller};
use crate::{context::secrets, error::Result, request::check_revealed};

impl Caller<'_> {
    pub(super) fn get(&self, target: ObjectRef) -> Result<Option<Value>> {
        let object = match self.sees_only_metadata(&target.kind) {
            true => self.cx.metadata(&target)?.as_ref().map(secret),
            false => {
                let object = self.cx.get::<Json>(&target)?;
                check_revealed(&target.kind, object.as_slice())?;
                object.as_ref().map(Input::object)
            }
        };
        self.read.borrow_mut().insert(target);
        Ok(object)
    }

    pub(super) fn list(&self, kind: &Kind, filter: &Filter) -> Result<Value> {
        if self.sees_only_metadata(kind) {
            return Ok(Value::list(self.cx.list_metadata(kind, filter)?.iter().map(secret)));
        }
        let objects = self.cx.list::<Json>(kind, filter)?;
        check_revealed(kind, &objects)?;
        let reference = |it: &Json| kind.at(it.at("metadata.namespace").text(), it.at("metadata.name").text());
        self.read.borrow_mut().extend(objects.iter().map(reference));
        Ok(Value::list(objects.iter().map(Input::object)))
    }

    /// The host holds only the metadata of a cluster's Secrets, and fetches no more for a request or an audit.
    fn sees_only_metadata(&self, kind: &Kind) -> bool {
        kind.is(&Kind::SECRET) && self.call == Call::Admit && !self.request.extra.offline
    }
}

/// An expression that looks at a field which was not read fails, where it would otherwise find it absent.
fn secret(metadata: &Metadata) -> Value {
    let known = Value::map(secrets::known_metadata(metadata).map(|(field, value)| (field, Value::from(&value))));
    let head = [
        ("apiVersion", Value::from(&json!("v1"))),
        ("kind", Value::from(&json!("Secret"))),
        ("metadata", Value::partly_read(known, &secrets::UNREAD_METADATA)),
    ];
    Value::partly_read(Value::map(head), &secrets::UNREAD_BODY)
}
