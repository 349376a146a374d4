//! The world as one plugin sees it, at one moment.

pub(crate) mod children;
mod gaps;
pub(crate) mod host;
pub(crate) mod index;
pub(crate) mod reader;
pub(crate) mod reads;

use std::{collections::HashMap, sync::Arc};

use imbl::OrdSet;
use reeve_contract::{Detail, KUBERNETES, ObjectRef, Right};

use crate::{
    Name, Object, Rights, Selection, Shape, SyncState, Table,
    access::TableId,
    secrets::redact::{self, RedactionPatterns},
    view::{index::Index, reads::Reads},
};

/// Where an object is, or would be, in a view.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Address {
    pub table: TableId,
    pub name: Name,
}

impl Address {
    /// Sorts before every other.
    pub(crate) fn first() -> Self {
        Self::first_in(0, "")
    }

    /// Sorts before every other of its table and namespace.
    pub(crate) fn first_in(table: TableId, namespace: &str) -> Self {
        Self { table, name: Name::new(namespace, "") }
    }
}

/// The rest of an object whose table holds only its metadata.
#[derive(Clone)]
pub(crate) enum Body {
    /// Asked for while the table had this revision.
    Fetching(u64),
    /// At least as new as the table's metadata.
    Held(Object),
    /// The source no longer has it, and the table is about to say so.
    Gone,
    Failed(String),
}

/// Why something can't be read now.
pub(crate) enum Unready {
    /// It is on its way, and worth waiting for.
    Coming,
    Unavailable(String),
}

/// What the hook `prepare` last ran on.
#[derive(Clone, Default)]
pub(crate) struct Prepared {
    /// See [`CallHost::preparation`](crate::CallHost::preparation). None for a plugin without that hook.
    pub id: Option<u64>,
    /// See [`Snapshot::policy_generation`](crate::Snapshot::policy_generation).
    pub generation: u64,
    pub reads: Reads,
    /// While the hook fails on this view, the one on which it last ended well.
    pub earlier_view: Option<Arc<View>>,
}

#[derive(Clone)]
pub(crate) struct View {
    pub rights: Arc<Rights>,
    pub tables: Vec<Table>,
    pub bodies: HashMap<Address, Body>,
    pub index: Index,
    /// The objects on which `observe` failed, whose entries the index may lack.
    pub unobserved: OrdSet<Address>,
    /// The hook `extend` wants a kind observed that it can't have.
    pub lacks_a_watch: bool,
    /// The values of [`UNGRANTED_KEY`](reeve_contract::UNGRANTED_KEY).
    pub ungranted: Arc<[Vec<u8>]>,
    /// The one that the engine runs in.
    pub own_namespace: Option<Arc<str>>,
    /// The hooks `extend` and `prepare` have at some time ended well on all the kinds that they asked for.
    pub has_loaded_policies: bool,
    /// Some table has had partitions. It spares each decision a look at every table.
    pub has_partitions: bool,
    pub prepared: Prepared,
}

impl View {
    pub(crate) fn new(rights: Rights) -> Self {
        let tables = vec![Table::default(); rights.collections().len()];
        Self {
            rights: rights.into(),
            tables,
            bodies: HashMap::new(),
            index: Index::default(),
            unobserved: OrdSet::new(),
            lacks_a_watch: false,
            ungranted: Arc::default(),
            own_namespace: None,
            has_loaded_policies: false,
            has_partitions: false,
            prepared: Prepared::default(),
        }
    }

    pub(crate) fn address(&self, target: &ObjectRef) -> Option<Address> {
        Some(Address { table: self.rights.table_for(target)?, name: Name::of(target) })
    }

    pub(crate) fn reference(&self, address: &Address) -> ObjectRef {
        address.name.reference(&self.rights.collection(address.table).kind)
    }

    pub(crate) fn object(&self, address: &Address) -> Option<&Object> {
        self.tables[address.table].get(&address.name)
    }

    pub(crate) fn allows(&self, right: Right, address: &Address) -> bool {
        self.rights.of_table(address.table).allows(right, &address.name)
    }

    pub(crate) fn table(&self, table: TableId) -> Result<&Table, Unready> {
        match self.tables[table].sync() {
            SyncState::Synced | SyncState::Absent => Ok(&self.tables[table]),
            SyncState::Starting => Err(Unready::Coming),
            SyncState::Unavailable(why) => {
                Err(Unready::Unavailable(format!("{} is unavailable: {why}", self.rights.collection(table).kind)))
            }
        }
    }

    /// Whether the API server's questions are answered from what was last seen of a table that is out of reach.
    /// Such an outage hits every replica alike, so failing would lock everyone out. It is otherwise when the
    /// API server itself is out of reach: as it is asking, it is up, and another replica can do better.
    pub(crate) fn authorizes_without(&self, table: TableId) -> bool {
        self.tables[table].is_last_known()
            && self.rights.of_table(table).access.optional
            && self.rights.collection(table).kind.source != KUBERNETES
            && self.rights.decisions().authorizes(KUBERNETES)
    }

