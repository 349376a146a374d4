//! Answers one call's reads from the view, and records them.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use reeve_contract::{
    CHILDREN_KEY, Changes, Child, Detail, Filter, Host, Kind, OWN_NAMESPACE_KEY, ObjectRef, Packed, ReadError, Right,
    UNGRANTED_KEY,
};

use crate::{
    CallHost, Cursors, Object, Shape, SharedHost,
    access::TableId,
    view::{
        Address, Unready, View,
        children::Children,
        host::Cursor,
        reads::{Query, Read},
    },
};

/// Each distinct read is kept for as long as the unit lives, outside the plugin's memory limit.
const MAX_READS: usize = 250_000;
const MAX_KEY_BYTES: usize = 4096;
/// The only thing that a caller is told of an outage. A source's own error can name addresses, accounts and files, and
/// is for the log and status.
pub(crate) const SOURCE_IS_OUT: &str = "a source that it reads is unavailable";

/// Which kind of call it serves. That decides what a failed read spoils.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Its answer leads to writes, so any failed read counts.
    Writes,
    Decision,
    Prepare,
    /// It may try to read the kinds that it is about to ask for.
    Extend,
}

pub(crate) struct Reader {
    view: Arc<View>,
    /// None for a decision, which has no children and subscribes to nothing.
    children: Option<Arc<Children>>,
    now_ms: u64,
    purpose: Purpose,
    /// A policy is running, which alone fails if a read does.
    is_isolated: AtomicBool,
    /// Its errors may reach whoever made a request.
    answers_a_caller: bool,
    /// The index may lack entries that matter to this call.
    has_gap: bool,
    record: Mutex<CallReads>,
    /// Set once the index has been found fit to read, which the first lookup does for all.
    index_checked: AtomicBool,
}

/// What a call read, and what that means for its answer.
#[derive(Default)]
pub(crate) struct CallReads {
    pub reads: BTreeSet<Read>,
    /// Something is on its way. The answer is dropped, and the call is made again once it is here.
    pub waiting: bool,
    /// The call did not see everything, for this reason, so its answer removes nothing.
    pub failed_read: Option<String>,
    /// An object that is held on demand could not be fetched. The call fails, as the plugin expects no such error.
    pub failed_fetch: Option<String>,
    /// The tables whose changes `prepare` asked for. It does not subscribe to them.
    pub followed: BTreeSet<TableId>,
}

impl Reader {
    pub(crate) fn new(view: Arc<View>, children: Arc<Children>, now_ms: u64) -> Self {
        Self { answers_a_caller: false, children: Some(children), ..Self::for_request(view, now_ms) }
    }

    /// It records its reads, since the reply's writes rest on them.
    pub(crate) fn for_request(view: Arc<View>, now_ms: u64) -> Self {
        let has_gap = view.has_gaps();
        Self { purpose: Purpose::Writes, ..Self::for_decision(view, now_ms, has_gap, false).recording() }
    }

    /// For `prepare` or `extend`. A gap in the index fails the decisions that it concerns, and not these.
    pub(crate) fn for_setup(view: Arc<View>, purpose: Purpose) -> Self {
        Self { purpose, ..Self::for_decision(view, 0, false, false) }
    }

    pub(crate) fn recording(self) -> Self {
        Self { children: Some(Arc::default()), index_checked: false.into(), ..self }
    }

    /// What `prepare` looked up counts as looked up by this call.
    pub(crate) fn inherit_lookups(&self) {
        if self.has_gap && self.view.prepared.reads.0.binary_search(&Read::IndexHealth).is_ok() {
            drop(self.check_index());
        }
    }

    /// With `index_is_whole`, lookups skip their checks.
    pub(crate) fn for_decision(view: Arc<View>, now_ms: u64, has_gap: bool, index_is_whole: bool) -> Self {
        let (record, index_checked) = (Mutex::default(), index_is_whole.into());
        let (purpose, is_isolated) = (Purpose::Decision, false.into());
        Self {
            view,
            children: None,
            now_ms,
            purpose,
            is_isolated,
            answers_a_caller: true,
            has_gap,
            record,
            index_checked,
        }
    }

    pub(crate) fn take_reads(&self) -> CallReads {
        std::mem::take(&mut self.record())
    }

    pub(crate) fn failed_read(&self) -> Option<String> {
        self.record().failed_read.clone()
    }

