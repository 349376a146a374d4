//! Watches one object from the version that a write left, so that no state of it is missed, however
//! soon it is deleted, and nothing else of its kind is read.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::{
    FutureExt, SinkExt, StreamExt,
    channel::mpsc,
    stream::{self, BoxStream},
};
use http::StatusCode;
use reeve_contract::{ObjectRef, Traits};
use reeve_core::Object;
use tokio::time::{MissedTickBehavior, interval};

use super::{
    Kubernetes,
    api::{Request, parse},
    discovery::{Resource, by_name, encode},
    error::ApiError,
    list::Envelope,
    object,
    object_stream::ObjectStream,
    ownership_key::{is_key, without_key},
    watch::{WatchEvent, WatchEventType},
};
use crate::{ObjectEvent, failure::REQUEST_TIMEOUT};

/// Each watch takes a connection. When more objects are awaited than this, they take turns.
pub(super) const WATCHES_AT_ONCE: usize = 128;
const WATCH_SECONDS: u64 = 3;
/// The pace at which a kind that is absent, or can't be watched, is polled.
const MIN_WATCH_INTERVAL: Duration = Duration::from_millis(500);

pub(super) fn events(
    cluster: Arc<Kubernetes>,
    target: ObjectRef,
    version: Option<String>,
    known: Option<Object>,
) -> BoxStream<'static, ObjectEvent> {
    let (sender, receiver) = mpsc::channel(0);
    let follower = Follower { cluster, target, version, sender, reached: None };
    let run = follower.run(known).into_stream().map(|never| match never {});
    // The loop goes on only once the reader asks for more, so a reader that stops causes no further request.
    stream::select_with_strategy(receiver, run, |(): &mut ()| stream::PollNext::Left).boxed()
}

struct Follower {
    cluster: Arc<Kubernetes>,
    target: ObjectRef,
    version: Option<String>,
    sender: mpsc::Sender<ObjectEvent>,
    /// The resourceVersion to watch from. If none, the object must be read.
    reached: Option<String>,
}

impl Follower {
    async fn run(mut self, mut known: Option<Object>) -> Infallible {
        let mut pace = interval(MIN_WATCH_INTERVAL);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            if known.is_none() {
                pace.tick().await;
            }
            let Err(error) = self.follow(known.take()).await else { continue };
            self.reached = None;
            // 410 Gone is no failure: the resourceVersion of an object that has not changed for long has expired.
            if !error.is(StatusCode::GONE) {
                self.send(ObjectEvent::Lost(error.into())).await;
            }
        }
    }

    async fn follow(&mut self, known: Option<Object>) -> Result<(), ApiError> {
        let cluster = self.cluster.clone();
        let Some(resource) = cluster.discovery.resolve(&self.target.kind, self.version.as_deref()).await? else {
            self.send(ObjectEvent::Gone(None)).await;
            return Ok(());
        };
        if let Some(known) = known {
            self.reached = Some(known.meta().resource_version);
            self.present(known, &resource).await;
        }
        let _permit = cluster.watches.acquire().await;
        let from = match self.reached.take() {
            Some(reached) => reached,
            // A list, since only its version is recent enough to watch from.
            None => self.read(&resource).await?,
        };
        let query = format!("watch=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}", encode(&from));
        let body = cluster.api.open(Request::get(format!("{}&{query}", self.path(&resource)?))).await?;
        let mut changes = ObjectStream::of_watch(body, REQUEST_TIMEOUT);
        self.reached = Some(from);
        while let Some(json) = changes.next().await? {
            let WatchEvent { event_type, object } = parse(&json)?;
            let json = object.get().as_bytes();
            match event_type {
                WatchEventType::Added | WatchEventType::Modified => {
                    self.present(object::whole(json, &resource)?, &resource).await
                }
                WatchEventType::Deleted => self.send(ObjectEvent::Gone(Some(object::whole(json, &resource)?))).await,
                WatchEventType::Bookmark => {}
                WatchEventType::Error => {
                    return Err(ApiError::from_status(StatusCode::INTERNAL_SERVER_ERROR, json, None));
                }
            }
            self.reached = Some(parse::<Envelope>(json)?.metadata.version);
        }
        Ok(())
    }

    async fn read(&mut self, resource: &Resource) -> Result<String, ApiError> {
        let body = match self.cluster.api.open(Request::get(self.path(resource)?)).await {
            Err(error) if error.is_unknown_path() => {
                self.cluster.discovery.invalidate(&self.target.kind, self.version.as_deref());
                return Err(error);
            }
            result => result?,
        };
        let (mut items, mut found) = (ObjectStream::of_list(body, REQUEST_TIMEOUT), None);
        while let Some(json) = items.next().await? {
            found = found.or(Some(object::whole(&json, resource)?).filter(|it| it.name().name() == self.target.name));
        }
        match found {
            Some(object) => self.present(object, resource).await,
            None => self.send(ObjectEvent::Gone(None)).await,
        }
        Ok(parse::<Envelope>(items.envelope())?.metadata.version)
    }

    fn path(&self, resource: &Resource) -> Result<String, ApiError> {
        Ok(format!("{}?{}", resource.parent_path(&self.target)?, by_name(&self.target.name)))
    }

    async fn present(&mut self, object: Object, resource: &Resource) {
        self.send(ObjectEvent::Present(object, Traits::default().with_status_subresource(resource.has_status))).await;
    }

    async fn send(&mut self, mut event: ObjectEvent) {
        // Plugins judge the health of what is followed, so they would see the key.
        if let ObjectEvent::Present(object, _) | ObjectEvent::Gone(Some(object)) = &mut event
            && is_key(&self.target)
        {
            *object = without_key(object);
        }
        // The receiver is dropped only together with this loop.
        let _ = self.sender.send(event).await;
    }
}
