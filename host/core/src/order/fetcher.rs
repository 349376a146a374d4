//! The reads of a `health` call. It has no view, so each `get` goes to the source.

use reeve_contract::{Child, Code, Detail, Filter, Host, Kind, ObjectRef, Packed, ReadError, Right};

use crate::{CallHost, Failure, Object, Rights, SecretFields};

pub struct Fetcher<F> {
    pub rights: Rights,
    pub secret_fields: SecretFields,
    pub now_ms: u64,
    /// Gets an object, in an API version if one is given.
    pub fetch: F,
}

impl<F> CallHost for Fetcher<F> where Self: Host {}

impl<F: Fn(&ObjectRef, Option<&str>) -> Result<Option<Object>, Failure>> Host for Fetcher<F> {
    fn get(&self, target: &ObjectRef, detail: Detail) -> Result<Option<String>, ReadError> {
        let version = &self.rights.check(target, Right::Read)?.access.version;
        let found = (self.fetch)(target, version.as_deref()).map_err(|failure| match failure.code {
            Code::Refused => ReadError::Denied(failure.message),
            _ => ReadError::Unavailable(failure.message),
        })?;
        Ok(found.map(|object| self.secret_fields.show(target, &object.cut(detail)).body))
    }

    fn list(&self, _: &Kind, _: &Filter, _: Detail) -> Result<Vec<reeve_contract::Object>, ReadError> {
        Err(only_get())
    }

    fn lookup(&self, _: &str, _: &mut Packed) -> Result<(), ReadError> {
        Err(only_get())
    }

    fn children(&self) -> Vec<Child> {
        Vec::new()
    }

    fn now(&self) -> u64 {
        self.now_ms
    }
}

fn only_get() -> ReadError {
    ReadError::Denied("`health` may only get objects".into())
}
