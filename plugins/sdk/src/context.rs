use std::time::{Duration, SystemTime};

use reeve_contract::{Changes, Child, Detail, Filter, Host, Kind, Linked, ObjectRef, Packed, PolicyResult, ReadError};
use serde::de::DeserializeOwned;

use crate::{Metadata, imports, metadata::Head};

/// What a call can read. Each read subscribes the unit to what it asked for, found or not.
///
/// Name in `T` only the fields that are needed: the rest are skipped.
pub struct Context<'a> {
    pub(crate) host: &'a dyn Host,
}

impl<'a> Context<'a> {
    /// For a plugin that answers some reads itself, and passes the others on to [`Context::host`].
    pub fn with_host(host: &'a dyn Host) -> Self {
        Self { host }
    }

    pub fn host(&self) -> &'a dyn Host {
        self.host
    }

    pub fn get<T: DeserializeOwned>(&self, target: &ObjectRef) -> Result<Option<T>, ReadError> {
        self.get_as(target, Detail::Whole)
    }

    /// Cheaper than [`Context::get`], above all for a Secret, whose body the host would have to fetch.
    pub fn metadata(&self, target: &ObjectRef) -> Result<Option<Metadata>, ReadError> {
        Ok(self.get_as::<Head>(target, Detail::Metadata)?.map(|head| head.metadata))
    }

    /// In the order of namespace and name.
    pub fn list<T: DeserializeOwned>(&self, kind: &Kind, filter: &Filter) -> Result<Vec<T>, ReadError> {
        self.list_as(kind, filter, Detail::Whole)
    }

    pub fn list_metadata(&self, kind: &Kind, filter: &Filter) -> Result<Vec<Metadata>, ReadError> {
        Ok(self.list_as::<Head>(kind, filter, Detail::Metadata)?.into_iter().map(|head| head.metadata).collect())
    }

    /// The objects that [`Context::list`] would give. It fetches none of a kind that is held
    /// [on demand](crate::Access::on_demand).
    pub fn names(&self, kind: &Kind, filter: &Filter) -> Result<Vec<ObjectRef>, ReadError> {
        Ok(self.host.list(kind, filter, Detail::Metadata)?.into_iter().map(|object| object.reference).collect())
    }

    /// What has changed since this instance last asked, for a plugin that keeps the objects of a kind parsed.
    /// Apply all of it before anything can fail. It counts as a list, except in [`Prepare`](crate::Prepare),
    /// where it only warms the instance up. So ask again in `admit`.
    pub fn changes(&self, kind: &Kind) -> Result<Changes, ReadError> {
        imports::changes(kind)
    }

    /// Gives one result of a named policy. Only `admit` may. It need not also deny.
    pub fn report(&self, result: PolicyResult) {
        imports::report(result);
    }

    /// The values that `observe` stored under a key, in the order of their objects.
    pub fn lookup<T: DeserializeOwned>(&self, key: &str) -> Result<Vec<T>, ReadError> {
        let found = self.lookup_packed(&Packed::from_iter([key]))?;
        let parse = |value| serde_json::from_slice(value).map_err(|error| unreadable(key, &error));
        found.lists().flatten().map(parse).collect()
    }

    /// For each key, the list of its raw values, in one call to the host.
    pub fn lookup_packed(&self, keys: &Packed) -> Result<Packed, ReadError> {
        self.host.lookup_each(keys)
    }

    /// Looks up the keys, and then the keys that their values name, in one call to the host. Each value must be
    /// [`Packed`], with a key at the position `link`.
    pub fn lookup_linked(&self, keys: &Packed, link: u32) -> Result<Linked, ReadError> {
        imports::lookup_linked(keys, link)
    }

    /// How the children that this unit has named last ended, in the order of their keys.
    pub fn children(&self) -> Vec<Child> {
        self.host.children()
    }

    /// When this call began.
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.host.now())
    }

    fn get_as<T: DeserializeOwned>(&self, target: &ObjectRef, detail: Detail) -> Result<Option<T>, ReadError> {
        let body = self.host.get(target, detail)?;
        body.map(|body| crate::parse_object(&body).map_err(|error| unreadable(target, &error))).transpose()
    }

    fn list_as<T: DeserializeOwned>(&self, kind: &Kind, filter: &Filter, detail: Detail) -> Result<Vec<T>, ReadError> {
        let objects = self.host.list(kind, filter, detail)?;
        objects.iter().map(|object| object.parse().map_err(|error| unreadable(&object.reference, &error))).collect()
    }
}

fn unreadable(what: impl std::fmt::Display, error: &serde_json::Error) -> ReadError {
    ReadError::Invalid(format!("{what} is not as the plugin expects: {error}"))
}