    fn record(&self) -> MutexGuard<'_, CallReads> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, read: impl FnOnce() -> Read) -> Result<(), ReadError> {
        if self.children.is_none() {
            return Ok(());
        }
        let reads = &mut self.record().reads;
        if reads.len() >= MAX_READS {
            return Err(ReadError::Invalid(format!("one call may make at most {MAX_READS} distinct reads")));
        }
        reads.insert(read());
        Ok(())
    }

    /// Runs one read. The host, not the plugin, ensures that a failed read removes nothing.
    fn read<T>(&self, keys: &[impl AsRef<str>], read: impl FnOnce() -> Result<T, ReadError>) -> Result<T, ReadError> {
        let result = if keys.iter().any(|key| key.as_ref().len() > MAX_KEY_BYTES) {
            Err(ReadError::Invalid(format!("a name, key or selector may be at most {MAX_KEY_BYTES} bytes")))
        } else {
            read()
        };
        result.inspect_err(|error| {
            let spoils_the_call = match (self.purpose, error) {
                (Purpose::Writes, _) => true,
                (Purpose::Extend, ReadError::Denied(_)) => false,
                _ => !self.is_isolated.load(Relaxed),
            };
            if spoils_the_call {
                self.record().failed_read = Some(error.to_string());
            }
        })
    }

    fn changes_in(&self, id: TableId, kind: &Kind, cursors: &mut Cursors) -> Result<Changes, ReadError> {
        let rights = self.view.rights.on(kind, Right::Read)?;
        let table = self.view.table_at(id, "").map_err(|unready| self.unavailable(unready))?;
        let seen = cursors.take(kind).filter(|cursor| cursor.rights.on(kind, Right::Read).is_ok_and(|it| it == rights));
        let mut changes = Changes { reset: seen.is_none(), ..Changes::default() };
        let seen = seen.map(|cursor| cursor.table).unwrap_or_default();
        for change in seen.changes_to(table).filter(|change| rights.allows(Right::Read, change.name)) {
            let reference = change.name.reference(kind);
            match change.new {
                Some(object) => {
                    let body = self.present(Address { table: id, name: change.name.clone() }, object, Detail::Whole)?;
                    changes.changed.push(reeve_contract::Object { reference, body });
                }
                None => changes.removed.push(reference),
            }
        }
        cursors.put(Cursor { kind: kind.clone(), rights: self.view.rights.clone(), table: table.clone() });
        Ok(changes)
    }

    fn unavailable(&self, unready: Unready) -> ReadError {
        ReadError::Unavailable(match unready {
            Unready::Unavailable(_) if self.answers_a_caller => SOURCE_IS_OUT.into(),
            Unready::Unavailable(why) => why,
            Unready::Coming => {
                self.record().waiting = true;
                "not synced yet".into()
            }
        })
    }

    fn check_index(&self) -> Result<(), ReadError> {
        self.note(|| Read::IndexHealth)?;
        self.view.index_sources().map_err(|unready| self.unavailable(unready))?;
        if self.has_gap {
            let cause = if self.view.unobserved.is_empty() {
                "a namespace can't be watched"
            } else {
                "`observe` failed on an object"
            };
            self.record().failed_read = Some(format!("{cause}, so the index may lack entries"));
        }
        self.index_checked.store(true, Relaxed);
        Ok(())
    }

    fn present(&self, address: Address, object: &Object, detail: Detail) -> Result<String, ReadError> {
        let selection = self.view.selection(address.table);
        let is_held = match selection.shape {
            Shape::Uncut => detail == Detail::Metadata || self.view.holds_bodies(address.table),
            Shape::Fields(_) => true,
            Shape::Name { .. } if self.answers_a_caller => {
                let kind = &self.view.rights.collection(address.table).kind;
                return Err(ReadError::Denied(format!(
                    "{kind} is `onDemand`, so only `reconcile` can read more than names"
                )));
            }
            Shape::Name { .. } => false,
        };
        if is_held {
            return Ok(self.view.present(address.table, object, detail));
        }
        self.note(|| Read::Body(address.clone()))?;
        let whole = self.view.body(&address).map_err(|unready| {
            if let (Unready::Unavailable(why), true) = (&unready, selection.is_on_demand()) {
                self.record().failed_fetch = Some(why.clone());
            }
            self.unavailable(unready)
        })?;
        Ok(self.view.present(address.table, whole, detail))
    }
}

impl CallHost for Reader {
    fn changes(&self, kind: &Kind, cursors: &mut Cursors) -> Result<Changes, ReadError> {
        let table = || {
            if !self.view.rights.on(kind, Right::Read)?.may_list(None, None) {
                return Err(ReadError::Denied(format!("the plugin is not granted `read` on all of {kind}")));
            }
            match self.view.rights.tables_of(kind).collect::<Vec<_>>()[..] {
                [id] => Ok(id),
                _ => Err(ReadError::Invalid(format!("the changes of {kind} can be had under one prefix only"))),
            }
        };
        if self.purpose == Purpose::Prepare {
            let id = table()?;
            self.record().followed.insert(id);
            return self.changes_in(id, kind, cursors);
        }
        self.read(&[""], || {
            let id = table()?;
            self.note(|| Read::List(id, Arc::default()))?;
            self.changes_in(id, kind, cursors)
        })
    }

