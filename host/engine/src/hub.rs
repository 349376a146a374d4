//! The named sources, and the one watch per collection that all plugins share.
//!
//! A collection of several namespaces is the [`Union`] of a watch in each.
//!
//! A [`SourceFactory`] gives each plugin a private source instead, which the hub knows as `FACTORY/PLUGIN`.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use reeve_contract::{Code, Kind};
use reeve_core::{Collection, Event, Failure, Rights, SyncState, Table, Union};
use reeve_sources::{Projection, Source, SourceFactory, Sources, Summarize};
use tokio::{sync::watch, time::Instant};
use tracing::{info, warn};

use crate::status::{SourceStatus, WatchStatus};

/// Events that have already arrived are published together, up to this many.
const EVENTS_AT_ONCE: usize = 1024;
/// How long a union waits for a namespace that can't be listed, while others can.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Hub {
    sources: Sources,
    factories: Vec<Box<dyn SourceFactory>>,
    stale_after: Duration,
    watches: Mutex<BTreeMap<WatchKey, SharedWatch>>,
    /// By source.
    events: Mutex<BTreeMap<String, u64>>,
    /// The sources that factories have created. Each lasts while any version of its plugin watches it.
    private: Mutex<BTreeMap<String, Weak<dyn Source>>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct WatchKey {
    collection: Collection,
    holds_summaries: bool,
}

impl WatchKey {
    fn is_union(&self) -> bool {
        self.collection.selection.watched_namespaces().is_some_and(|namespaces| namespaces.len() != 1)
    }
}

struct SharedWatch {
    table: watch::Sender<Table>,
    /// Why the source is out of reach, and since when.
    lost: Option<(String, Instant)>,
}

impl Hub {
    pub(crate) fn new(sources: Sources, factories: Vec<Box<dyn SourceFactory>>, stale_after: Duration) -> Self {
        Self {
            sources,
            factories,
            stale_after,
            watches: Mutex::default(),
            events: Mutex::default(),
            private: Mutex::default(),
        }
    }

    pub(crate) fn source(&self, kind: &Kind) -> Result<&Arc<dyn Source>, Failure> {
        let missing = || Failure::new(Code::Missing, format!("there is no source named {}", kind.source));
        self.sources.get(&*kind.source).ok_or_else(missing)
    }

    /// The source that a plugin means by a kind.
    pub(crate) fn source_for(&self, plugin: &str, kind: &Kind) -> Result<Arc<dyn Source>, Failure> {
        match self.private_source(&kind.source, plugin) {
            Some(source) => Ok(source),
            None => self.source(kind).cloned(),
        }
    }

    /// Restricts a plugin's private sources to the rights of the version that now writes.
    pub(crate) fn confine(&self, plugin: &str, rights: &Rights) {
        for source in self.factories.iter().filter_map(|factory| self.private_source(factory.name(), plugin)) {
            source.confine(rights);
        }
    }

    fn private_source(&self, factory: &str, plugin: &str) -> Option<Arc<dyn Source>> {
        self.private.lock().get(&private_name(factory, plugin))?.upgrade()
    }

