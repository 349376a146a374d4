//! A Kubernetes cluster, of any kinds, spoken to in raw JSON.

mod api;
mod authorship;
mod channels;
mod client;
mod cluster_info;
mod config;
mod discovery;
mod error;
mod exec;
mod follow;
mod lease;
mod list;
mod listing;
mod lookups;
mod managed_fields;
mod manifests;
mod object;
mod object_stream;
pub mod own_kinds;
mod ownership_key;
mod pods;
mod port_forward;
mod reserved;
mod resources;
mod reviews;
mod saved_state;
mod scan;
mod splitter;
mod string_data;
mod tokens;
mod unchanged;
mod watch;
mod write;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use reeve_contract::{Code, ObjectRef};
use reeve_core::{Collection, Event, Failure, Object, Operation, Write};
use tokio::sync::{Mutex, Semaphore};

use self::{
    api::{Api, Request},
    discovery::{Discovery, Resource},
    error::ApiError,
    ownership_key::refuse_key,
    reserved::{refuse_reading, refuse_writing},
    write::Writer,
};
pub use self::{
    client::proxy::InvalidProxy,
    cluster_info::{Identity, ResourceType},
    config::{CredentialsError, KubeconfigError, KubernetesConfig},
    exec::{Exec, ExecEvent, ExecInput, ExecOutput},
    lease::KubernetesLease,
    managed_fields::MANAGER as FIELD_MANAGER,
    manifests::{ApplyOptions, LabelQuery, LiveObject},
    ownership_key::{DEFAULT_KEY_NAMESPACE, ownership_key_name},
    pods::{Pod, PodError},
    resources::Resources,
    saved_state::KubernetesStore,
    scan::{Scan, Unparsed},
    string_data::fold_string_data,
    tokens::TokenHolder,
};
use crate::{KeyStore, ObjectEvent, Projection, Source, failure::refused, feed::Feed};

pub struct Kubernetes {
    api: Api,
    discovery: Discovery,
    reviews: reviews::Reviews,
    /// Limits how many single objects are watched at once.
    watches: Semaphore,
    /// The server ends each watch after this long, so a longer silence means a dead connection.
    watch_time: Duration,
    /// The namespace of the ownership key's Secret.
    key_namespace: String,
    key_creation: Mutex<()>,
}

impl Kubernetes {
    /// Loads credentials, and sends nothing. None if no cluster is configured anywhere.
    pub async fn connect(config: KubernetesConfig) -> Result<Option<Self>, KubeconfigError> {
        let api = config.api().await?;
        let watches = Semaphore::new(follow::WATCHES_AT_ONCE);
        Ok(api.map(|api| Self {
            discovery: Discovery::new(api.clone()),
            reviews: reviews::Reviews::default(),
            api,
            watches,
            watch_time: watch::MAX_WATCH_TIME,
            key_namespace: DEFAULT_KEY_NAMESPACE.to_owned(),
            key_creation: Mutex::default(),
        }))
    }

    /// Sets the watch timeout, so that a dead connection is noticed within a third of this time plus 5 s.
    #[must_use]
    pub fn stale_after(self, time: Duration) -> Self {
        Self { watch_time: (time / 3).clamp(watch::MIN_WATCH_TIME, watch::MAX_WATCH_TIME), ..self }
    }

    #[must_use]
    pub fn key_namespace(self, namespace: &str) -> Self {
        Self { key_namespace: namespace.to_owned(), ..self }
    }

    /// Like [`Source::get`], but it can read an ownership key.
    async fn get_unrestricted(&self, target: &ObjectRef, version: Option<&str>) -> Result<Option<Object>, Failure> {
        let get = |resource: Arc<Resource>| async move {
            let reply = self.api.call_if_found(Request::get(resource.object_path(target)?)).await?;
            Ok(reply.map(|json| object::whole(&json, &resource)).transpose()?)
        };
        Ok(self.on_resource(target, version, get).await?.flatten())
    }

    /// Like [`Source::write`], but it can change an ownership key, or what else is reserved for Reeve. Never call it on a plugin's behalf.
    pub async fn write_unrestricted(&self, write: &Write) -> Result<Option<Object>, Failure> {
        let target = &write.target;
        if target.kind.is(&reviews::KIND) {
            return reviews::create(self, write).await;
        }
        let run = |resource| async move { Writer::new(&self.api, resource, target)?.run(write).await };
        match self.on_resource(target, write.version.as_deref(), run).await? {
            Some(written) => Ok(written),
            None if write.operation == Operation::Delete => Ok(None),
            None => Err(Failure::new(Code::Missing, format!("the cluster has no kind {}", target.kind.qualified()))),
        }
    }

    /// Runs a request on the target's resource, or gives none if the cluster has no such kind.
    async fn on_resource<F: Future<Output = Result<Option<Object>, ApiError>>>(
        &self,
        target: &ObjectRef,
        version: Option<&str>,
        request: impl Fn(Arc<Resource>) -> F,
    ) -> Result<Option<Option<Object>>, ApiError> {
        let kind = &target.kind;
        if let Some(resource) = self.discovery.resolve(kind, version).await? {
            match request(resource).await {
                // The CRD has gone or changed since it was discovered.
                Err(error) if error.is_unknown_path() => self.discovery.invalidate(kind, version),
                result => return result.map(Some),
            }
            if let Some(resource) = self.discovery.resolve(kind, version).await? {
                return request(resource).await.map(Some);
            }
        }
        // The object may well exist, so this must not pass for its absence.
        if let Some(version) = version
            && self.discovery.resolve(kind, None).await?.is_some()
        {
            return Err(refused(format!("the cluster does not serve {} in version {version}", kind.qualified())).into());
        }
        Ok(None)
    }
}

#[async_trait]
impl Source for Kubernetes {
    fn watch(self: Arc<Self>, collection: Collection) -> BoxStream<'static, Event> {
        let projection = Projection::new(&collection, None);
        self.watch_projected(collection, projection)
    }

    fn watch_projected(self: Arc<Self>, collection: Collection, projection: Projection) -> BoxStream<'static, Event> {
        if collection.kind.is(&reviews::KIND) {
            return Feed::stream(|feed| reviews::follow(self, feed)).map(move |it| projection.of_event(it)).boxed();
        }
        if let Err(failure) = refuse_reading(&collection.kind) {
            return stream::iter([Event::Lost(failure.message)]).chain(stream::pending()).boxed();
        }
        Feed::stream(|feed| watch::follow(self, watch::Wanted::of(collection, projection), feed))
    }

    fn follow(
        self: Arc<Self>,
        target: ObjectRef,
        version: Option<String>,
        known: Option<Object>,
    ) -> BoxStream<'static, ObjectEvent> {
        if let Err(failure) = refuse_reading(&target.kind) {
            return stream::iter([ObjectEvent::Lost(failure)]).chain(stream::pending()).boxed();
        }
        follow::events(self, target, version, known)
    }

    fn key_store(&self) -> Option<&dyn KeyStore> {
        Some(self)
    }

    async fn get(&self, target: &ObjectRef, version: Option<&str>) -> Result<Option<Object>, Failure> {
        refuse_key(target)?;
        refuse_reading(&target.kind)?;
        self.get_unrestricted(target, version).await
    }

    async fn is_written_by_reeve(&self, target: &ObjectRef, path: &[&str]) -> Result<bool, Failure> {
        authorship::is_reeve(self, target, path).await
    }

    async fn write(&self, write: &Write) -> Result<Option<Object>, Failure> {
        refuse_key(&write.target)?;
        refuse_writing(&write.target)?;
        self.write_unrestricted(write).await
    }
}
