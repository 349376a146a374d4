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
use crate::{Summarize, failure::with_timeout, feed::Feed};

/// A plugin may ask for a kind just before it creates the CRD. So an absent kind is looked for again soon, then less often.
const FIRST_ABSENT_POLL: Duration = Duration::from_millis(50);
const LAST_ABSENT_POLL: Duration = Duration::from_secs(1);
/// How long a watch may last.
pub(super) const MIN_WATCH_TIME: Duration = Duration::from_secs(2);
pub(super) const MAX_WATCH_TIME: Duration = Duration::from_secs(30);
/// How late the server may be in opening or ending one.
const GRACE: Duration = Duration::from_secs(5);

/// What a watch leaves out of its collection. By default, nothing.
#[derive(Default)]
pub(super) struct Selection {
    /// Empty for all of them.
    namespace: String,
    labels: String,
    /// A list gives only each object's name and revision.
    lists_names: bool,
    /// It is applied to each object as it arrives, so that a list never holds them all.
    summarize: Option<Summarize>,
}

impl Selection {
    pub(super) fn of_summaries(summarize: Summarize) -> Self {
        Self { summarize: Some(summarize), ..Self::default() }
    }
}

impl Kubernetes {
    /// Like [`Source::watch`](crate::Source::watch), but it needs rights only in this namespace, if one is given.
    pub fn watch_labelled(self: Arc<Self>, kind: Kind, namespace: &str, labels: &str) -> BoxStream<'static, Event> {
        let collection = Collection { kind, version: None, prefix: String::new(), detail: Detail::Whole };
        let selection =
            Selection { namespace: namespace.to_owned(), labels: labels.to_owned(), ..Selection::default() };
        Feed::stream(|feed| follow(self, collection, selection, feed))
    }

    /// A watch for a reader that keeps no bodies. Each `Put` has the whole object, but the objects of a `Reset` have
    /// only their names and revisions. [`Kubernetes::scan`] gets the rest.
    pub fn watch_changes(self: Arc<Self>, kind: Kind, version: String) -> BoxStream<'static, Event> {
        let collection = Collection { kind, version: Some(version), prefix: String::new(), detail: Detail::Whole };
        let selection = Selection { lists_names: true, ..Selection::default() };
        Feed::stream(|feed| follow(self, collection, selection, feed))
    }
}

pub(super) async fn follow(
    cluster: Arc<Kubernetes>,
    collection: Collection,
    selection: Selection,
    mut feed: Feed,
) -> Infallible {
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
            Ok(Some(resource)) => {
                let watch = Watch {
                    path: resource.list_path(&selection.namespace),
                    kind,
                    selection: &selection,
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
    kind: &'a Kind,
    resource: &'a Resource,
    path: String,
    selection: &'a Selection,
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
        let Selection { labels, lists_names, .. } = self.selection;
        let detail = if *lists_names { Detail::Metadata } else { self.detail };
        let take = |json: &[u8]| {
            objects.extend(if *lists_names { self.kept(object::stub(json)) } else { self.held(json) });
            Ok(())
        };
        let version = self.api.list(&self.path, labels, detail, take).await?;
        Ok((objects, version))
    }

    async fn open(&self, version: &str) -> Result<ObjectStream, ApiError> {
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&labelSelector={}&timeoutSeconds={}&resourceVersion={}",
            self.path,
            encode(&self.selection.labels),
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
            WatchEventType::Added | WatchEventType::Modified => self.held(json).map(Event::Put),
            WatchEventType::Deleted => self
                .object(json, Detail::Metadata)
                .map(|last| Event::Delete { name: last.name().clone(), revision: last.revision() }),
            WatchEventType::Bookmark => None,
            WatchEventType::Error => return Err(ApiError::from_status(StatusCode::INTERNAL_SERVER_ERROR, json, None)),
        };
        if let Some(event) = event {
            feed.send(event).await;
        }
        Ok(parse::<Envelope>(json)?.metadata.version)
    }

    fn held(&self, json: &[u8]) -> Option<Object> {
        let object = self.object(json, self.detail)?;
        Some(self.selection.summarize.map(|summarize| summarize(self.kind, &object)).unwrap_or(object))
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