    /// Like [`Hub::subscribe`], for a collection as a plugin names it.
    pub(crate) fn subscribe_for(self: &Arc<Self>, plugin: &str, collection: &Collection) -> watch::Receiver<Table> {
        let Some(factory) = self.factories.iter().find(|factory| factory.name() == collection.kind.source) else {
            return self.subscribe(collection);
        };
        let name = private_name(factory.name(), plugin);
        let source = {
            let mut private = self.private.lock();
            private.retain(|_, source| source.strong_count() > 0);
            let source = private.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
                let hub = self.clone();
                factory.create(
                    &self.sources,
                    Box::new(move |collection, summarize| hub.subscribe_to_summaries(collection, summarize)),
                )
            });
            private.insert(name.clone(), Arc::downgrade(&source));
            source
        };
        self.watch(Some(source), &Collection { kind: collection.kind.in_source(name), ..collection.clone() }, None)
    }

    /// The watch runs for as long as any receiver lives.
    pub(crate) fn subscribe(self: &Arc<Self>, collection: &Collection) -> watch::Receiver<Table> {
        self.watch(self.source(&collection.kind).ok().cloned(), collection, None)
    }

    /// Like [`Hub::subscribe`], with a summary in place of each object. A collection has only one sort of summary.
    pub(crate) fn subscribe_to_summaries(
        self: &Arc<Self>,
        collection: &Collection,
        summarize: Summarize,
    ) -> watch::Receiver<Table> {
        self.watch(self.source(&collection.kind).ok().cloned(), collection, Some(summarize))
    }

    fn watch(
        self: &Arc<Self>,
        source: Option<Arc<dyn Source>>,
        collection: &Collection,
        summarize: Option<Summarize>,
    ) -> watch::Receiver<Table> {
        let key = WatchKey { collection: collection.clone(), holds_summaries: summarize.is_some() };
        let mut watches = self.watches.lock();
        if let Some(shared) = watches.get(&key) {
            return shared.table.subscribe();
        }
        let (sender, receiver) = watch::channel(Table::default());
        watches.insert(key.clone(), SharedWatch { table: sender.clone(), lost: None });
        if key.is_union() {
            tokio::spawn(self.clone().unite(source, key, summarize, sender));
        } else {
            tokio::spawn(self.clone().follow(source, key, summarize, sender));
        }
        receiver
    }

    async fn follow(
        self: Arc<Self>,
        source: Option<Arc<dyn Source>>,
        key: WatchKey,
        summarize: Option<Summarize>,
        sender: watch::Sender<Table>,
    ) {
        let collection = &key.collection;
        // This task keeps a private source alive, whether or not its stream does.
        let published = sender.clone();
        let projection = Projection::new(collection, summarize).onto(move || published.borrow().clone());
        let events = match &source {
            Some(source) => source.clone().watch_projected(collection.clone(), projection),
            None => futures::stream::iter([Event::Absent]).chain(futures::stream::pending()).boxed(),
        };
        let count = |events: &Vec<_>| {
            *self.events.lock().entry(collection.kind.source.to_string()).or_default() += events.len() as u64
        };
        let mut events = events.ready_chunks(EVENTS_AT_ONCE).inspect(count);
        let mut table = Table::default();
        // A table that was synced can be read through a short outage, though it is not current.
        let mut stale_at: Option<(Instant, String)> = None;
        loop {
            let deadline = stale_at.as_ref().map(|(deadline, _)| *deadline);
            tokio::select! {
                Some(events) = events.next() => for event in events {
                    self.note_reach(&key, &event);
                    match event {
                        Event::Lost(why) if matches!(table.sync(), SyncState::Synced | SyncState::Absent) => {
                            table.interrupt();
                            let since = stale_at.take().map(|(deadline, _)| deadline);
                            stale_at = Some((since.unwrap_or_else(|| Instant::now() + self.stale_after), why));
                        }
                        event => {
                            // Any news shows that the watch goes on.
                            if stale_at.take().is_some() {
                                table.apply(Event::Resumed);
                            }
                            table.apply(event);
                        }
                    }
                },
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    stale_at.take().into_iter().for_each(|(_, why)| table.apply(Event::Lost(why)));
                }
                () = sender.closed() => if self.end_if_unused(&key, &sender) {
                    return;
                },
            }
            sender.send_replace(table.clone());
        }
    }

    async fn unite(
        self: Arc<Self>,
        source: Option<Arc<dyn Source>>,
        key: WatchKey,
        summarize: Option<Summarize>,
        sender: watch::Sender<Table>,
    ) {
        let namespaces = Vec::from_iter(key.collection.selection.namespaces.iter().flatten().map(String::as_str));
        let watch =
            |namespace: &&str| self.watch(source.clone(), &key.collection.clone().in_namespace(namespace), summarize);
        let (mut parts, mut union) = (Vec::from_iter(namespaces.iter().map(watch)), Union::default());
        let mut first_listed = None;
        loop {
            let tables = parts.iter_mut().map(|part| part.borrow_and_update().clone());
            let tables = Vec::from_iter(namespaces.iter().copied().zip(tables));
            if tables.iter().any(|(_, table)| *table.sync() == SyncState::Synced) {
                first_listed.get_or_insert_with(Instant::now);
            }
            let patient_until = first_listed.unwrap_or_else(Instant::now) + PATIENCE;
            let is_patient = Instant::now() < patient_until;
            sender.send_replace(union.update(&tables, is_patient).clone());
            let mut changes: FuturesUnordered<_> = parts.iter_mut().map(watch::Receiver::changed).collect();
            tokio::select! {
                Some(Ok(())) = changes.next() => {}
                () = tokio::time::sleep_until(patient_until), if is_patient && first_listed.is_some() => {}
                () = sender.closed() => if self.end_if_unused(&key, &sender) {
                    return;
                },
            }
        }
    }

    /// Returns false if someone has subscribed since the last receiver went.
    fn end_if_unused(&self, key: &WatchKey, sender: &watch::Sender<Table>) -> bool {
        let mut watches = self.watches.lock();
        sender.is_closed() && watches.remove(key).is_some()
    }

    fn note_reach(&self, key: &WatchKey, event: &Event) {
        let lost = match event {
            Event::Put(_) | Event::Delete { .. } | Event::Together(_) | Event::Era(_) | Event::Partition(..) => return,
            Event::Lost(why) => Some(why.clone()),
            Event::Reset { .. } | Event::Absent | Event::Resumed => None,
        };
        let mut watches = self.watches.lock();
        let Some(shared) = watches.get_mut(key) else { return };
        match (&shared.lost, &lost) {
            (None, Some(why)) => warn!("can't watch {}: {why}", key.collection.kind),
            (Some(_), None) => info!("watching {} again", key.collection.kind),
            _ => {}
        }
        shared.lost = lost.map(|why| (why, shared.lost.take().map_or_else(Instant::now, |(_, since)| since)));
    }

    pub(crate) fn status(&self) -> Vec<SourceStatus> {
        let private = self.private.lock().clone();
        let private: Sources =
            private.into_iter().filter_map(|(name, source)| Some((name, source.upgrade()?))).collect();
        let watches = self.watches.lock();
        let watch = |(WatchKey { collection, .. }, shared): (&WatchKey, &SharedWatch)| {
            let table = shared.table.borrow();
            WatchStatus {
                kind: collection.kind.qualified(),
                prefix: collection.prefix.clone(),
                synced: *table.sync() == SyncState::Synced,
                absent: *table.sync() == SyncState::Absent,
                objects: table.count(),
                error: shared.lost.clone().map(|(why, _)| why),
                stale_seconds: shared.lost.as_ref().map_or(0.0, |(_, since)| since.elapsed().as_secs_f64()),
            }
        };
        let source = |(name, source): (&String, &Arc<dyn Source>)| SourceStatus {
            name: name.clone(),
            watches: one_for_each_kind(
                watches.iter().filter(|(key, _)| key.collection.kind.source == *name).map(watch),
            ),
            events: self.events.lock().get(name).copied().unwrap_or(0),
            problems: source.problems(),
        };
        self.sources.iter().chain(&private).map(source).collect()
    }

    /// See [`Source::misspelt_kinds`].
    pub(crate) fn misspelt_kinds(&self) -> Vec<(Kind, String)> {
        let mut all = Vec::new();
        for (name, source) in &self.sources {
            all.extend(source.misspelt_kinds().into_iter().map(|(kind, problem)| (Kind::parse(name, &kind), problem)));
        }
        all
    }
}

