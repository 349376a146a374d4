//! What one watch has seen. A clone is a snapshot, and two snapshots are compared in proportion to
//! what differs, so a reader that falls behind skips straight to the present.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use imbl::{OrdMap, ordmap::DiffItem};
use reeve_contract::{Detail, Kind};

use crate::{Name, Object};

/// What one watch covers. Plugins that want the same collection share the watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Collection {
    pub kind: Kind,
    /// The API version; the server's preferred one if none.
    pub version: Option<String>,
    /// The etcd keys to watch; empty for every other kind.
    pub prefix: String,
    /// With `Metadata`, bodies hold `apiVersion`, `kind` and `metadata` alone, less any annotation
    /// that repeats the rest of the object.
    pub detail: Detail,
}

impl Collection {
    /// As plugins watch them, so that there is only one such watch.
    pub fn namespaces() -> Self {
        Self { kind: Kind::NAMESPACE, version: None, prefix: String::new(), detail: Detail::Whole }
    }
}

/// What a source says of a collection.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Put(Object),
    Delete {
        name: Name,
        revision: u64,
    },
    /// The changes of one transaction, which no snapshot may show in part.
    Together(Vec<Event>),
    /// All that there is. Whatever it omits vanished while the watch was down.
    Reset {
        objects: Vec<Object>,
        revision: u64,
    },
    /// Follows a `Reset`. Revisions of an earlier era say nothing of this one, as after a restore from backup.
    Era(u64),
    /// The source is healthy, and has no such kind.
    Absent,
    /// The source is out of reach or refuses, for this reason. A `Reset`, `Absent` or `Resumed` ends it.
    Lost(String),
    /// The watch goes on from where it was lost, missing nothing.
    Resumed,
    /// An event of the partition whose objects have this namespace. `Absent` closes the partition.
    Partition(String, Box<Event>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SyncState {
    /// The first list has neither arrived nor failed.
    #[default]
    Starting,
    Synced,
    Absent,
    /// The objects, if any, are those last seen, and may not be acted on.
    Unavailable(String),
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    objects: OrdMap<Name, Object>,
    era: u64,
    revision: u64,
    /// Counts its events, since not every source has revisions.
    generation: u64,
    sync: SyncState,
    /// By namespace. Only a kind with a parent has partitions, one for each object of the parent kind.
    partitions: OrdMap<String, Partition>,
    was_listed: bool,
    /// How often the watch has been lost. All clones share it, so that a snapshot learns at once that it is outdated.
    losses: Arc<AtomicU64>,
    /// How many of those this snapshot has caught up with.
    losses_mended: u64,
}

/// Each partition counts its own revisions, and is available or not by itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Partition {
    pub revision: u64,
    pub sync: SyncState,
}

/// One object in two snapshots.
pub(crate) struct Difference<'a> {
    pub name: &'a Name,
    pub old: Option<&'a Object>,
    pub new: Option<&'a Object>,
}

impl Table {
    pub fn apply(&mut self, event: Event) {
        let generation = self.generation + 1;
        match event {
            Event::Put(object) => {
                self.revision = self.revision.max(object.revision());
                self.objects.insert(object.name().clone(), object);
            }
            Event::Delete { name, revision } => {
                self.revision = self.revision.max(revision);
                self.objects.remove(&name);
            }
            Event::Together(events) => events.into_iter().for_each(|event| self.apply(event)),
            Event::Reset { objects, revision } => {
                // Unchanged objects keep their bodies, which readers' snapshots share.
                let kept = |new: Object| self.get(new.name()).filter(|old| **old == new).cloned().unwrap_or(new);
                let objects = objects.into_iter().map(kept).map(|object| (object.name().clone(), object)).collect();
                self.replace(objects, revision, SyncState::Synced);
            }
            Event::Era(era) => self.era = era,
            Event::Absent => self.replace(OrdMap::new(), 0, SyncState::Absent),
            Event::Lost(why) => {
                self.interrupt();
                self.sync = SyncState::Unavailable(why);
            }
            Event::Resumed => self.catch_up(SyncState::Synced),
            Event::Partition(namespace, event) => self.apply_to_partition(namespace, *event),
        }
        self.generation = generation;
    }

    fn replace(&mut self, objects: OrdMap<Name, Object>, revision: u64, sync: SyncState) {
        *self = Self { objects, revision, was_listed: true, losses: self.losses.clone(), ..Self::default() };
        self.catch_up(sync);
    }

