//! What one watch has seen. A clone is a snapshot, and two snapshots are compared in proportion to
//! what differs, so a reader that falls behind skips straight to the present.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use imbl::{OrdMap, ordmap::DiffItem};

use crate::{Name, Object};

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

impl Event {
    /// The object has left the collection with this version.
    pub fn gone(last: &Object) -> Self {
        Self::Delete { name: last.name().clone(), revision: last.revision() }
    }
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
    /// By namespace. A kind with a parent has one for each object of the parent kind, and a [`Union`](crate::Union) has
    /// one for each of its watches.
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
                let objects = relisted(std::mem::take(&mut self.objects), objects);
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

    /// Follows a namespace's own table from one snapshot to a newer one.
    pub(crate) fn set_partition(&mut self, namespace: &str, old: &Self, new: &Self) {
        for change in old.changes_to(new) {
            match change.new {
                Some(object) => self.objects.insert(change.name.clone(), object.clone()),
                None => self.objects.remove(change.name),
            };
        }
        self.partitions.insert(namespace.to_owned(), Partition { revision: new.revision, sync: new.sync.clone() });
    }

    /// The namespaces that are out of reach by themselves, each with the reason.
    pub(crate) fn lost_partitions(&self) -> impl Iterator<Item = (&str, &str)> {
        self.partitions.iter().filter_map(|(namespace, partition)| match &partition.sync {
            SyncState::Unavailable(why) => Some((namespace.as_str(), why.as_str())),
            _ => None,
        })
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

    /// The table's own copy of the object, if that is the same. A relist that keeps those holds nothing twice.
    pub fn shared(&self, object: Object) -> Object {
        self.get(object.name()).filter(|held| **held == object).cloned().unwrap_or(object)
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

/// Edits only what differs, so that readers' snapshots share the rest, and compare in no time.
fn relisted(mut held: OrdMap<Name, Object>, mut listed: Vec<Object>) -> OrdMap<Name, Object> {
    listed.sort_by(|a, b| a.name().cmp(b.name()));
    let is_gone = |name: &&Name| listed.binary_search_by(|object| object.name().cmp(name)).is_err();
    for name in Vec::from_iter(held.keys().filter(is_gone).cloned()) {
        held.remove(&name);
    }
    for object in listed {
        if held.get(object.name()) != Some(&object) {
            held.insert(object.name().clone(), object);
        }
    }
    held
}