/// A kind may be watched in two versions, or both whole and in part. Its status is that of the worse watch.
fn one_for_each_kind(watches: impl Iterator<Item = WatchStatus>) -> Vec<WatchStatus> {
    let mut merged: Vec<WatchStatus> = Vec::new();
    for watch in watches {
        let Some(known) = merged.iter_mut().find(|it| it.kind == watch.kind && it.prefix == watch.prefix) else {
            merged.push(watch);
            continue;
        };
        known.synced &= watch.synced;
        known.absent &= watch.absent;
        known.objects = known.objects.max(watch.objects);
        known.error = known.error.take().or(watch.error);
        known.stale_seconds = known.stale_seconds.max(watch.stale_seconds);
    }
    merged
}

/// No description or setting can name it, because of the slash.
fn private_name(factory: &str, plugin: &str) -> String {
    format!("{factory}/{plugin}")
}

#[cfg(test)]
mod tests {
    use reeve_contract::{Detail, ObjectRef};
    use reeve_core::{Name, Object};
    use reeve_sources::{StaticSource, Subscribe};
    use serde_json::json;

    use super::*;

    const NOTE: Kind = Kind::of("scratch", "", "Note");

    struct Scratch;

    impl SourceFactory for Scratch {
        fn name(&self) -> &str {
            "scratch"
        }

        fn create(&self, _: &Sources, _: Subscribe) -> Arc<dyn Source> {
            Arc::new(StaticSource(BTreeMap::new()))
        }
    }

