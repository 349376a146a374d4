//! What a verdict's reads say of it: whether it still holds in a newer snapshot, and what its message may tell of.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    mem::discriminant,
    sync::Arc,
    time::Duration,
};

use imbl::ordset::DiffItem;
use reeve_contract::{KUBERNETES, Kind};

use super::Snapshot;
use crate::{
    Name, Object, Reads,
    access::TableId,
    view::{Address, View, reads::Read},
};

const FILES: &str = "files";
/// A namespace whose index lagged for this long may have had its calls failed.
const LONG_LAG: Duration = Duration::from_secs(1);

/// How two snapshots of one version of a plugin differ.
pub struct SnapshotChanges<'a> {
    old: &'a View,
    new: &'a View,
    /// No verdict of the plugin holds, whatever it read.
    pub everything: bool,
    /// No verdict in these namespaces holds, since the index has gained or lost a gap there.
    pub namespaces: BTreeSet<String>,
    /// By table, both versions of each object that differs. None if the table has gone out of reach, or come back.
    objects: Vec<Option<Vec<&'a Object>>>,
    /// Whether each key that was asked about differs. Many verdicts read the same key, which may have many values.
    keys: RefCell<HashMap<Arc<str>, bool>>,
}

impl Snapshot {
    pub fn changes_since<'a>(&'a self, older: &'a Self) -> SnapshotChanges<'a> {
        let (old, new) = (&*older.view, &*self.view);
        let everything = older.policy_generation() != self.policy_generation()
            || older.is_ready() != self.is_ready()
            || older.unprepared != self.unprepared
            || old.index_sources().is_ok() != new.index_sources().is_ok();
        let (namespaces, objects, keys) = Default::default();
        let mut changes = SnapshotChanges { old, new, everything, namespaces, objects, keys };
        if everything {
            return changes;
        }

        for (old, new) in old.tables.iter().zip(&new.tables) {
            let is_as_available =
                discriminant(old.sync()) == discriminant(new.sync()) && old.partitions_changed_in(new).next().is_none();
            let versions = || old.changes_to(new).flat_map(|change| [change.old, change.new]).flatten().collect();
            changes.objects.push(is_as_available.then(versions));
        }
        for DiffItem::Add(gap) | DiffItem::Remove(gap) in old.unobserved.diff(&new.unobserved) {
            let kind = &new.rights.collection(gap.table).kind;
            match namespace_of(kind, &gap.name).filter(|_| kind.source == KUBERNETES) {
                Some(namespace) => drop(changes.namespaces.insert(namespace.to_owned())),
                None => changes.everything = true,
            }
        }
        let [were_lost, are_lost] = [old, new].map(|view| BTreeSet::from_iter(view.unwatched_namespaces()));
        changes.everything |= were_lost != are_lost;
        let caught_up =
            older.lags.iter().filter(|(namespace, lag)| **lag > LONG_LAG && !self.lags.contains_key(*namespace));
        changes.namespaces.extend(caught_up.map(|(namespace, _)| namespace.clone()));
        changes
    }

    /// Whether a call on this snapshot read a Secret or something of another namespace, itself or in `prepare`.
    pub fn reads_beyond(&self, reads: &Reads, namespace: &str) -> bool {
        let view = &self.view;
        let is_beyond = |table: TableId, name: &Name| {
            let kind = &view.rights.collection(table).kind;
            // The policy files are the operator's, whichever namespaces they name.
            let is_elsewhere = kind.source != FILES && namespace_of(kind, name).is_some_and(|home| home != namespace);
            is_elsewhere || kind.is(&Kind::SECRET)
        };
        reads.0.iter().chain(self.prepared_reads().0.iter()).any(|read| match read {
            Read::Object(Address { table, name }) | Read::Body(Address { table, name }) => is_beyond(*table, name),
            Read::List(table, query) => query.select(&view.tables[*table]).any(|found| is_beyond(*table, found.name())),
            Read::Index(key) => view.index.filers(key).any(|filer| is_beyond(filer.table, &filer.name)),
            Read::Contested(_) | Read::Held(_) | Read::IndexHealth | Read::Children => false,
        })
    }
}

