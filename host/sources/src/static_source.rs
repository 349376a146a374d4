//! Objects that never change, standing in for a cluster when a command works offline.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use reeve_contract::{KUBERNETES, Kind, ObjectRef};
use reeve_core::{Collection, Event, Failure, Object, Write};

use crate::{Source, Sources, api_resource, failure::refused};

/// The source that says which kinds there are among a command's manifests.
const MANIFESTS: &str = "manifests";

/// Every kind exists in it, with the objects given or none.
pub struct StaticSource(pub BTreeMap<ObjectRef, Object>);

impl StaticSource {
    /// The source `kubernetes` with these objects, and the source `manifests` with their kinds.
    pub fn in_place_of_a_cluster(objects: BTreeMap<ObjectRef, Object>) -> Sources {
        let kinds = Self(kinds_among(MANIFESTS, &objects));
        Sources::from([(KUBERNETES.into(), Arc::new(Self(objects)) as _), (MANIFESTS.into(), Arc::new(kinds) as _)])
    }

    /// What the source `files` would serve of a folder with these objects, whose references name that source.
    pub fn in_place_of_a_folder(mut objects: BTreeMap<ObjectRef, Object>) -> Self {
        objects.extend(kinds_among("files", &objects));
        Self(objects)
    }
}

fn kinds_among(source: &'static str, objects: &BTreeMap<ObjectRef, Object>) -> BTreeMap<ObjectRef, Object> {
    let examples: BTreeMap<_, _> = objects.iter().map(|(target, object)| (&target.kind, object)).collect();
    let described = examples.into_iter().filter_map(|(kind, example)| api_resource::describe(kind, example));
    described.map(|object| (object.name().reference(&Kind::of(source, "", api_resource::KIND)), object)).collect()
}

#[async_trait]
impl Source for StaticSource {
    fn watch(self: Arc<Self>, collection: Collection) -> BoxStream<'static, Event> {
        let objects = self.0.iter().filter(|(target, _)| target.kind.is(&collection.kind));
        let objects = objects.map(|(_, object)| object.cut(collection.detail)).collect();
        stream::iter([Event::Reset { objects, revision: 0 }]).chain(stream::pending()).boxed()
    }

    async fn get(&self, target: &ObjectRef, _version: Option<&str>) -> Result<Option<Object>, Failure> {
        Ok(self.0.get(target).cloned())
    }

    async fn write(&self, _write: &Write) -> Result<Option<Object>, Failure> {
        Err(refused("there is no cluster to write to"))
    }
}