    fn catch_up(&mut self, sync: SyncState) {
        self.sync = sync;
        self.losses_mended = self.losses.load(Relaxed);
    }

    /// Notes that the watch is lost, while the table may still be read. No snapshot taken so far is current again.
    pub fn interrupt(&self) {
        self.losses.fetch_add(1, Relaxed);
    }

    /// Whether the watch has been lost since this snapshot was last known to be complete.
    pub fn is_interrupted(&self) -> bool {
        self.losses.load(Relaxed) != self.losses_mended
    }

    /// Frees the objects of a snapshot of which only the state will be asked.
    pub(crate) fn forget_objects(&mut self) {
        self.objects = OrdMap::new();
    }

    pub(crate) fn was_listed(&self) -> bool {
        self.was_listed
    }

    /// Whether it is out of reach, but holds what was there before.
    pub(crate) fn is_last_known(&self) -> bool {
        self.was_listed && matches!(self.sync, SyncState::Unavailable(_))
    }

    /// Lets what was last seen be read again. It stays interrupted.
    pub(crate) fn trust(&mut self) {
        self.sync = SyncState::Synced;
    }

    fn apply_to_partition(&mut self, namespace: String, event: Event) {
        let Partition { revision, sync } = self.partitions.remove(&namespace).unwrap_or_default();
        let mut partition = Self { revision, sync, ..Self::default() };
        if matches!(event, Event::Reset { .. } | Event::Absent) {
            let old: Vec<_> = self.within(&namespace, "").map(|object| object.name().clone()).collect();
            old.iter().for_each(|name| drop(self.objects.remove(name)));
            partition.apply(event);
            self.objects.extend(partition.objects);
        } else {
            partition.objects = std::mem::take(&mut self.objects);
            partition.apply(event);
            self.objects = partition.objects;
        }
        if partition.sync != SyncState::Absent {
            self.partitions.insert(namespace, Partition { revision: partition.revision, sync: partition.sync });
        }
    }

    pub(crate) fn partition(&self, namespace: &str) -> Option<&Partition> {
        self.partitions.get(namespace)
    }

    /// The partitions that were added or removed, or whose availability changed.
    pub(crate) fn partitions_changed_in<'a>(&'a self, newer: &'a Self) -> impl Iterator<Item = &'a String> {
        self.partitions.diff(&newer.partitions).filter_map(|item| match item {
            DiffItem::Add(namespace, _) | DiffItem::Remove(namespace, _) => Some(namespace),
            DiffItem::Update { old: (namespace, old), new: (_, new) } => (old.sync != new.sync).then_some(namespace),
        })
    }

    /// What turns this snapshot into the newer one.
    pub fn event_to(&self, newer: &Self) -> Event {
        let event = |Difference { name, new, .. }| match new {
            Some(object) => Event::Put(object.clone()),
            None => Event::Delete { name: name.clone(), revision: newer.revision },
        };
        Event::Together(self.changes_to(newer).map(event).collect())
    }

    pub fn sync(&self) -> &SyncState {
        &self.sync
    }

    /// The table holds every write up to this one.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Its era and its revision.
    pub fn position(&self) -> (u64, u64) {
        (self.era, self.revision)
    }

    /// It grows whenever the table may have changed.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn count(&self) -> usize {
        self.objects.len()
    }

    pub fn get(&self, name: &Name) -> Option<&Object> {
        self.objects.get(name)
    }

    pub fn objects(&self) -> impl DoubleEndedIterator<Item = &Object> {
        self.objects.values()
    }

    /// The objects of one namespace whose names have this prefix.
    pub fn within<'a>(&'a self, namespace: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a Object> {
        self.objects
            .range(Name::new(namespace, prefix)..)
            .take_while(move |(name, _)| name.namespace() == namespace && name.name().starts_with(prefix))
            .map(|(_, object)| object)
    }

    pub(crate) fn changes_to<'a>(&'a self, newer: &'a Self) -> impl Iterator<Item = Difference<'a>> {
        self.objects.diff(&newer.objects).map(|item| match item {
            DiffItem::Add(name, new) => Difference { name, old: None, new: Some(new) },
            DiffItem::Remove(name, old) => Difference { name, old: Some(old), new: None },
            DiffItem::Update { old: (name, old), new: (_, new) } => Difference { name, old: Some(old), new: Some(new) },
        })
    }
}
