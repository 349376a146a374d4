//! A watch feeding a table, as in the engine.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use reeve_contract::Kind;
use reeve_core::{Collection, Event, Name, Object, SyncState, Table};
use reeve_sources::Source;
use tokio::time::{sleep, timeout};

const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn all(kind: Kind) -> Collection {
    Collection::of(kind)
}

pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(TIMEOUT, poll).await.expect("the condition never held");
}

pub(crate) struct View {
    stream: BoxStream<'static, Event>,
    pub table: Table,
    pub events: Vec<Event>,
}

impl View {
    pub(crate) fn open(source: &Arc<impl Source>, collection: Collection) -> Self {
        Self { stream: source.clone().watch(collection), table: Table::default(), events: Vec::new() }
    }

    pub(crate) async fn synced(source: &Arc<impl Source>, collection: Collection) -> Self {
        let mut view = Self::open(source, collection);
        view.until(|_| true).await;
        view
    }

    /// Until the table is synced and the condition holds.
    pub(crate) async fn until(&mut self, holds: impl Fn(&Self) -> bool) {
        self.follow(|view| *view.table.sync() == SyncState::Synced && holds(view)).await;
    }

    pub(crate) async fn until_shown(&mut self, object: &Object) {
        self.until(|view| view.table.get(object.name()) == Some(object)).await;
    }

    pub(crate) async fn until_absent(&mut self) {
        self.follow(|view| *view.table.sync() == SyncState::Absent).await;
    }

    /// Until the source is lost for a reason that holds this text.
    pub(crate) async fn until_lost(&mut self, reason: &str) {
        self.follow(|view| matches!(view.table.sync(), SyncState::Unavailable(why) if why.contains(reason))).await;
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        self.table.objects().map(|object| object.name().name()).collect()
    }

    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<&Object> {
        self.table.get(&Name::new(namespace, name))
    }

    async fn follow(&mut self, is_done: impl Fn(&Self) -> bool) {
        let follow = async {
            while !is_done(self) {
                let event = self.stream.next().await.expect("a watch never ends");
                self.table.apply(event.clone());
                self.events.push(event);
            }
        };
        assert!(timeout(TIMEOUT, follow).await.is_ok(), "gave up waiting, after {:?}", self.events);
    }
}
