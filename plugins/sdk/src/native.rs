//! Stands in for the sandbox around a call that [`World`](crate::testing::World) makes natively.

use std::{
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind},
};

use reeve_contract::{
    Changes, Child, Detail, Filter, Host, Kind, Linked, Object, ObjectRef, Packed, Policy, PolicyResult, ReadError,
};
use reeve_core::{Cursors, PolicyLog, SharedHost};

use crate::Context;

#[derive(Default)]
struct Call {
    host: Option<SharedHost>,
    cursors: Cursors,
    policies: PolicyLog,
}

thread_local! {
    static CALL: RefCell<Call> = RefCell::default();
}

/// Runs a hook that may read, and returns what it reported too. The cursors are its instance's.
pub(crate) fn call<T>(
    host: &SharedHost,
    cursors: &RefCell<Cursors>,
    hook: impl FnOnce(&Context) -> T,
) -> (T, Vec<PolicyResult>) {
    CALL.set(Call { host: Some(host.clone()), cursors: cursors.take(), policies: PolicyLog::default() });
    let returned = hook(&Context { host: &Noted(&**host) });
    let call = CALL.take();
    cursors.replace(call.cursors);
    (returned, call.policies.finish().0)
}

pub(crate) fn report(result: PolicyResult) {
    CALL.with_borrow_mut(|call| call.policies.report(result));
}

pub(crate) fn changes(kind: &Kind) -> Result<Changes, ReadError> {
    noted(CALL.with_borrow_mut(|Call { host, cursors, .. }| match host {
        Some(host) => host.changes(kind, cursors),
        None => Err(ReadError::Denied("this hook may not read".into())),
    }))
}

pub(crate) fn lookup_linked(keys: &Packed, link: u32) -> Result<Linked, ReadError> {
    let host = CALL.with_borrow(|call| call.host.clone());
    noted(Linked::gather(&mut keys.items(), link as usize, |key, values| {
        let key = str::from_utf8(key).map_err(|_| ReadError::Invalid("an index key must be UTF-8".into()))?;
        host.as_ref().ok_or_else(|| ReadError::Denied("this hook may not read".into()))?.lookup(key, values)
    }))
}

/// A panic unwinds here, so the call goes on and need not be made again.
pub(crate) fn isolate<T>(policy: Policy, run: impl FnOnce() -> T) -> Result<T, String> {
    const PANICKED: &str = "it panicked";
    assert!(!CALL.with_borrow(|call| call.policies.is_in_policy()), "calls of `isolate` may not nest");
    CALL.with_borrow_mut(|Call { host, policies, .. }| {
        host.iter().for_each(|host| host.isolate_reads(true));
        policies.begin((policy.name.into(), policy.rule.into()), policy.on_failure, false)
    })?;
    let ran = catch_unwind(AssertUnwindSafe(run));
    CALL.with_borrow_mut(|Call { host, policies, .. }| {
        host.iter().for_each(|host| host.isolate_reads(false));
        if ran.is_err() {
            policies.note_failed_read(&PANICKED);
        }
        policies.end()
    })?;
    ran.map_err(|_| PANICKED.into())
}

fn noted<T>(read: Result<T, ReadError>) -> Result<T, ReadError> {
    read.inspect_err(|error| CALL.with_borrow_mut(|call| call.policies.note_failed_read(error)))
}

/// Tells the running policy of each failed read.
struct Noted<'a>(&'a dyn Host);

impl Host for Noted<'_> {
    fn get(&self, target: &ObjectRef, detail: Detail) -> Result<Option<String>, ReadError> {
        noted(self.0.get(target, detail))
    }

    fn list(&self, kind: &Kind, filter: &Filter, detail: Detail) -> Result<Vec<Object>, ReadError> {
        noted(self.0.list(kind, filter, detail))
    }

    fn lookup(&self, key: &str, values: &mut Packed) -> Result<(), ReadError> {
        noted(self.0.lookup(key, values))
    }

    fn children(&self) -> Vec<Child> {
        self.0.children()
    }

    fn now(&self) -> u64 {
        self.0.now()
    }
}
