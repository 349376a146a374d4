//! A cluster as one command reads it: each kind is listed once, and the checked manifests are laid over it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use reeve_contract::{Code, Kind, ObjectRef};
use reeve_core::{Collection, Event, Failure, Object, Write};
use reeve_sources::{Kubernetes, ResourceType, Resources, Source, failure::refused, own_kinds::EXEMPTION};

/// The server stores none, so the source itself serves those that plugins ask for.
const ACCESS_REVIEW: Kind = Kind::kubernetes("authorization.k8s.io", "SubjectAccessReview");

pub(super) struct ClusterView {
    cluster: Arc<Kubernetes>,
    manifests: BTreeMap<ObjectRef, Object>,
    /// The namespaces that are audited. A team's credentials may reach no others.
    namespaces: BTreeSet<String>,
    /// The kinds that could be listed only in those.
    partial: Mutex<BTreeSet<String>>,
    /// The kinds that are in no namespace, which a team's audit goes on without if it may not list them.
    dispensable: BTreeSet<Kind>,
    /// Those that it has gone on without.
    unlisted: Mutex<BTreeSet<Kind>>,
}

impl ClusterView {
    pub(super) fn new(
        cluster: Arc<Kubernetes>,
        manifests: BTreeMap<ObjectRef, Object>,
        namespace: Option<&str>,
        resources: &Resources,
    ) -> Self {
        // Without these two, more is judged and less is exempt, so nothing goes unchecked.
        let is_dispensable = |kind: &Kind| namespace.is_some() && ![Kind::NAMESPACE, EXEMPTION].contains(kind);
        let in_none = resources.0.iter().filter(|found| !found.namespaced).map(ResourceType::to_kind);
        let dispensable = in_none.filter(is_dispensable).collect();
        let namespaces = match namespace {
            Some(namespace) => [namespace.to_owned()].into(),
            None => manifests.keys().map(|target| target.namespace.clone()).filter(|name| !name.is_empty()).collect(),
        };
        Self { cluster, manifests, namespaces, partial: Mutex::default(), dispensable, unlisted: Mutex::default() }
    }

    pub(super) fn unlisted(&self) -> BTreeSet<Kind> {
        self.unlisted.lock().clone()
    }

    pub(super) fn partial_lists(&self) -> Option<String> {
        let joined = |names: &BTreeSet<String>| Vec::from_iter(names.iter().map(String::as_str)).join(", ");
        let (kinds, namespaces) = (joined(&self.partial.lock()), joined(&self.namespaces));
        (!kinds.is_empty())
            .then(|| format!("you may not list {kinds} in all namespaces, so only those in {namespaces} were read"))
    }

    async fn list(&self, collection: &Collection) -> Event {
        let only_namespace = collection.selection.only_namespace();
        let listed = match self.cluster.list_once(collection, only_namespace).await {
            Err(failure) if failure.code == Code::Refused && self.dispensable.contains(&collection.kind) => {
                self.unlisted.lock().insert(collection.kind.clone());
                Ok(Some(Vec::new()))
            }
            Err(failure) if failure.code == Code::Refused && !self.namespaces.is_empty() => {
                self.list_in_own_namespaces(collection).await.map(Some)
            }
            listed => listed,
        };
        let own = self.manifests.iter().filter(|(target, _)| target.kind.is(&collection.kind));
        let own: Vec<_> = own.map(|(_, object)| object.cut(collection.detail)).collect();
        match listed {
            Err(failure) => Event::Lost(failure.message),
            Ok(None) if own.is_empty() => Event::Absent,
            Ok(stored) => {
                let all = stored.into_iter().flatten().chain(own).map(|object| (object.name().clone(), object));
                Event::Reset { objects: BTreeMap::from_iter(all).into_values().collect(), revision: 0 }
            }
        }
    }

    async fn list_in_own_namespaces(&self, collection: &Collection) -> Result<Vec<Object>, Failure> {
        let mut objects = Vec::new();
        for namespace in &self.namespaces {
            if collection.kind == Kind::NAMESPACE {
                // A role in a namespace lets its holder get that Namespace.
                let own = self.cluster.get(&Kind::NAMESPACE.named(namespace), None).await?;
                objects.extend(own.map(|own| own.cut(collection.detail)));
            } else {
                objects.extend(self.cluster.list_once(collection, Some(namespace)).await?.into_iter().flatten());
            }
        }
        self.partial.lock().insert(collection.kind.qualified());
        Ok(objects)
    }
}

#[async_trait]
impl Source for ClusterView {
    fn watch(self: Arc<Self>, collection: Collection) -> BoxStream<'static, Event> {
        if collection.kind == ACCESS_REVIEW {
            return self.cluster.clone().watch(collection);
        }
        stream::once(async move { self.list(&collection).await }).chain(stream::pending()).boxed()
    }

    async fn get(&self, target: &ObjectRef, version: Option<&str>) -> Result<Option<Object>, Failure> {
        match self.manifests.get(target) {
            Some(object) => Ok(Some(object.clone())),
            None => self.cluster.get(target, version).await,
        }
    }

    async fn write(&self, _write: &Write) -> Result<Option<Object>, Failure> {
        Err(refused("an audit writes nothing"))
    }
}
