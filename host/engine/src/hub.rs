//! The named sources, and the one watch per collection that all plugins share.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::StreamExt;
use reeve_contract::{Code, Kind};
use reeve_core::{Collection, Event, Failure, SyncState, Table};
use reeve_sources::Source;
use tokio::{sync::watch, time::Instant};
use tracing::{info, warn};

use crate::status::{SourceStatus, WatchStatus};

/// Events that have already arrived are published together, up to this many.
const EVENTS_AT_ONCE: usize = 1024;

pub type Sources = BTreeMap<String, Arc<dyn Source>>;

pub(crate) struct Hub {
    sources: Sources,
    stale_after: Duration,
    feeds: Mutex<BTreeMap<Collection, Feed>>,
}

struct Feed {
    table: watch::Sender<Table>,
    /// Why the source is out of reach, from the first moment that it is.
    lost: Option<String>,
}

impl Hub {
    pub(crate) fn new(sources: Sources, stale_after: Duration) -> Self {
        Self { sources, stale_after, feeds: Mutex::default() }
    }

    pub(crate) fn source(&self, kind: &Kind) -> Result<&Arc<dyn Source>, Failure> {
        let missing = || Failure::new(Code::Missing, format!("there is no source named {}", kind.source));
        self.sources.get(&*kind.source).ok_or_else(missing)
    }

    /// The watch runs for as long as any receiver lives.
    pub(crate) fn subscribe(self: &Arc<Self>, collection: &Collection) -> watch::Receiver<Table> {
        let mut feeds = self.feeds();
        if let Some(feed) = feeds.get(collection) {
            return feed.table.subscribe();
        }
        let (sender, receiver) = watch::channel(Table::default());
        feeds.insert(collection.clone(), Feed { table: sender.clone(), lost: None });
        tokio::spawn(self.clone().follow(collection.clone(), sender));
        receiver
    }

    async fn follow(self: Arc<Self>, collection: Collection, sender: watch::Sender<Table>) {
        let events = match self.source(&collection.kind) {
            Ok(source) => source.clone().watch(collection.clone()),
            Err(_) => futures::stream::iter([Event::Absent]).chain(futures::stream::pending()).boxed(),
        };
        let mut events = events.ready_chunks(EVENTS_AT_ONCE);
        let mut table = Table::default();
        // A table that was synced is trusted through a short outage.
        let mut stale_at: Option<(Instant, String)> = None;
        loop {
            let deadline = stale_at.as_ref().map(|(deadline, _)| *deadline);
            tokio::select! {
                Some(events) = events.next() => for event in events {
                    self.note_reach(&collection, &event);
                    match event {
                        Event::Lost(why) if matches!(table.sync(), SyncState::Synced | SyncState::Absent) => {
                            let since = stale_at.take().map(|(deadline, _)| deadline);
                            stale_at = Some((since.unwrap_or_else(|| Instant::now() + self.stale_after), why));
                        }
                        event => {
                            stale_at = None;
                            table.apply(event);
                        }
                    }
                },
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    stale_at.take().into_iter().for_each(|(_, why)| table.apply(Event::Lost(why)));
                }
                () = sender.closed() => {
                    let mut feeds = self.feeds();
                    // Someone may have subscribed since.
                    if sender.is_closed() {
                        feeds.remove(&collection);
                        return;
                    }
                }
            }
            sender.send_replace(table.clone());
        }
    }

    fn note_reach(&self, collection: &Collection, event: &Event) {
        let lost = match event {
            Event::Put(_) | Event::Delete { .. } | Event::Together(_) | Event::Era(_) => return,
            Event::Lost(why) => Some(why.clone()),
            Event::Reset { .. } | Event::Absent | Event::Resumed => None,
        };
        let mut feeds = self.feeds();
        let Some(feed) = feeds.get_mut(collection) else { return };
        match (&feed.lost, &lost) {
            (None, Some(why)) => warn!("can't watch {}: {why}", collection.kind),
            (Some(_), None) => info!("watching {} again", collection.kind),
            _ => {}
        }
        feed.lost = lost;
    }

    pub(crate) fn status(&self) -> Vec<SourceStatus> {
        let feeds = self.feeds();
        let watch = |(collection, feed): (&Collection, &Feed)| {
            let table = feed.table.borrow();
            WatchStatus {
                kind: collection.kind.qualified(),
                prefix: collection.prefix.clone(),
                synced: *table.sync() == SyncState::Synced,
                objects: table.count(),
                error: feed.lost.clone(),
            }
        };
        let source = |(name, source): (&String, &Arc<dyn Source>)| SourceStatus {
            name: name.clone(),
            watches: feeds.iter().filter(|(collection, _)| collection.kind.source == *name).map(watch).collect(),
            problems: source.problems(),
        };
        self.sources.iter().map(source).collect()
    }

    fn feeds(&self) -> MutexGuard<'_, BTreeMap<Collection, Feed>> {
        self.feeds.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
