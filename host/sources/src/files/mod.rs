//! The manifests in a directory, as a source that can be read but not written.

mod catalog;
mod last_good;
mod poll;

use std::{convert::Infallible, future::pending, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use futures::stream::BoxStream;
use reeve_contract::ObjectRef;
use reeve_core::{Collection, Event, Failure, Name, Object, Write};
use tokio::sync::watch;

use self::poll::State;
use crate::{
    Source,
    failure::{refused, unavailable},
    feed::Feed,
};

pub struct Files {
    state: watch::Receiver<State>,
}

impl Files {
    /// Starts polling `directory`, until this is dropped. `last_good` is a directory, made if need
    /// be, that keeps each file's objects for a restart at which the file does not parse.
    pub fn new(directory: PathBuf, last_good: Option<PathBuf>) -> Self {
        Self { state: poll::start(directory, last_good) }
    }

    async fn follow(self: Arc<Self>, collection: Collection, mut feed: Feed) -> Infallible {
        let (mut states, mut sent) = (self.state.clone(), None);
        loop {
            let state = states.borrow_and_update().clone();
            // A whole `Reset`, so that the objects of one edit arrive together.
            let event = match state {
                State::Starting => None,
                State::Lost(why) => Some(Event::Lost(why)),
                State::Synced(snapshot) => {
                    let objects = snapshot.of_kind(&collection.kind).map(|object| object.cut(collection.detail));
                    Some(Event::Reset { objects: objects.collect(), revision: 0 })
                }
            };
            if let Some(event) = event.filter(|event| sent.as_ref() != Some(event)) {
                feed.send(sent.insert(event).clone()).await;
            }
            if states.changed().await.is_err() {
                feed.send(Event::Lost(poll::STOPPED.into())).await;
                return pending().await;
            }
        }
    }
}

#[async_trait]
impl Source for Files {
    fn watch(self: Arc<Self>, collection: Collection) -> BoxStream<'static, Event> {
        Feed::stream(|feed| self.follow(collection, feed))
    }

    async fn get(&self, target: &ObjectRef, _version: Option<&str>) -> Result<Option<Object>, Failure> {
        match self.state.clone().wait_for(|state| *state != State::Starting).await.as_deref() {
            Ok(State::Synced(snapshot)) => Ok(snapshot.get(&target.kind, &Name::of(target)).cloned()),
            Ok(State::Lost(why)) => Err(unavailable(why)),
            _ => Err(unavailable(poll::STOPPED)),
        }
    }

    async fn write(&self, _write: &Write) -> Result<Option<Object>, Failure> {
        Err(refused("files cannot be written; edit them instead"))
    }

    fn problems(&self) -> Vec<String> {
        match &*self.state.borrow() {
            State::Starting => Vec::new(),
            State::Lost(why) => vec![why.clone()],
            State::Synced(snapshot) => snapshot.problems.clone(),
        }
    }
}
