//! The manifests in a directory, as a source that can be read but not written.

mod catalog;
mod definition;
mod last_good;
mod poll;
mod watched;

use std::{convert::Infallible, future::pending, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use futures::stream::BoxStream;
use reeve_contract::ObjectRef;
use reeve_core::{Collection, Event, Failure, Name, Object, Write};
use reeve_state::StateDirectory;
use tokio::sync::watch;

use self::{catalog::Snapshot, poll::State, watched::Watched};
use crate::{
    Source,
    failure::{refused, unavailable},
    feed::Feed,
    held,
};

pub struct Files {
    state: watch::Receiver<State>,
    watched: Watched,
    /// A command loads only the plugins that it needs, so most kinds that it leaves unread are read by others.
    is_for_one_command: bool,
}

impl Files {
    /// Starts polling `directory`, until this is dropped. `last_good` is a directory, made if need
    /// be, that keeps each file's objects for a restart at which the file or `directory` can't be read.
    /// A command that runs once has none.
    pub fn new(directory: PathBuf, last_good: Option<StateDirectory>) -> Self {
        let (watched, is_for_one_command) = (Watched::default(), last_good.is_none());
        Self { state: poll::start(directory, last_good, watched.clone()), watched, is_for_one_command }
    }

    async fn follow(self: Arc<Self>, collection: Collection, mut feed: Feed) -> Infallible {
        let _watch = self.watched.add(collection.kind.qualified());
        let objects = |snapshot: &Snapshot| -> Vec<Object> {
            snapshot.of_kind(&collection.kind).map(|object| object.cut(collection.detail)).collect()
        };
        let (mut states, mut sent) = (self.state.clone(), None);
        loop {
            let state = states.borrow_and_update().clone();
            // A whole `Reset`, so that the objects of one edit arrive together.
            let event = match state {
                State::Starting => None,
                State::Lost(why, last_seen) => {
                    if let Some(snapshot) = last_seen.filter(|_| sent.is_none()) {
                        feed.send(held::last_known(objects(&snapshot), &why)).await;
                    }
                    Some(Event::Lost(why))
                }
                State::Synced(snapshot) => Some(Event::Reset { objects: objects(&snapshot), revision: 0 }),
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
            Ok(State::Lost(why, _)) => Err(unavailable(why)),
            _ => Err(unavailable(poll::STOPPED)),
        }
    }

    async fn write(&self, _write: &Write) -> Result<Option<Object>, Failure> {
        Err(refused("files cannot be written; edit them instead"))
    }

    fn problems(&self) -> Vec<String> {
        match &*self.state.borrow() {
            State::Starting => Vec::new(),
            State::Lost(why, _) => vec![why.clone()],
            State::Synced(snapshot) => {
                let kinds = self.watched.kinds();
                let is_unread = |kind: &str| {
                    !kinds.contains(kind) && (!self.is_for_one_command || watched::resembles(kind, &kinds))
                };
                let conflicts = snapshot.conflicts(|kind| !self.is_for_one_command || kinds.contains(kind));
                [snapshot.problems.clone(), conflicts, snapshot.unread(is_unread)].concat()
            }
        }
    }

    fn misspelt_kinds(&self) -> Vec<(String, String)> {
        let State::Synced(snapshot) = &*self.state.borrow() else { return Vec::new() };
        let kinds = self.watched.kinds();
        snapshot.unread_by_kind(|kind| watched::is_misspelling(kind, &kinds))
    }
}
