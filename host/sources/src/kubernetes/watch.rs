//! Lists a kind, then follows its changes, and lists again whenever one might have been missed.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::stream::BoxStream;
use http::StatusCode;
use reeve_contract::{Detail, Kind};
use reeve_core::{Collection, Event, Failure, Object};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Kubernetes,
    api::{Api, JSON, Request, SERVER, parse},
    discovery::{Resource, encode},
    error::ApiError,
    list::{Envelope, METADATA},
    object,
    object_stream::ObjectStream,
    ownership_key::is_key_name,
};
use crate::{Projection, Summarize, failure::with_timeout, feed::Feed};

/// A plugin may ask for a kind just before it creates the CRD. So an absent kind is looked for again soon, then less often.
const FIRST_ABSENT_POLL: Duration = Duration::from_millis(50);
const LAST_ABSENT_POLL: Duration = Duration::from_secs(1);
/// How long a watch may last.
pub(super) const MIN_WATCH_TIME: Duration = Duration::from_secs(2);
pub(super) const MAX_WATCH_TIME: Duration = Duration::from_secs(30);
/// How late the server may be in opening or ending one.
const GRACE: Duration = Duration::from_secs(5);

/// What a watch asks the server for, and what it keeps of that.
pub(super) struct Wanted {
    collection: Collection,
    /// Empty for all of them.
    namespace: String,
    labels: String,
    /// A list gives only each object's name and revision.
    lists_names: bool,
    /// It is applied to each object as it arrives, so that a list never holds them all.
    projection: Projection,
}

impl Wanted {
    pub(super) fn of(collection: Collection, projection: Projection) -> Self {
        let namespace = collection.selection.only_namespace().unwrap_or_default().to_owned();
        let labels = collection.selection.labels.to_string();
        Self { collection, namespace, labels, lists_names: false, projection }
    }

    fn all_of(collection: Collection) -> Self {
        let projection = Projection::new(&collection, None);
        Self::of(collection, projection)
    }
}

impl Kubernetes {
    /// Like [`Source::watch`](crate::Source::watch), but it needs rights only in this namespace, if one is given.
    pub fn watch_labelled(self: Arc<Self>, kind: Kind, namespace: &str, labels: &str) -> BoxStream<'static, Event> {
        let wanted =
            Wanted { namespace: namespace.into(), labels: labels.into(), ..Wanted::all_of(Collection::of(kind)) };
        Feed::stream(|feed| follow(self, wanted, feed))
    }

    /// Like [`Kubernetes::watch_labelled`] in all namespaces, with a summary in place of each object.
    pub fn watch_summaries(
        self: Arc<Self>,
        kind: Kind,
        labels: &str,
        summarize: Summarize,
    ) -> BoxStream<'static, Event> {
        let collection = Collection::of(kind);
        let projection = Projection::new(&collection, Some(summarize));
        let wanted = Wanted { labels: labels.into(), ..Wanted::of(collection, projection) };
        Feed::stream(|feed| follow(self, wanted, feed))
    }

    /// A watch for a reader that keeps no bodies. Each `Put` has the whole object, but the objects of a `Reset` have
    /// only their names and revisions. [`Kubernetes::scan`] gets the rest.
    pub fn watch_changes(self: Arc<Self>, kind: Kind, version: String) -> BoxStream<'static, Event> {
        let wanted = Wanted { lists_names: true, ..Wanted::all_of(Collection::of(kind).in_version(&version)) };
        Feed::stream(|feed| follow(self, wanted, feed))
    }
}

pub(super) async fn follow(cluster: Arc<Kubernetes>, wanted: Wanted, mut feed: Feed) -> Infallible {
    let collection = &wanted.collection;
    let (kind, version) = (&collection.kind, collection.version.as_deref());
    let mut absent_poll = FIRST_ABSENT_POLL;
    loop {
        // The kind may have gone, or changed its versions, while it was not watched.
        cluster.discovery.invalidate(kind, version);
        let found = if feed.is_absent() {
            cluster.discovery.lookup(kind, version).await
        } else {
            cluster.discovery.resolve(kind, version).await
        };
        let error = match found {
            // None of its objects is in a namespace, and Reeve may have no right to list them.
            Ok(Some(resource)) if !resource.namespaced && !wanted.namespace.is_empty() => {
                feed.send(Event::Reset { objects: Vec::new(), revision: 0 }).await;
                return std::future::pending().await;
            }
            Ok(Some(resource)) => {
                let watch = Watch {
                    path: resource.list_path(&wanted.namespace),
                    wanted: &wanted,
                    api: &cluster.api,
                    resource: &resource,
                    detail: collection.detail,
                    time: cluster.watch_time,
                };
                let Err(error) = watch.run(&mut feed).await;
                error
            }
            Ok(None) => {
                feed.send(Event::Absent).await;
                tokio::time::sleep(absent_poll).await;
                absent_poll = LAST_ABSENT_POLL.min(2 * absent_poll);
                continue;
            }
            Err(failure) => failure.into(),
        };
        // Report even an expired resourceVersion as a loss, since the new list may take a long time.
        feed.send(Event::Lost(error.to_string())).await;
        feed.back_off().await;
    }
}

