//! A cluster for tests.

use std::time::{Duration, SystemTime};

use reeve_sdk::{Filter, Kind, Metadata, ObjectRef, ReadError, Selector, ValueExt};
use serde_json::Value;

use crate::{discovery::Resource, variables::Reader};

/// It serves the kinds of its objects. Every read of a Lease is denied.
#[derive(Default)]
pub(crate) struct Objects(pub Vec<Value>);

fn kind_of(object: &Value) -> Kind {
    let group = object["apiVersion"].text().split_once('/').map_or("", |(group, _)| group);
    Kind::parse("kubernetes", &format!("{}.{group}", object["kind"].text()))
}

impl Reader for Objects {
    fn get(&self, target: &ObjectRef) -> Result<Option<Value>, ReadError> {
        let is_target = |object: &Value| {
            object.at("metadata.name").text() == target.name
                && object.at("metadata.namespace").text() == target.namespace
        };
        Ok(self.list(&target.kind, &Filter::default())?.into_iter().find(is_target))
    }

    fn list(&self, kind: &Kind, filter: &Filter) -> Result<Vec<Value>, ReadError> {
        if kind.name == "Lease" {
            return Err(ReadError::Denied("the grant has no Leases".into()));
        }
        let selector = filter.labels.parse::<Selector>().map_err(|error| ReadError::Invalid(error.to_string()))?;
        let is_chosen = |object: &&Value| {
            let is_there = filter.namespace.is_empty() || object.at("metadata.namespace").text() == filter.namespace;
            is_there
                && kind_of(object).is(kind)
                && selector.matches_with(|key| object["metadata"]["labels"][key].as_str())
        };
        Ok(self.0.iter().filter(is_chosen).cloned().collect())
    }

    fn list_metadata(&self, kind: &Kind, filter: &Filter) -> Result<Vec<Metadata>, ReadError> {
        let metadata = |mut object: Value| serde_json::from_value(object["metadata"].take()).unwrap();
        Ok(self.list(kind, filter)?.into_iter().map(metadata).collect())
    }

    fn resource(&self, group: &str, plural: &str) -> Result<Option<Resource>, ReadError> {
        let example = self.0.iter().find(|object| kind_of(object).group == group && kind_of(object).plural() == plural);
        Ok(example.map(|object| Resource {
            group: group.into(),
            name: object["kind"].text().into(),
            plural: plural.into(),
            is_namespaced: !object.at("metadata.namespace").is_null(),
            is_guessed: false,
        }))
    }

    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000)
    }
}