    #[tokio::test(start_paused = true)]
    async fn each_plugin_has_its_own_source_from_a_factory_while_any_of_its_versions_watches() {
        let hub = Arc::new(Hub::new(Sources::new(), vec![Box::new(Scratch)], Duration::ZERO));
        let notes = Collection::of(NOTE);
        let source = |plugin| hub.source_for(plugin, &NOTE).map(|source| Arc::downgrade(&source));
        let names = || Vec::from_iter(hub.status().into_iter().map(|source| source.name));
        // The paused clock advances only once every task is idle.
        let until_idle = || tokio::time::sleep(Duration::from_secs(1));

        let old_version = hub.subscribe_for("a", &notes);
        let _other_plugin = hub.subscribe_for("b", &notes);
        let first = source("a").unwrap();
        assert!(!first.ptr_eq(&source("b").unwrap()));
        assert!(source("c").is_err());

        let new_version = hub.subscribe_for("a", &notes);
        drop(old_version);
        until_idle().await;
        assert!(first.ptr_eq(&source("a").unwrap()));
        assert_eq!(names(), ["scratch/a", "scratch/b"]);

        drop(new_version);
        until_idle().await;
        assert_eq!(names(), ["scratch/b"]);
    }

    /// It serves a note in each namespace, but may not list `closed`.
    struct Namespaced;

    #[async_trait::async_trait]
    impl Source for Namespaced {
        fn watch(self: Arc<Self>, collection: Collection) -> futures::stream::BoxStream<'static, Event> {
            let event = match collection.selection.only_namespace().unwrap() {
                "closed" => Event::Lost("forbidden".into()),
                namespace => Event::Reset { objects: vec![Object::named(Name::new(namespace, "a"), 1)], revision: 1 },
            };
            futures::stream::iter([event]).chain(futures::stream::pending()).boxed()
        }

        async fn get(&self, _: &ObjectRef, _: Option<&str>) -> Result<Option<Object>, Failure> {
            unreachable!("it is only watched")
        }

        async fn write(&self, _: &reeve_core::Write) -> Result<Option<Object>, Failure> {
            unreachable!("it is only watched")
        }
    }

    #[tokio::test(start_paused = true)]
    async fn several_namespaces_are_watched_one_by_one_and_one_that_refuses_holds_up_the_others_only_briefly() {
        let source: Arc<dyn Source> = Arc::new(Namespaced);
        let hub = Arc::new(Hub::new([("scratch".into(), source)].into(), Vec::new(), Duration::ZERO));
        let mut notes = Collection::of(NOTE);
        notes.selection.namespaces = Some(["a", "b", "closed"].map(String::from).into());
        let table = hub.subscribe(&notes);
        tokio::time::sleep(PATIENCE / 2).await;
        assert_eq!(*table.borrow().sync(), SyncState::Unavailable("forbidden".into()));
        tokio::time::sleep(PATIENCE).await;
        assert_eq!((table.borrow().sync(), table.borrow().count()), (&SyncState::Synced, 2));
        let [watch] = &hub.status().remove(0).watches[..] else { panic!("a kind has one status") };
        assert_eq!((watch.synced, watch.objects, watch.error.as_deref()), (false, 2, Some("forbidden")));

        drop(table);
        tokio::time::sleep(PATIENCE).await;
        assert!(hub.status()[0].watches.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn summaries_are_held_apart_from_whole_objects_and_status_lists_their_kind_once() {
        let note = |text: &str| Object::new(json!({"metadata": {"name": "a"}, "text": text})).unwrap();
        let source: Arc<dyn Source> = Arc::new(StaticSource([(NOTE.named("a"), note("long"))].into()));
        let hub = Arc::new(Hub::new([("scratch".into(), source)].into(), Vec::new(), Duration::ZERO));
        let notes = Collection::of(NOTE);
        let tables = [hub.subscribe(&notes), hub.subscribe_to_summaries(&notes, |_, it| it.cut(Detail::Metadata))];
        tokio::time::sleep(Duration::from_secs(1)).await;
        let held = tables.each_ref().map(|table| table.borrow().objects().next().unwrap().value()["text"].take());
        assert_eq!(held, [json!("long"), json!(null)]);
        let watches = hub.status().remove(0).watches;
        assert_eq!(Vec::from_iter(watches.iter().map(|it| (&*it.kind, it.synced, it.objects))), [("Note", true, 1)]);
    }
}
