//! The `host` interface, as a guest calls it.

use reeve_contract::{Items, Kind, Linked, ObjectRef, Packed};
use reeve_core::{Cursors, SharedHost};
use wasmtime::{
    Result, bail,
    component::{HasSelf, Linker},
};

use crate::{
    CallError,
    bindings::{
        host::{self, Child, Delta, Detail, Filter, Level, PolicyAction, ReadError},
        types,
    },
    instance::State,
};

/// What the host spends on remembering a read, beyond the names in it.
const READ_BYTES: usize = 64;
/// Holds the usual reply to a lookup.
const REPLY_CAPACITY: usize = 1024;

/// The outer error ends the call; the inner one is for the guest to handle.
type Read<T> = Result<Result<T, ReadError>>;

enum LookupError {
    Malformed,
    Read(ReadError),
    Limit(wasmtime::Error),
}

pub(crate) fn define(linker: &mut Linker<State>) -> Result<()> {
    host::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

impl State {
    /// Reads from the call's host, after paying for the names that say what to read.
    fn read<T>(
        &mut self,
        names: usize,
        read: impl FnOnce(&SharedHost, &mut Cursors) -> Result<T, reeve_contract::ReadError>,
    ) -> Read<T> {
        self.check_time()?;
        self.call.reads.spend(READ_BYTES + names)?;
        Ok(match &self.call.host {
            Some(host) => read(host, &mut self.cursors)
                .inspect_err(|error| self.call.policies.note_failed_read(error))
                .map_err(Into::into),
            None => Err(ReadError::Denied("`describe` and `observe` may not read".into())),
        })
    }

    fn check_reply(&self, bytes: usize) -> Result<(), CallError> {
        self.reply_budget().spend(bytes)
    }

    fn look_up(
        &mut self,
        keys: &[u8],
        gather: impl FnOnce(&mut Self, &mut Items) -> Result<types::Packed, LookupError>,
    ) -> Read<types::Packed> {
        self.call.used_index = true;
        let mut keys = Items::new(keys);
        match gather(self, &mut keys) {
            Ok(reply) if keys.is_empty() => Ok(Ok(reply)),
            // A trap, since the host never hears of this read, and so could not hold back pruning for it.
            Ok(_) | Err(LookupError::Malformed) => bail!("a key of its lookup is cut short or is not UTF-8"),
            Err(LookupError::Read(error)) => Ok(Err(error)),
            Err(LookupError::Limit(error)) => Err(error),
        }
    }

    fn add_values(&mut self, key: &[u8], values: &mut Packed) -> Result<(), LookupError> {
        let key = str::from_utf8(key).map_err(|_| LookupError::Malformed)?;
        let read = self.read(key.len(), |host, _| host.lookup(key, values));
        read.map_err(LookupError::Limit)?.map_err(LookupError::Read)?;
        // After each key, or a guest that repeats one would have its values copied without bound.
        self.check_reply(values.as_ref().len()).map_err(|error| LookupError::Limit(error.into()))
    }
}

impl host::Host for State {
    fn get(&mut self, target: types::ObjectRef, detail: Detail) -> Read<Option<String>> {
        let target = ObjectRef::from(target);
        let names = kind_bytes(&target.kind) + target.namespace.len() + target.name.len();
        self.read(names, |host, _| host.get(&target, detail.into()))
    }

    fn list(&mut self, kind: types::Kind, filter: Filter, detail: Detail) -> Read<Vec<types::Object>> {
        let kind = Kind::from(kind);
        let names = kind_bytes(&kind) + filter.namespace.len() + filter.name_prefix.len() + filter.labels.len();
        let objects = self.read(names, |host, _| host.list(&kind, &filter.into(), detail.into()))?;
        self.check_reply(objects.iter().flatten().map(|object| object.body.len()).sum())?;
        Ok(objects.map(|objects| objects.into_iter().map(Into::into).collect()))
    }

    fn changes(&mut self, kind: types::Kind) -> Read<Delta> {
        let kind = Kind::from(kind);
        let changes = self.read(kind_bytes(&kind), |host, cursors| host.changes(&kind, cursors))?;
        self.check_reply(changes.iter().flat_map(|changes| &changes.changed).map(|object| object.body.len()).sum())?;
        Ok(changes.map(Into::into))
    }

    fn lookup(&mut self, keys: types::Packed) -> Read<types::Packed> {
        self.look_up(&keys, |state, keys| {
            let mut found = Packed::with_capacity(REPLY_CAPACITY);
            keys.try_for_each(|key| found.nest(|values| state.add_values(key, values)))?;
            Ok(found.into())
        })
    }

    fn lookup_linked(&mut self, keys: types::Packed, link: u32) -> Read<types::Packed> {
        self.look_up(&keys, |state, keys| {
            Linked::gather(keys, link as usize, |key, values| state.add_values(key, values)).map(Into::into)
        })
    }

    fn children(&mut self) -> Result<Vec<Child>> {
        self.check_time()?;
        Ok(self.call.host.iter().flat_map(|host| host.children()).map(Into::into).collect())
    }

    fn settings(&mut self) -> Result<String> {
        Ok(self.version.settings.clone())
    }

    fn now(&mut self) -> Result<u64> {
        Ok(self.call.now())
    }

    fn log(&mut self, level: Level, message: String) -> Result<()> {
        Ok(self.call.log.push(level.into(), message)?)
    }

    fn report(&mut self, result: String) -> Result<()> {
        self.call.report(&result)
    }

    fn begin_policy(&mut self, policy: String, rule: String, on_failure: PolicyAction) -> Result<Result<(), String>> {
        self.check_time()?;
        self.call.begin_policy((policy, rule), on_failure.into())
    }

    fn end_policy(&mut self) -> Result<Result<(), String>> {
        self.call.end_policy()
    }
}

fn kind_bytes(kind: &Kind) -> usize {
    kind.source.len() + kind.group.len() + kind.name.len()
}
