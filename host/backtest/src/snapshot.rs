//! A source as it was when it was first read, so that two versions read the same objects however long they take.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use reeve_contract::ObjectRef;
use reeve_core::{Collection, Event, Failure, Object, Write};
use reeve_sources::{Source, failure::refused};
use tokio::sync::OnceCell;

type Fetched = Arc<OnceCell<Option<Object>>>;

pub(crate) struct Snapshot {
    source: Arc<dyn Source>,
    lists: Mutex<BTreeMap<Collection, Arc<OnceCell<Event>>>>,
    /// Those that are fetched one by one, by reference and API version.
    objects: Mutex<BTreeMap<(ObjectRef, Option<String>), Fetched>>,
}

impl Snapshot {
    pub(crate) fn of(source: Arc<dyn Source>) -> Arc<Self> {
        Arc::new(Self { source, lists: Mutex::default(), objects: Mutex::default() })
    }

    /// Why any list failed.
    pub(crate) fn failures(&self) -> Vec<String> {
        let failure = |(collection, list): (&Collection, &Arc<OnceCell<Event>>)| match list.get()? {
            Event::Lost(why) => Some(format!("can't list {}: {why}", collection.kind)),
            _ => None,
        };
        self.lists.lock().iter().filter_map(failure).collect()
    }
}

#[async_trait]
impl Source for Snapshot {
    fn watch(self: Arc<Self>, collection: Collection) -> BoxStream<'static, Event> {
        let list = self.lists.lock().entry(collection.clone()).or_default().clone();
        only(async move { list.get_or_init(|| first_event(self.source.clone(), collection)).await.clone() })
    }

    async fn get(&self, target: &ObjectRef, version: Option<&str>) -> Result<Option<Object>, Failure> {
        let key = (target.clone(), version.map(str::to_owned));
        let fetched = self.objects.lock().entry(key).or_default().clone();
        let object = fetched.get_or_try_init(|| self.source.get(target, version)).await?;
        Ok(object.clone())
    }

    async fn write(&self, _write: &Write) -> Result<Option<Object>, Failure> {
        Err(refused("a backtest writes nothing"))
    }

    fn problems(&self) -> Vec<String> {
        self.source.problems()
    }

    fn misspelt_kinds(&self) -> Vec<(String, String)> {
        self.source.misspelt_kinds()
    }
}

/// A source as it would be once some manifests were applied to it.
pub(crate) struct Applied {
    pub base: Arc<dyn Source>,
    pub manifests: Arc<dyn Source>,
}

#[async_trait]
impl Source for Applied {
    fn watch(self: Arc<Self>, collection: Collection) -> BoxStream<'static, Event> {
        only(async move {
            let base = first_event(self.base.clone(), collection.clone()).await;
            let Event::Reset { objects: applied, .. } = first_event(self.manifests.clone(), collection).await else {
                return base;
            };
            let (stored, revision) = match base {
                Event::Reset { objects, revision } => (objects, revision),
                Event::Absent if !applied.is_empty() => (Vec::new(), 0),
                other => return other,
            };
            let by_name = stored.into_iter().chain(applied).map(|object| (object.name().clone(), object));
            Event::Reset { objects: BTreeMap::from_iter(by_name).into_values().collect(), revision }
        })
    }

    async fn get(&self, target: &ObjectRef, version: Option<&str>) -> Result<Option<Object>, Failure> {
        match self.manifests.get(target, version).await? {
            Some(object) => Ok(Some(object)),
            None => self.base.get(target, version).await,
        }
    }

    async fn write(&self, write: &Write) -> Result<Option<Object>, Failure> {
        self.base.write(write).await
    }
}

/// A watch starts with the whole list, or with why there is none.
async fn first_event(source: Arc<dyn Source>, collection: Collection) -> Event {
    source.watch(collection).next().await.unwrap_or_else(|| Event::Lost("its watch ended".into()))
}

fn only(event: impl Future<Output = Event> + Send + 'static) -> BoxStream<'static, Event> {
    stream::once(event).chain(stream::pending()).boxed()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use reeve_contract::Kind;
    use reeve_sources::StaticSource;
    use serde_json::json;

    use super::*;

    fn namespace(name: &str, label: &str) -> Object {
        Object::new(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"is": label}}}),
        )
        .unwrap()
    }

    /// Each read finds other labels.
    #[derive(Default)]
    struct Changing(AtomicU64);

    #[async_trait]
    impl Source for Changing {
        fn watch(self: Arc<Self>, _: Collection) -> BoxStream<'static, Event> {
            let label = self.0.fetch_add(1, Relaxed).to_string();
            only(
                async move { Event::Reset { objects: vec![namespace("a", &label), namespace("b", &label)], revision: 1 } },
            )
        }

        async fn get(&self, _: &ObjectRef, _: Option<&str>) -> Result<Option<Object>, Failure> {
            Ok(Some(namespace("a", &self.0.fetch_add(1, Relaxed).to_string())))
        }

        async fn write(&self, _: &Write) -> Result<Option<Object>, Failure> {
            Ok(None)
        }
    }

    async fn labels(source: Arc<dyn Source>) -> Vec<String> {
        let Event::Reset { objects, .. } = first_event(source, Collection::namespaces()).await else {
            panic!("no list")
        };
        objects.iter().map(|object| object.meta().labels["is"].clone()).collect()
    }

    #[tokio::test]
    async fn an_object_is_fetched_once() {
        let (snapshot, target) = (Snapshot::of(Arc::new(Changing::default())), Kind::NAMESPACE.named("a"));
        for _ in 0..2 {
            assert_eq!(snapshot.get(&target, None).await.unwrap().unwrap().meta().labels["is"], "0");
        }
    }

    #[tokio::test]
    async fn both_versions_read_one_list_and_only_the_candidate_its_manifests() {
        let snapshot = Snapshot::of(Arc::new(Changing::default()));
        let manifests = ["b", "c"].map(|name| (Kind::NAMESPACE.named(name), namespace(name, "new")));
        let applied = Applied { base: snapshot.clone(), manifests: Arc::new(StaticSource(manifests.into())) };
        assert_eq!(labels(snapshot.clone()).await, ["0", "0"]);
        assert_eq!(labels(Arc::new(applied)).await, ["0", "new", "new"]);
        assert_eq!(labels(snapshot).await, ["0", "0"]);
    }
}
