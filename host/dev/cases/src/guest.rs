//! The sandboxed plugin as a case calls it.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, sync::Arc};

use reeve_contract::{
    Answer, Child, Detail, Extension, Filter, Host, Kind, Level, Object, ObjectRef, Observation, Packed, ReadError,
    Work,
};
use reeve_core::{CallHost, Guest, SharedHost};
use reeve_sandbox::{Call, CallError, Hook, Plugin};

use crate::Bytes;

/// A plugin that fails is retried many times before a step ends.
const MAX_LOG_LINES: usize = 50;

pub(crate) type Index = BTreeMap<String, Vec<Bytes>>;

#[derive(Clone)]
pub(crate) struct Sandboxed {
    pub plugin: Plugin,
    /// The current step's, which `extend` sees too.
    pub index: Index,
    pub logs: Rc<RefCell<Vec<(Level, String)>>>,
}

impl Sandboxed {
    /// Keeps what a call logged, unless the call before it logged the same.
    pub(crate) fn finish<T>(&self, call: Call<T>) -> Result<T, CallError> {
        let mut logs = self.logs.borrow_mut();
        if !logs.ends_with(&call.logs) {
            logs.extend(call.logs);
            logs.truncate(MAX_LOG_LINES);
        }
        call.result
    }
}

impl Guest for Sandboxed {
    fn observe(&mut self, object: Object) -> Result<Observation, CallError> {
        self.finish(self.plugin.observe(object))
    }

    fn reconcile(&mut self, host: SharedHost, work: Work) -> Result<Answer, CallError> {
        self.finish(self.plugin.reconcile(host, work))
    }

    fn extend(&mut self, host: SharedHost) -> Result<Extension, CallError> {
        self.finish(self.plugin.extend(overlay(host, &self.index)))
    }

    fn prepares(&self) -> bool {
        self.plugin.hooks().contains(&Hook::Prepare)
    }

    fn prepare(&mut self, host: SharedHost) -> Result<(), CallError> {
        self.finish(self.plugin.prepare(&host))
    }
}

/// The host, with a step's `index` over its own.
pub(crate) fn overlay(host: SharedHost, index: &Index) -> SharedHost {
    if index.is_empty() { host } else { Arc::new(Overlay { host, index: index.clone() }) }
}

struct Overlay {
    host: SharedHost,
    index: Index,
}

impl CallHost for Overlay {
    fn isolate_reads(&self, is_on: bool) {
        self.host.isolate_reads(is_on);
    }
}

impl Host for Overlay {
    fn get(&self, target: &ObjectRef, detail: Detail) -> Result<Option<String>, ReadError> {
        self.host.get(target, detail)
    }

    fn list(&self, kind: &Kind, filter: &Filter, detail: Detail) -> Result<Vec<Object>, ReadError> {
        self.host.list(kind, filter, detail)
    }

    fn lookup(&self, key: &str, values: &mut Packed) -> Result<(), ReadError> {
        let Some(given) = self.index.get(key) else { return self.host.lookup(key, values) };
        values.extend(given.iter().map(|value| &value.0));
        Ok(())
    }

    fn children(&self) -> Vec<Child> {
        self.host.children()
    }

    fn now(&self) -> u64 {
        self.host.now()
    }
}
