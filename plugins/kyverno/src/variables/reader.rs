//! What a rule can learn of the cluster.

use std::time::SystemTime;

use reeve_sdk::{Context, Filter, Kind, Metadata, ObjectRef, ReadError};
use serde_json::Value;

use crate::discovery::{self, Resource};

pub(crate) trait Reader {
    fn get(&self, target: &ObjectRef) -> Result<Option<Value>, ReadError>;

    fn list(&self, kind: &Kind, filter: &Filter) -> Result<Vec<Value>, ReadError>;

    fn list_metadata(&self, kind: &Kind, filter: &Filter) -> Result<Vec<Metadata>, ReadError>;

    /// None if the cluster doesn't serve it.
    fn resource(&self, group: &str, plural: &str) -> Result<Option<Resource>, ReadError>;

    fn now(&self) -> SystemTime;
}

impl Reader for Context<'_> {
    fn get(&self, target: &ObjectRef) -> Result<Option<Value>, ReadError> {
        Context::get(self, target)
    }

    fn list(&self, kind: &Kind, filter: &Filter) -> Result<Vec<Value>, ReadError> {
        Context::list(self, kind, filter)
    }

    fn list_metadata(&self, kind: &Kind, filter: &Filter) -> Result<Vec<Metadata>, ReadError> {
        Context::list_metadata(self, kind, filter)
    }

    fn resource(&self, group: &str, plural: &str) -> Result<Option<Resource>, ReadError> {
        discovery::by_plural(self, group, plural)
    }

    fn now(&self) -> SystemTime {
        Context::now(self)
    }
}