    /// Like [`View::table`], for one namespace, or for all if it is empty. In a partitioned table, each namespace is available or not by itself.
    pub(crate) fn table_at(&self, id: TableId, namespace: &str) -> Result<&Table, Unready> {
        let table = self.table(id)?;
        let kind = &self.rights.collection(id).kind;
        let Some(parent) = kind.parent() else {
            let lost = table.lost_partitions().find(|(lost, _)| namespace.is_empty() || *lost == namespace);
            return lost.map_or(Ok(table), |(lost, why)| {
                Err(Unready::Unavailable(format!("{kind} is unavailable in the namespace {lost}: {why}")))
            });
        };
        let parent_exists = || {
            let address = namespace.split_once('/').and_then(|(home, name)| self.address(&parent.at(home, name)));
            address.is_some_and(|address| self.object(&address).is_some())
        };
        match table.partition(namespace).map(|partition| &partition.sync) {
            Some(SyncState::Synced) => Ok(table),
            Some(SyncState::Unavailable(why)) => Err(Unready::Unavailable(why.clone())),
            _ if parent_exists() => Err(Unready::Coming),
            _ => Err(Unready::Unavailable(format!("no {} {namespace:?} is open", parent.name))),
        }
    }

    /// Whether the table holds every write up to this one, in that namespace.
    pub(crate) fn has_reached(&self, address: &Address, revision: u64) -> bool {
        let table = &self.tables[address.table];
        table.partition(address.name.namespace()).map_or(table.revision(), |partition| partition.revision) >= revision
    }

    /// A partition that is closed or lost shows no more writes, and is listed again before it is read again.
    pub(crate) fn is_cut_off(&self, address: &Address) -> bool {
        self.rights.collection(address.table).kind.parent().is_some()
            && self.table_at(address.table, address.name.namespace()).is_err()
    }

    /// Whether it is a `lazy` kind whose first list is yet to come, and is not waited for. To the plugin that is as
    /// if its objects had been created a little later.
    pub(crate) fn goes_on_without(&self, table: TableId) -> bool {
        let rights = self.rights.of_table(table);
        self.has_loaded_policies && rights.is_added && rights.access.lazy && !self.tables[table].was_listed()
    }

    /// Succeeds if every table that lookups need can be read.
    pub(crate) fn index_sources(&self) -> Result<(), Unready> {
        let is_needed =
            |table: &TableId| self.rights.of_table(*table).is_needed_by_index() && !self.goes_on_without(*table);
        (0..self.tables.len()).filter(is_needed).try_for_each(|table| self.table(table).map(drop))
    }

    /// Whether every watched object has been observed, so that what is not implied does not exist.
    pub(crate) fn index_is_whole(&self) -> bool {
        let mut watched = (0..self.tables.len()).filter(|table| self.rights.of_table(*table).access.watch);
        !self.has_gaps() && !self.lacks_a_watch && watched.all(|table| self.table(table).is_ok())
    }

    pub(crate) fn holds_bodies(&self, table: TableId) -> bool {
        self.rights.collection(table).detail == Detail::Whole && self.selection(table).shape == Shape::Uncut
    }

    pub(crate) fn selection(&self, table: TableId) -> &Selection {
        &self.rights.collection(table).selection
    }

    /// The fetched body of an object in a table of metadata.
    pub(crate) fn body(&self, address: &Address) -> Result<&Object, Unready> {
        match self.bodies.get(address) {
            Some(Body::Held(object)) => Ok(object),
            Some(Body::Failed(why)) => {
                Err(Unready::Unavailable(format!("{} can't be read: {why}", self.reference(address))))
            }
            Some(Body::Fetching(_) | Body::Gone) | None => Err(Unready::Coming),
        }
    }

    /// The secret values in a table.
    pub(crate) fn patterns(&self, table: TableId) -> RedactionPatterns {
        let objects =
            self.tables[table].objects().take_while(|_| self.rights.collection(table).detail == Detail::Whole);
        self.patterns_in(objects.map(|object| (table, object)))
    }

    /// The secret values in the bodies that were fetched.
    pub(crate) fn fetched_patterns(&self) -> RedactionPatterns {
        self.patterns_in(self.bodies.iter().filter_map(|(address, body)| match body {
            Body::Held(object) => Some((address.table, object)),
            _ => None,
        }))
    }

    fn patterns_in<'a>(&self, objects: impl Iterator<Item = (TableId, &'a Object)>) -> RedactionPatterns {
        let mut patterns = RedactionPatterns::default();
        for (table, object) in objects {
            let mut paths = self.rights.of_table(table).secret_paths(object.name()).peekable();
            if paths.peek().is_some() {
                patterns.collect(object.value(), paths);
            }
        }
        patterns
    }

    /// An object as the plugin may see it. Every body that reaches a hook passes through here.
    pub(crate) fn present(&self, table: TableId, object: &Object, detail: Detail) -> String {
        let text = match detail {
            Detail::Metadata => object.head(),
            Detail::Whole => object.body().to_owned(),
        };
        let rights = self.rights.of_table(table);
        let mut paths = rights.secret_paths(object.name()).peekable();
        if paths.peek().is_none() || rights.allows(Right::Reveal, object.name()) {
            return rights.narrowing.announce(text);
        }
        let mut body = serde_json::from_str(&text).unwrap_or_default();
        redact::mask(&mut body, paths);
        rights.narrowing.announce(body.to_string())
    }
}