    fn drop_unused(&self, cursors: &mut Cursors) {
        cursors.retain(|kind| self.view.rights.on(kind, Right::Read).is_ok());
    }

    fn isolate_reads(&self, is_on: bool) {
        self.is_isolated.store(is_on, Relaxed);
    }

    fn is_waiting(&self) -> bool {
        self.record().waiting
    }

    fn preparation(&self) -> Option<u64> {
        self.view.prepared.id
    }

    fn for_prepare(&self) -> Option<SharedHost> {
        let view = self.view.prepared.earlier_view.as_ref().unwrap_or(&self.view);
        Some(Arc::new(Self::for_setup(view.clone(), Purpose::Prepare)))
    }
}

impl Host for Reader {
    fn get(&self, target: &ObjectRef, detail: Detail) -> Result<Option<String>, ReadError> {
        self.read(&[&target.namespace, &target.name], || {
            let rights = self.view.rights.check(target, Right::Read)?;
            let address =
                self.view.address(target).ok_or_else(|| ReadError::Denied(format!("{target} is not watched")))?;
            self.note(|| Read::Object(address.clone()))?;
            let table =
                self.view.table_at(address.table, &target.namespace).map_err(|unready| self.unavailable(unready))?;
            match table.get(&address.name) {
                Some(object) => self.present(address, object, detail).map(Some),
                None => rights.narrowing.absence(target).map(|()| None),
            }
        })
    }

    fn list(&self, kind: &Kind, filter: &Filter, detail: Detail) -> Result<Vec<reeve_contract::Object>, ReadError> {
        self.read(&[&filter.namespace, &filter.name_prefix, &filter.labels], || {
            let rights = self.view.rights.on(kind, Right::Read)?;
            let [namespace, prefix] =
                [&filter.namespace, &filter.name_prefix].map(|text| Some(&**text).filter(|text| !text.is_empty()));
            if !rights.may_list(namespace, prefix) {
                let place = [namespace, prefix].into_iter().flatten().collect::<Vec<_>>().join("/");
                return Err(ReadError::Denied(format!("the plugin is not granted `read` on all of {kind} {place}")));
            }
            let query = Arc::new(Query::new(filter).map_err(|error| ReadError::Invalid(error.to_string()))?);
            rights.narrowing.check_list(kind, &query.labels)?;
            let mut found = Vec::new();
            for id in self.view.rights.tables_of(kind).filter(|id| query.overlaps(self.view.rights.collection(*id))) {
                self.note(|| Read::List(id, query.clone()))?;
                let table = self.view.table_at(id, &filter.namespace).map_err(|unready| self.unavailable(unready))?;
                // Goes on past a body that is not here, so that all of them are fetched at once.
                found.extend(query.select(table).filter(|object| rights.allows(Right::Read, object.name())).map(
                    |object| {
                        let body = match rights.narrowing.name_only(object, detail) {
                            Some(name) => name,
                            None => self.present(Address { table: id, name: object.name().clone() }, object, detail)?,
                        };
                        Ok(reeve_contract::Object { reference: object.name().reference(kind), body })
                    },
                ));
            }
            found.into_iter().collect()
        })
    }

    fn lookup(&self, key: &str, values: &mut Packed) -> Result<(), ReadError> {
        self.read(&[key], || {
            if !self.index_checked.load(Relaxed) {
                self.check_index()?;
            }
            self.note(|| Read::Index(key.into()))?;
            match key {
                CHILDREN_KEY => {
                    self.note(|| Read::Children)?;
                    for (key, child) in self.children.iter().flat_map(|children| children.iter()) {
                        values.nest(|fields| fields.extend([key.as_bytes(), &child.payload]));
                    }
                }
                UNGRANTED_KEY => values.extend(self.view.ungranted.iter().map(Vec::as_slice)),
                OWN_NAMESPACE_KEY => {
                    values.extend(self.view.own_namespace.as_deref().and_then(|it| serde_json::to_vec(it).ok()));
                }
                key => values.extend(self.view.index.lookup(key)),
            }
            Ok(())
        })
    }

    fn children(&self) -> Vec<Child> {
        self.record().reads.insert(Read::Children);
        self.children.iter().flat_map(|children| children.iter()).map(|(key, child)| child.to_contract(key)).collect()
    }

    fn now(&self) -> u64 {
        self.now_ms
    }
}
