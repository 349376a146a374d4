//! Each audited object's revision and verdict, and whether that verdict is current. It holds no bodies.
//!
//! Only the watches say which objects exist, and in which revision. A body that was fetched counts only if it has
//! that revision. If it has another, the watch is about to bring that one.

mod roll_up;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    hash::Hash,
    sync::Arc,
};

use reeve_contract::Kind;
use reeve_core::Name;
use reeve_sources::ResourceType;

use super::interner::Interner;
use crate::{
    board::Scope,
    content::{Content, Entry, Outcome},
};

/// A call may have failed only because the machine was busy. So an error is judged again, this many times.
const MAX_RETRIES: u8 = 2;

/// Stands for one type while it is watched. None is used twice.
pub(super) type TypeId = u32;
pub(super) type Key = (TypeId, Name);
type Entries = Arc<Vec<Arc<Entry>>>;

/// What judging an object gives. `R` is what the plugins read.
#[derive(Default)]
pub(super) struct Verdict<R> {
    pub uid: Box<str>,
    /// The UID of the workload that it says controls it.
    pub controller: Option<Box<str>>,
    pub entries: Vec<Entry>,
    pub reads: R,
    /// Something that it read changed as it was made.
    pub is_outdated: bool,
    pub retry: Retry,
}

/// When to judge an object again although nothing has changed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Retry {
    #[default]
    AfterAnError,
    /// Its error is a limit that a policy would only pass again.
    Never,
    /// A policy was backed off, and has yet to see it.
    UntilJudged,
}

/// A verdict, as it is kept.
#[derive(PartialEq)]
struct Judged {
    uid: Box<str>,
    controller: Option<Box<str>>,
    // Apart, since objects with different violations still pass the same checks.
    passed: Entries,
    listed: Entries,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Current,
    /// Its body waits to be judged.
    Queued,
    /// Its body must be fetched.
    Outdated,
}

struct Record<R> {
    revision: u64,
    state: State,
    retries: u8,
    retry: Retry,
    /// A list brought it, and it has not been judged since. Unlike a new object, it may be in the report already.
    is_inherited: bool,
    /// The last verdict stands until there is a newer one.
    judged: Option<(Judged, Arc<R>)>,
}

struct Records<R> {
    all: BTreeMap<Key, Record<R>>,
    /// How many are not current.
    pending: usize,
}

/// The outdated objects of one type in one scope.
#[derive(Debug, PartialEq)]
pub(super) struct Wanted {
    pub id: TypeId,
    pub resource: Arc<ResourceType>,
    pub names: BTreeSet<Name>,
    /// How many objects of the type the scope has.
    pub among: usize,
}

#[derive(Default)]
pub(super) struct Ledger<R> {
    types: BTreeMap<TypeId, Arc<ResourceType>>,
    scopes: BTreeMap<Scope, Records<R>>,
    entries: Interner<Entry>,
    lists: Interner<Vec<Arc<Entry>>>,
    reads: Interner<R>,
    /// The scopes that may have outdated objects.
    pub due: BTreeSet<Scope>,
    /// The scopes whose content may have changed.
    pub changed: BTreeSet<Scope>,
    /// Some error is worth judging again.
    pub has_retries: bool,
    /// Some object waits for a policy that was backed off.
    pub has_put_off: bool,
}

impl<R> Record<R> {
    fn set_state(&mut self, state: State, pending: &mut usize) {
        *pending = *pending + usize::from(state != State::Current) - usize::from(self.state != State::Current);
        self.state = state;
    }

    fn is_worth_retrying(&self) -> bool {
        let has_error = |judged: &Judged| judged.listed.iter().any(|entry| entry.outcome == Outcome::Error);
        self.retry == Retry::AfterAnError
            && self.retries < MAX_RETRIES
            && self.judged.as_ref().is_some_and(|(judged, _)| has_error(judged))
    }
}

impl<R: Eq + Hash> Ledger<R> {
    pub(super) fn add_type(&mut self, id: TypeId, resource: Arc<ResourceType>) {
        self.types.insert(id, resource);
    }

    pub(super) fn remove_type(&mut self, id: TypeId) {
        self.reset(id, Vec::new());
        self.types.remove(&id);
    }

    pub(super) fn resource(&self, id: TypeId) -> Option<&Arc<ResourceType>> {
        self.types.get(&id)
    }

