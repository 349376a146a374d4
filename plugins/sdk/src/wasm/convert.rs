//! Between the generated types and the contract's.

use reeve_contract::{Action, Detail, Entry, Kind, Object, ObjectRef, ReadError, Subject, Unit, Verb};

use super::{host, types};

impl From<Kind> for types::Kind {
    fn from(Kind { source, group, name }: Kind) -> Self {
        Self { source: source.into(), group: group.into(), name: name.into() }
    }
}

impl From<ObjectRef> for types::ObjectRef {
    fn from(ObjectRef { kind, namespace, name }: ObjectRef) -> Self {
        Self { kind: kind.into(), namespace, name }
    }
}

impl From<types::ObjectRef> for ObjectRef {
    fn from(types::ObjectRef { kind, namespace, name }: types::ObjectRef) -> Self {
        Self {
            kind: Kind { source: kind.source.into(), group: kind.group.into(), name: kind.name.into() },
            namespace,
            name,
        }
    }
}

impl From<types::Object> for Object {
    fn from(types::Object { reference, body }: types::Object) -> Self {
        Self { reference: reference.into(), body }
    }
}

impl From<types::Subject> for Subject {
    fn from(types::Subject { user, groups }: types::Subject) -> Self {
        Self { user, groups }
    }
}

impl From<Entry> for types::Entry {
    fn from(Entry { key, value }: Entry) -> Self {
        Self { key, value }
    }
}

impl From<Unit> for types::Unit {
    fn from(Unit { key, payload }: Unit) -> Self {
        Self { key, payload }
    }
}

impl From<types::Unit> for Unit {
    fn from(types::Unit { key, payload }: types::Unit) -> Self {
        Self { key, payload }
    }
}

impl From<types::Verb> for Verb {
    fn from(verb: types::Verb) -> Self {
        match verb {
            types::Verb::Apply => Self::Apply,
            types::Verb::Create => Self::Create,
            types::Verb::Patch => Self::Patch,
            types::Verb::Delete => Self::Delete,
        }
    }
}

impl TryFrom<Action> for types::Action {
    type Error = serde_json::Error;

    fn try_from(Action { verb, target, body, options }: Action) -> serde_json::Result<Self> {
        let verb = match verb {
            Verb::Apply => types::Verb::Apply,
            Verb::Create => types::Verb::Create,
            Verb::Patch => types::Verb::Patch,
            Verb::Delete => types::Verb::Delete,
        };
        Ok(Self {
            verb,
            target: target.into(),
            body: serde_json::to_string(&body)?,
            options: serde_json::to_string(&options)?,
        })
    }
}

impl From<Detail> for host::Detail {
    fn from(detail: Detail) -> Self {
        match detail {
            Detail::Metadata => Self::Metadata,
            Detail::Whole => Self::Whole,
        }
    }
}

impl From<host::ReadError> for ReadError {
    fn from(error: host::ReadError) -> Self {
        match error {
            host::ReadError::Unavailable(why) => Self::Unavailable(why),
            host::ReadError::Denied(why) => Self::Denied(why),
            host::ReadError::Invalid(why) => Self::Invalid(why),
        }
    }
}
