//! Lets a test's `generate` and `targets` read a Secret's data, as a unit can and `admit` can't.

use reeve_sdk::{Child, Detail, Filter, Host, Kind, Object, ObjectRef, Packed, ReadError, ValueExt};
use serde_json::Value;

/// The host says which Secrets a read finds, and the test what they hold.
pub(super) struct WithSecrets<'a> {
    pub host: &'a dyn Host,
    pub secrets: &'a [Value],
}

impl WithSecrets<'_> {
    fn body(&self, target: &ObjectRef) -> Result<String, ReadError> {
        let is_it = |secret: &&Value| {
            secret.at("metadata.namespace").text() == target.namespace
                && secret.at("metadata.name").text() == target.name
        };
        let missing = || ReadError::Invalid(format!("the test doesn't give {target}"));
        self.secrets.iter().find(is_it).map(Value::to_string).ok_or_else(missing)
    }
}

impl Host for WithSecrets<'_> {
    fn get(&self, target: &ObjectRef, detail: Detail) -> Result<Option<String>, ReadError> {
        if target.kind != Kind::SECRET || detail == Detail::Metadata {
            return self.host.get(target, detail);
        }
        self.host.get(target, Detail::Metadata)?.map(|_| self.body(target)).transpose()
    }

    fn list(&self, kind: &Kind, filter: &Filter, detail: Detail) -> Result<Vec<Object>, ReadError> {
        if *kind != Kind::SECRET || detail == Detail::Metadata {
            return self.host.list(kind, filter, detail);
        }
        let whole = |Object { reference, .. }| Ok(Object { body: self.body(&reference)?, reference });
        self.host.list(kind, filter, Detail::Metadata)?.into_iter().map(whole).collect()
    }

    fn lookup(&self, key: &str, values: &mut Packed) -> Result<(), ReadError> {
        self.host.lookup(key, values)
    }

    fn children(&self) -> Vec<Child> {
        self.host.children()
    }

    fn now(&self) -> u64 {
        self.host.now()
    }
}
