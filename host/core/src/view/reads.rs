//! Which unit read what. Reading is subscribing: this is how a change finds the units to run.

use std::{collections::BTreeSet, fmt, sync::Arc};

use reeve_contract::{Filter, Selector, SelectorError};

use crate::{
    Collection, Object, Table,
    access::TableId,
    view::{Address, children::UnitId},
};

/// What one call read, sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reads(pub(crate) Arc<[Read]>);

impl From<BTreeSet<Read>> for Reads {
    fn from(reads: BTreeSet<Read>) -> Self {
        Self(reads.into_iter().collect())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Read {
    /// An object, or its absence.
    Object(Address),
    /// A fetched body, which is kept while any unit has this read.
    Body(Address),
    /// An object that the unit wants, and another unit of the plugin has.
    Contested(Address),
    /// An object that the unit would delete, and the deletion guard spares.
    Held(Address),
    List(TableId, Arc<Query>),
    Index(Arc<str>),
    /// Whether the index is whole.
    IndexHealth,
    Children,
}

impl Read {
    pub(crate) fn table(&self) -> Option<TableId> {
        match self {
            Self::Object(address) | Self::Body(address) | Self::Contested(address) => Some(address.table),
            Self::List(table, _) => Some(*table),
            Self::Held(_) | Self::Index(_) | Self::IndexHealth | Self::Children => None,
        }
    }
}

/// A parsed [`Filter`]. It sorts by namespace first, so that a change meets only the lists of its own.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Query {
    namespace: String,
    prefix: String,
    pub labels: Selector,
    /// The labels, as the plugin spelt them.
    selector: String,
}

impl Query {
    pub(crate) fn new(filter: &Filter) -> Result<Self, SelectorError> {
        Ok(Self {
            namespace: filter.namespace.clone(),
            prefix: filter.name_prefix.clone(),
            labels: filter.labels.parse()?,
            selector: filter.labels.clone(),
        })
    }

    pub(crate) fn overlaps(&self, collection: &Collection) -> bool {
        self.prefix.starts_with(&collection.prefix) || collection.prefix.starts_with(&self.prefix)
    }

    pub(crate) fn select<'a>(&'a self, table: &'a Table) -> impl Iterator<Item = &'a Object> {
        // Objects in no namespace sort first, so a table that ends with one has no namespaces.
        let in_one_range = !self.namespace.is_empty()
            || table.objects().next_back().is_none_or(|last| last.name().namespace().is_empty());
        let candidates: Box<dyn Iterator<Item = _>> = if in_one_range {
            Box::new(table.within(&self.namespace, &self.prefix))
        } else {
            Box::new(table.objects())
        };
        candidates.filter(|object| self.matches(object))
    }

    pub(crate) fn matches(&self, object: &Object) -> bool {
        (self.namespace.is_empty() || object.name().namespace() == self.namespace)
            && object.name().name().starts_with(&self.prefix)
            && (self.labels.is_empty() || self.labels.matches(&object.meta().labels))
    }
}

/// The text follows a kind's name.
impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            (" in ", &self.namespace),
            (" whose name starts with ", &self.prefix),
            (" with the labels ", &self.selector),
        ];
        parts.into_iter().filter(|(_, text)| !text.is_empty()).try_for_each(|(words, text)| write!(f, "{words}{text}"))
    }
}

#[derive(Default)]
pub(crate) struct Subscriptions(BTreeSet<(Read, UnitId)>);

impl Subscriptions {
    /// Swaps a unit's reads, both sorted, and returns the bodies that no unit reads any more.
    pub(crate) fn replace(&mut self, unit: UnitId, old: &[Read], new: &[Read]) -> Vec<Address> {
        let mut unread = Vec::new();
        self.0.extend(new.iter().filter(|read| old.binary_search(read).is_err()).map(|read| (read.clone(), unit)));
        for read in old.iter().filter(|read| new.binary_search(read).is_err()) {
            self.0.remove(&(read.clone(), unit));
            if let Read::Body(address) = read
                && self.readers(read.clone()).next().is_none()
            {
                unread.push(address.clone());
            }
        }
        unread
    }

    pub(crate) fn readers(&self, read: Read) -> impl Iterator<Item = UnitId> {
        self.0.range((read.clone(), UnitId::MIN)..=(read, UnitId::MAX)).map(|(_, unit)| *unit)
    }

    pub(crate) fn has(&self, unit: UnitId, read: Read) -> bool {
        self.0.contains(&(read, unit))
    }

    /// The units that saw, or would now see, an object that has these versions before and after.
    pub(crate) fn readers_of_change(&self, address: &Address, versions: [Option<&Object>; 2]) -> Vec<UnitId> {
        let mut units: Vec<_> = self.readers(Read::Object(address.clone())).collect();
        for namespace in BTreeSet::from(["", address.name.namespace()]) {
            let first = Arc::new(Query { namespace: namespace.into(), ..Query::default() });
            for (read, unit) in self.0.range((Read::List(address.table, first), UnitId::MIN)..) {
                match read {
                    Read::List(table, query) if *table == address.table && query.namespace == namespace => {
                        units.extend(versions.iter().flatten().any(|object| query.matches(object)).then_some(*unit));
                    }
                    _ => break,
                }
            }
        }
        units
    }

    /// Like [`Subscriptions::readers_of_table`], for one partition.
    pub(crate) fn readers_of_namespace(&self, table: TableId, namespace: &str) -> impl Iterator<Item = UnitId> {
        let is_there = move |read: &Read| match read {
            Read::Object(address) => address.table == table && address.name.namespace() == namespace,
            Read::List(listed, query) => *listed == table && query.namespace == namespace,
            _ => false,
        };
        self.0.iter().filter(move |(read, _)| is_there(read)).map(|(_, unit)| *unit)
    }

    /// This looks at every read, and is for rare events such as a source going out of reach.
    pub(crate) fn readers_of_table(&self, table: TableId) -> impl Iterator<Item = UnitId> {
        self.0.iter().filter(move |(read, _)| read.table() == Some(table)).map(|(_, unit)| *unit)
    }
}
