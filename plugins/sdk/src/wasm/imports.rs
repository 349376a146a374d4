//! The host, as a module reaches it.

use reeve_contract::{
    Changes, Child, ChildState, Detail, Filter, Host, Kind, Level, Linked, Object, ObjectRef, Packed, Policy,
    PolicyAction, PolicyResult, ReadError, Unit,
};

use super::host;

pub(super) struct Imports;

impl Host for Imports {
    fn get(&self, target: &ObjectRef, detail: Detail) -> Result<Option<String>, ReadError> {
        Ok(host::get(&target.clone().into(), detail.into())?)
    }

    fn list(&self, kind: &Kind, filter: &Filter, detail: Detail) -> Result<Vec<Object>, ReadError> {
        let Filter { namespace, name_prefix, labels } = filter.clone();
        let objects =
            host::list(&kind.clone().into(), &host::Filter { namespace, name_prefix, labels }, detail.into())?;
        Ok(objects.into_iter().map(Into::into).collect())
    }

    fn lookup(&self, key: &str, values: &mut Packed) -> Result<(), ReadError> {
        self.lookup_each(&Packed::from_iter([key])).map(|found| values.extend(found.lists().flatten()))
    }

    fn lookup_each(&self, keys: &Packed) -> Result<Packed, ReadError> {
        Ok(host::lookup(keys.as_ref())?.into())
    }

    fn children(&self) -> Vec<Child> {
        let child = |host::Child { key, payload, state, summary, error }| {
            let state = match state {
                host::ChildState::Pending => ChildState::Pending,
                host::ChildState::Done => ChildState::Done,
                host::ChildState::Failed => ChildState::Failed,
            };
            Child { unit: Unit { key, payload }, state, summary, error }
        };
        host::children().into_iter().map(child).collect()
    }

    fn now(&self) -> u64 {
        host::now()
    }
}

// These are not methods of `Host`, so that a module imports only those that it calls.

pub(crate) fn changes(kind: &Kind) -> Result<Changes, ReadError> {
    let host::Delta { reset, changed, removed } = host::changes(&kind.clone().into())?;
    let (changed, removed) = (changed.into_iter().map(Into::into), removed.into_iter().map(Into::into));
    Ok(Changes { reset, changed: changed.collect(), removed: removed.collect() })
}

pub(crate) fn lookup_linked(keys: &Packed, link: u32) -> Result<Linked, ReadError> {
    Ok(host::lookup_linked(keys.as_ref(), link)?.into())
}

pub(crate) fn report(result: PolicyResult) {
    host::report(&serde_json::to_string(&result).unwrap_or_default());
}

pub(crate) fn isolate<T>(policy: Policy, run: impl FnOnce() -> T) -> Result<T, String> {
    let on_failure = match policy.on_failure {
        PolicyAction::Deny => host::PolicyAction::Deny,
        PolicyAction::Warn => host::PolicyAction::Warn,
        PolicyAction::Audit => host::PolicyAction::Audit,
    };
    host::begin_policy(policy.name, policy.rule, on_failure)?;
    let ran = run();
    host::end_policy().map(|()| ran)
}

pub(crate) fn log(level: Level, message: &str) {
    let level = match level {
        Level::Debug => host::Level::Debug,
        Level::Info => host::Level::Info,
        Level::Warn => host::Level::Warn,
        Level::Error => host::Level::Error,
    };
    host::log(level, message);
}
