//! Kubernetes, etcd and files, each watched and written behind one trait.

mod api_resource;
mod etcd;
mod factory;
pub mod failure;
mod feed;
mod files;
mod follow;
mod held;
mod key_store;
mod kubernetes;
mod lease;
mod projection;
mod rotating;
mod secrets;
mod static_source;

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use reeve_contract::{ObjectRef, Traits};
use reeve_core::{Collection, Event, Failure, Object, Rights, Write};

pub use etcd::{
    Connection, Etcd, EtcdConfig, EtcdConfigError, EtcdError, EtcdLease, EtcdWatch, OpenedFactory, prefix_end,
};
pub use factory::{SourceFactory, Sources, Subscribe};
pub use feed::Feed;
pub use files::Files;
pub use follow::ObjectEvent;
pub use key_store::KeyStore;
pub use kubernetes::{
    ApplyOptions, CredentialsError, DEFAULT_KEY_NAMESPACE, Exec, ExecEvent, ExecInput, ExecOutput, FIELD_MANAGER,
    Identity, InvalidProxy, KubeconfigError, Kubernetes, KubernetesConfig, KubernetesLease, KubernetesStore,
    LabelQuery, LiveObject, Pod, PodError, ResourceType, Resources, Scan, TokenHolder, Unparsed, fold_string_data,
    own_kinds, ownership_key_name,
};
pub use lease::{Holder, Lease};
pub use projection::{Projection, Summarize};
pub use secrets::{Secrets, write_filled};
pub use static_source::StaticSource;

/// Somewhere that objects live.
#[async_trait]
pub trait Source: Send + Sync + 'static {
    /// Follows a collection until the stream is dropped. It starts with a `Reset`, `Absent` or
    /// `Lost`, retries by itself, and never ends. It may ignore the collection's `selection`.
    fn watch(self: Arc<Self>, collection: Collection) -> BoxStream<'static, Event>;

    /// Like [`Source::watch`], with only what the collection's table is to hold.
    fn watch_projected(self: Arc<Self>, collection: Collection, projection: Projection) -> BoxStream<'static, Event> {
        self.watch(collection).map(move |event| projection.of_event(event)).boxed()
    }

    /// The whole object as it is now.
    async fn get(&self, target: &ObjectRef, version: Option<&str>) -> Result<Option<Object>, Failure>;

    /// Returns the whole object as the write left it, or none after a delete.
    async fn write(&self, write: &Write) -> Result<Option<Object>, Failure>;

    /// Follows one object until the stream is dropped: from `known`, which comes first, or else from
    /// how it is now. It retries by itself, and never ends.
    fn follow(
        self: Arc<Self>,
        target: ObjectRef,
        version: Option<String>,
        known: Option<Object>,
    ) -> BoxStream<'static, ObjectEvent> {
        let known = known.map(|known| ObjectEvent::Present(known, Traits::default()));
        stream::iter(known).chain(follow::poll(self, target, version)).boxed()
    }

    /// Whether the field at this path was last written by Reeve, and by nobody else. False if the source can't tell.
    async fn is_written_by_reeve(&self, _target: &ObjectRef, _path: &[&str]) -> Result<bool, Failure> {
        Ok(false)
    }

    /// Tells a source that a [`SourceFactory`] created which rights its plugin now has.
    fn confine(&self, _rights: &Rights) {}

    /// Where the key that signs ownership marks is kept. None if only Reeve can write marks here, so they need no
    /// signature.
    fn key_store(&self) -> Option<&dyn KeyStore> {
        None
    }

    /// Problems that an operator should fix but that stop no watch, such as a file that does not parse.
    fn problems(&self) -> Vec<String> {
        Vec::new()
    }

    /// Those of the problems that name a kind which nothing reads, and which is nearly one that is read.
    fn misspelt_kinds(&self) -> Vec<(String, String)> {
        Vec::new()
    }
}