struct Watch<'a> {
    api: &'a Api,
    resource: &'a Resource,
    path: String,
    wanted: &'a Wanted,
    detail: Detail,
    time: Duration,
}

#[derive(Deserialize)]
pub(super) struct WatchEvent<'a> {
    #[serde(rename = "type")]
    pub event_type: WatchEventType,
    #[serde(borrow)]
    pub object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum WatchEventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl Watch<'_> {
    /// Returns when an event may have been missed, so that the caller must list again.
    async fn run(&self, feed: &mut Feed) -> Result<Infallible, ApiError> {
        let (objects, mut version) = self.list().await?;
        // Opened first, so that a kind which may be listed but not watched never seems synced.
        let mut changes = self.open(&version).await?;
        feed.send(Event::Reset { objects, revision: version.parse().unwrap_or(0) }).await;
        let mut opened = Instant::now();
        loop {
            match changes.next().await {
                Ok(Some(json)) => {
                    version = self.report(&json, feed).await?;
                    continue;
                }
                Ok(None) if opened.elapsed() > self.time / 2 => {}
                Ok(None) => feed.back_off().await,
                Err(failure) => {
                    feed.send(Event::Lost(failure.message)).await;
                    self.api.disconnect().await;
                    feed.back_off().await;
                }
            }
            // One try to go on from here. After a longer outage the server may have been restored
            // from a backup, and would accept a version that it has not yet reached.
            (changes, opened) = (self.open(&version).await?, Instant::now());
            feed.send(Event::Resumed).await;
        }
    }

    async fn list(&self) -> Result<(Vec<Object>, String), ApiError> {
        let mut objects = Vec::new();
        let Wanted { labels, lists_names, projection, .. } = self.wanted;
        let table = projection.table();
        let detail = if *lists_names { Detail::Metadata } else { self.detail };
        let take = |json: &[u8]| {
            let object = if *lists_names { self.kept(object::stub(json)) } else { self.object(json, detail) };
            objects.extend(object.and_then(|it| projection.of_object(it)).map(|it| table.shared(it)));
            Ok(())
        };
        let version = self.api.list(&self.path, labels, detail, take).await?;
        Ok((objects, version))
    }

    async fn open(&self, version: &str) -> Result<ObjectStream, ApiError> {
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&labelSelector={}&timeoutSeconds={}&resourceVersion={}",
            self.path,
            encode(&self.wanted.labels),
            self.time.as_secs(),
            encode(version)
        );
        let accept = if self.detail == Detail::Metadata { METADATA } else { JSON };
        let body = with_timeout(GRACE, SERVER, self.api.open(Request::get(path).accepting(accept))).await;
        if body.is_err() {
            self.api.disconnect().await;
        }
        Ok(ObjectStream::of_watch(body??, self.time + GRACE))
    }

    /// Passes one change on, and gives the version that the watch has then reached.
    async fn report(&self, json: &[u8], feed: &mut Feed) -> Result<String, ApiError> {
        let watch_event: WatchEvent = parse(json)?;
        let json = watch_event.object.get().as_bytes();
        let event = match watch_event.event_type {
            WatchEventType::Added | WatchEventType::Modified => {
                self.object(json, self.detail).map(|object| self.wanted.projection.of_event(Event::Put(object)))
            }
            WatchEventType::Deleted => self.kept(object::stub(json)).map(|last| Event::gone(&last)),
            WatchEventType::Bookmark => None,
            WatchEventType::Error => return Err(ApiError::from_status(StatusCode::INTERNAL_SERVER_ERROR, json, None)),
        };
        if let Some(event) = event {
            feed.send(event).await;
        }
        Ok(parse::<Envelope>(json)?.metadata.version)
    }

    fn object(&self, json: &[u8], detail: Detail) -> Option<Object> {
        let read = if detail == Detail::Metadata { object::head } else { object::whole };
        self.kept(read(json, self.resource))
    }

    fn kept(&self, read: Result<Object, Failure>) -> Option<Object> {
        read.inspect_err(|failure| tracing::warn!(kind = self.resource.kind, "skipping an object: {failure}"))
            .ok()
            // Ownership keys are left out. If they were listed but unreadable, every list of Secrets would fail.
            .filter(|object| !(self.resource.is_secret() && is_key_name(object.name().name())))
    }
}