    /// The `view` role shows no Secrets, not even their names. So they are in the ClusterReport.
    pub(super) fn scope_of<'a>(&self, (id, name): &'a Key) -> &'a str {
        let is_secret = |resource: &ResourceType| resource.group.is_empty() && resource.kind == Kind::SECRET.name;
        if self.types.get(id).is_some_and(|resource| is_secret(resource)) { "" } else { name.namespace() }
    }

    /// Takes the name and revision of every object that a type has.
    pub(super) fn reset(&mut self, id: TypeId, objects: Vec<(Name, u64)>) {
        let names: HashSet<_> = objects.iter().map(|(name, _)| name).collect();
        let known = self.scopes.values().flat_map(|records| records.all.keys());
        let gone: Vec<_> = known.filter(|key| key.0 == id && !names.contains(&key.1)).cloned().collect();
        gone.iter().for_each(|key| self.remove(key));
        for (name, revision) in objects {
            let key = (id, name);
            // Where the server does not number revisions, any object may have changed.
            if revision == 0 || self.record(&key).is_none_or(|record| record.revision != revision) {
                let record = self.note(key, revision, State::Outdated);
                record.is_inherited = record.judged.is_none();
            }
        }
    }

    /// Notes that an object has come or changed.
    pub(super) fn put(&mut self, key: Key, revision: u64, state: State) {
        self.note(key, revision, state);
    }

    fn note(&mut self, key: Key, revision: u64, state: State) -> &mut Record<R> {
        let scope = Scope::from(self.scope_of(&key));
        if state == State::Outdated {
            self.due.insert(scope.clone());
        }
        let records = self.scopes.entry(scope).or_insert(Records { all: BTreeMap::new(), pending: 0 });
        let new = Record {
            revision,
            state: State::Current,
            retries: 0,
            retry: Retry::default(),
            is_inherited: false,
            judged: None,
        };
        let record = records.all.entry(key).or_insert(new);
        (record.revision, record.retries) = (revision, 0);
        record.set_state(state, &mut records.pending);
        record
    }

    pub(super) fn remove(&mut self, key: &Key) {
        let scope = self.scope_of(key);
        let Some(records) = self.scopes.get_mut(scope) else { return };
        let Some(mut record) = records.all.remove(key) else { return };
        record.set_state(State::Current, &mut records.pending);
        if records.all.is_empty() {
            self.scopes.remove(scope);
        }
        self.changed.insert(scope.into());
    }

    fn record(&self, key: &Key) -> Option<&Record<R>> {
        self.scopes.get(self.scope_of(key))?.all.get(key)
    }

    /// None unless the object exists, and this is its newest revision.
    pub(super) fn state(&self, key: &Key, revision: u64) -> Option<State> {
        self.record(key).filter(|record| record.revision == revision).map(|record| record.state)
    }

    /// Takes the verdict on the object's newest revision.
    pub(super) fn set_verdict(&mut self, key: &Key, verdict: Verdict<R>) {
        let Verdict { uid, controller, mut entries, reads, is_outdated, retry } = verdict;
        entries.sort();
        entries.dedup();
        let entries = entries.into_iter().map(|entry| self.entries.intern(entry));
        let (passed, listed) = entries.partition(|entry| entry.outcome == Outcome::Pass);
        let judged = Judged { uid, controller, passed: self.lists.intern(passed), listed: self.lists.intern(listed) };

        let scope = self.scope_of(key);
        let Some(Records { all, pending }) = self.scopes.get_mut(scope) else { return };
        let Some(record) = all.get_mut(key) else { return };
        if record.judged.as_ref().is_none_or(|(old, _)| *old != judged) {
            self.changed.insert(scope.into());
        }
        record.judged = Some((judged, self.reads.intern(reads)));
        record.is_inherited = false;
        record.retry = retry;
        self.has_put_off |= retry == Retry::UntilJudged;
        record.set_state(if is_outdated { State::Outdated } else { State::Current }, pending);
        self.due.extend(is_outdated.then(|| scope.into()));
        self.has_retries |= record.is_worth_retrying();
    }

    pub(super) fn outdate_types(&mut self, is_affected: impl Fn(&ResourceType) -> bool) {
        let ids: Vec<_> = self.types.iter().filter(|(_, resource)| is_affected(resource)).map(|(id, _)| *id).collect();
        self.outdate(|_| !ids.is_empty(), |(id, _), _| ids.contains(id).then_some(0));
    }

    pub(super) fn outdate_namespaces(&mut self, namespaces: &BTreeSet<String>) {
        let may_have_any = |scope: &str| namespaces.contains(scope) || (scope.is_empty() && !namespaces.is_empty());
        // A Namespace is itself in none.
        let is_in_one =
            |name: &Name| namespaces.contains(if name.namespace().is_empty() { name.name() } else { name.namespace() });
        self.outdate(may_have_any, |(_, name), _| is_in_one(name).then_some(0));
    }

    /// It asks once for each distinct set of reads, however many verdicts share it.
    pub(super) fn outdate_readers(&mut self, is_affected: impl Fn(&R) -> bool) {
        let affected: HashSet<_> = self.reads.in_use().filter(|reads| is_affected(reads)).map(Arc::as_ptr).collect();
        let has_read =
            |record: &Record<R>| record.judged.as_ref().is_some_and(|it| affected.contains(&Arc::as_ptr(&it.1)));
        self.outdate(|_| !affected.is_empty(), |_, record| has_read(record).then_some(0));
    }

    pub(super) fn retry_errors(&mut self) {
        self.has_retries = false;
        self.outdate(|_| true, |_, record| record.is_worth_retrying().then_some(record.retries + 1));
    }

    pub(super) fn retry_put_off(&mut self) {
        self.has_put_off = false;
        self.outdate(|_| true, |_, record| (record.retry == Retry::UntilJudged).then_some(0));
    }

    /// `choose` gives the new count of retries for each current verdict that is to be outdated.
    fn outdate(&mut self, may_have_any: impl Fn(&str) -> bool, choose: impl Fn(&Key, &Record<R>) -> Option<u8>) {
        for (scope, Records { all, pending }) in self.scopes.iter_mut().filter(|(scope, _)| may_have_any(scope)) {
            let before = *pending;
            for (key, record) in all.iter_mut().filter(|(_, record)| record.state == State::Current) {
                if let Some(retries) = choose(key, record) {
                    record.retries = retries;
                    record.set_state(State::Outdated, pending);
                }
            }
            if *pending > before {
                self.due.insert(scope.clone());
            }
        }
    }

    pub(super) fn outdated(&self, scope: &str) -> Vec<Wanted> {
        let mut wanted: Vec<Wanted> = Vec::new();
        let records = self.scopes.get(scope).filter(|records| records.pending > 0);
        for ((id, name), record) in records.into_iter().flat_map(|records| &records.all) {
            if wanted.last().is_none_or(|last| last.id != *id) {
                wanted.push(Wanted { id: *id, resource: self.types[id].clone(), names: BTreeSet::new(), among: 0 });
            }
            if let Some(last) = wanted.last_mut() {
                last.among += 1;
                last.names.extend((record.state == State::Outdated).then(|| name.clone()));
            }
        }
        wanted.retain(|of_type| !of_type.names.is_empty());
        wanted
    }

    pub(super) fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.scopes.keys()
    }

    pub(super) fn objects(&self) -> usize {
        self.scopes.values().map(|records| records.all.len()).sum()
    }

    pub(super) fn pending(&self) -> usize {
        self.scopes.values().map(|records| records.pending).sum()
    }

    pub(super) fn has_pending(&self, scope: &str) -> bool {
        self.scopes.get(scope).is_some_and(|records| records.pending > 0)
    }

    /// None while it could lack results that the report in the cluster rightly has. A type that `is_stuck` is not waited
    /// for, and the content says that it is incomplete.
    pub(super) fn content(&self, scope: &str, is_stuck: impl Fn(TypeId) -> bool) -> Option<Content> {
        let Some(records) = self.scopes.get(scope) else { return Some(Content::default()) };
        let inherited = records.all.iter().filter(|(_, record)| record.is_inherited);
        let unjudged: BTreeSet<_> = inherited.map(|((id, _), _)| *id).collect();
        if !unjudged.iter().all(|id| is_stuck(*id)) {
            return None;
        }
        let judged = records.all.iter().filter_map(|((id, name), record)| {
            Some(roll_up::Member { resource: &self.types[id], name, judged: &record.judged.as_ref()?.0 })
        });
        let gap = |id| format!("can't read some objects of {}", self.types[id].to_kind().qualified());
        Some(roll_up::content(judged.collect()).with_gaps(&Vec::from_iter(unjudged.iter().map(gap))))
    }
}