/// A Namespace belongs to itself.
fn namespace_of<'a>(kind: &Kind, name: &'a Name) -> Option<&'a str> {
    Some(if kind.is(&Kind::NAMESPACE) { name.name() } else { name.namespace() })
        .filter(|namespace| !namespace.is_empty())
}

impl SnapshotChanges<'_> {
    /// Whether a call that made these reads in one of the snapshots would be answered otherwise in the other.
    pub fn affect(&self, reads: &Reads) -> bool {
        self.everything || reads.0.iter().any(|read| self.affect_one(read))
    }

    fn affect_one(&self, read: &Read) -> bool {
        let (old, new) = (self.old, self.new);
        match read {
            Read::Object(address) => match self.objects.get(address.table) {
                Some(Some(changed)) => !changed.is_empty() && old.object(address) != new.object(address),
                _ => true,
            },
            Read::Body(address) => old.body(address).ok() != new.body(address).ok(),
            Read::List(table, query) => match self.objects.get(*table) {
                Some(Some(changed)) => changed.iter().any(|object| query.matches(object)),
                _ => true,
            },
            Read::Index(key) => *self.keys.borrow_mut().entry(key.clone()).or_insert_with(|| {
                old.index.lookup(key).ne(new.index.lookup(key)) || old.index.filers(key).ne(new.index.filers(key))
            }),
            Read::Contested(_) | Read::Held(_) | Read::IndexHealth | Read::Children => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use reeve_contract::{
        Access, Admits, Answer, Description, Detail, Filter, ObjectRef, Observation, Packed, Review, Ruling, Work,
    };
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        CallError, Event, Grant, Guest, Owner, Rights, RightsError, SecretFields, SharedHost, simulation::Simulation,
    };

    const ROUTE: Kind = Kind::kubernetes("example.com", "Route");

    /// Files each route under its host, and fails on one that is `odd`.
    struct Indexer;

    impl Guest for Indexer {
        fn observe(&mut self, object: reeve_contract::Object) -> Result<Observation, CallError> {
            let body: Value = object.parse().unwrap();
            let host = body["host"].as_str().ok_or_else(|| CallError::Returned("it is odd".into()))?;
            Ok(Observation::default().entry(host, &true).unwrap())
        }

        fn reconcile(&mut self, _: SharedHost, _: Work) -> Result<Answer, CallError> {
            Ok(Answer::complete())
        }
    }

    enum Ask {
        Get(ObjectRef),
        List(&'static str, &'static str),
        Host(&'static str),
    }

    fn world() -> Simulation<Indexer> {
        let read = [Kind::CONFIG_MAP, Kind::CONFIG_MAP.in_source(FILES), Kind::NAMESPACE, Kind::SECRET];
        let description = Description::new("1").admits(Admits::writes("", ["pods"])).uses(Access::watch(&ROUTE));
        let description = read.iter().map(|kind| Access::read(kind).optional()).fold(description, Description::uses);
        let Err(RightsError::Missing(grant)) = Rights::new(&description, &Grant::default()) else { panic!("no grant") };
        let owner = Owner { installation: "reeve".into(), plugin: "indexer".into() };
        let mut world = Simulation::new(owner, Rights::new(&description, &grant).unwrap(), Indexer);
        world.store.put(&ROUTE.at("a", "own"), &json!({"host": "a.example"}));
        world
            .store
            .put(&ROUTE.at("b", "other"), &json!({"host": "b.example", "metadata": {"labels": {"tier": "web"}}}));
        world.settle().unwrap();
        world
    }

    fn reads(snapshot: &Snapshot, ask: &Ask) -> Reads {
        let hook = |host: SharedHost, _: &Review, _: &mut _| {
            match ask {
                Ask::Get(target) => drop(host.get(target, Detail::Metadata)),
                Ask::Host(key) => drop(host.lookup(key, &mut Packed::default())),
                Ask::List(namespace, labels) => {
                    let filter =
                        Filter { namespace: (*namespace).into(), labels: (*labels).into(), ..Filter::default() };
                    drop(host.list(&ROUTE, &filter, Detail::Whole));
                }
            }
            Ok(Ruling::allow())
        };
        let review = Review::create(Kind::POD.at("a", "pod"), &json!({}));
        snapshot.admit_reading(0, &review, &SecretFields::default(), &mut Vec::new(), hook, |_| Ok(())).1
    }

    #[test]
    fn a_change_affects_only_the_calls_that_would_now_read_something_else() {
        let asks = [
            Ask::Get(Kind::CONFIG_MAP.at("a", "list")),
            Ask::List("a", ""),
            Ask::List("", "tier=web"),
            Ask::Host("b.example"),
            Ask::Host("new.example"),
        ];
        let affected = |change: &dyn Fn(&mut Simulation<Indexer>)| {
            let mut world = world();
            let old = world.controller().snapshot();
            change(&mut world);
            let new = world.controller().snapshot();
            let changes = new.changes_since(&old);
            let positions = (0..asks.len()).filter(|position| changes.affect(&reads(&old, &asks[*position])));
            (Vec::from_iter(positions), Vec::from_iter(changes.namespaces.clone()))
        };
        let after_put = |target: ObjectRef, patch: Value| {
            affected(&|world| {
                world.store.put(&target, &patch);
                world.settle().unwrap();
            })
        };
        assert_eq!(after_put(Kind::CONFIG_MAP.at("a", "list"), json!({})), (vec![0], vec![]));
        assert_eq!(after_put(Kind::CONFIG_MAP.at("a", "unread"), json!({})), (vec![], vec![]));
        assert_eq!(after_put(ROUTE.at("a", "own"), json!({"host": "new.example"})), (vec![1, 4], vec![]));
        assert_eq!(after_put(ROUTE.at("b", "other"), json!({"metadata": {"labels": null}})), (vec![2], vec![]));
        assert_eq!(after_put(ROUTE.at("c", "copy"), json!({"host": "b.example"})), (vec![3], vec![]));
        assert_eq!(after_put(ROUTE.at("c", "odd"), json!({})), (vec![], vec!["c".into()]));

        let after_losing = |kind: Kind| {
            let (affected, _) = affected(&|world| {
                let table = world.controller().rights().collections().position(|it| it.kind == kind).unwrap();
                world.announce(table, Event::Lost("it is down".into()));
            });
            affected
        };
        assert_eq!((after_losing(Kind::CONFIG_MAP), after_losing(ROUTE)), (vec![0], vec![0, 1, 2, 3, 4]));
    }

    #[test]
    fn secrets_and_whatever_is_of_another_namespace_lie_beyond() {
        let snapshot = world().controller().snapshot();
        let is_beyond = |ask: &Ask| snapshot.reads_beyond(&reads(&snapshot, ask), "a");
        let within = [
            Ask::Get(Kind::CONFIG_MAP.at("a", "list")),
            Ask::Get(Kind::CONFIG_MAP.in_source(FILES).at("b", "list")),
            Ask::Get(Kind::NAMESPACE.named("a")),
            Ask::List("a", ""),
            Ask::List("", "tier=none"),
            Ask::Host("a.example"),
        ];
        let beyond = [
            Ask::Get(Kind::CONFIG_MAP.at("b", "list")),
            Ask::Get(Kind::NAMESPACE.named("b")),
            Ask::Get(Kind::SECRET.at("a", "own")),
            Ask::List("", ""),
            Ask::Host("b.example"),
        ];
        assert_eq!((within.iter().position(is_beyond), beyond.iter().position(|ask| !is_beyond(ask))), (None, None));
    }
}
