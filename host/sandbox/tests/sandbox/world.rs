//! What the guests are given to read.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
    mpsc,
};

use reeve_contract::{
    Answer, Child, ChildState, Detail, Filter, Host, Kind, Object, ObjectRef, Packed, ReadError, Unit, Work,
};
use reeve_core::CallHost;
use reeve_sandbox::{Call, Plugin};

/// Answers each read with what was asked, so that a test sees both directions.
#[derive(Default)]
pub(crate) struct World {
    /// Spaces added to each body and each value.
    pub(crate) padding: usize,
    pub(crate) unavailable: bool,
    pub(crate) keys_looked_up: AtomicUsize,
    pub(crate) clock_was_read: Option<mpsc::Sender<()>>,
}

impl World {
    fn answer(&self, asked: String) -> Result<String, ReadError> {
        if self.unavailable {
            return Err(ReadError::Unavailable("not synced".into()));
        }
        Ok(asked + &" ".repeat(self.padding))
    }
}

impl CallHost for World {}

impl Host for World {
    fn get(&self, target: &ObjectRef, detail: Detail) -> Result<Option<String>, ReadError> {
        (target.name == "wanted").then(|| self.answer(format!("{detail:?} of {target}"))).transpose()
    }

    fn list(&self, kind: &Kind, filter: &Filter, detail: Detail) -> Result<Vec<Object>, ReadError> {
        let body = self.answer(format!("{detail:?} with {}", filter.labels))?;
        Ok(vec![Object { reference: kind.at(&filter.namespace, &filter.name_prefix), body }])
    }

    fn lookup(&self, key: &str, values: &mut Packed) -> Result<(), ReadError> {
        self.keys_looked_up.fetch_add(1, Ordering::Relaxed);
        self.answer(key.into()).map(|value| values.push(value))
    }

    fn children(&self) -> Vec<Child> {
        let unit = Unit { key: "child".into(), payload: vec![1] };
        vec![Child { unit, state: ChildState::Failed, summary: vec![2], error: "refused".into() }]
    }

    fn now(&self) -> u64 {
        if let Some(signal) = &self.clock_was_read {
            signal.send(()).unwrap();
        }
        1_700_000_000_123
    }
}

pub(crate) fn object() -> Object {
    Object { reference: Kind::SECRET.at("shop", "db"), body: "{}".into() }
}

pub(crate) fn work(key: &str, payload: impl Into<Vec<u8>>) -> Work {
    Work { parents: Vec::new(), unit: Unit { key: key.into(), payload: payload.into() }, last: Vec::new() }
}

pub(crate) fn reconcile(plugin: &Plugin) -> Call<Answer> {
    reconcile_in(Arc::default(), plugin)
}

pub(crate) fn reconcile_in(world: Arc<World>, plugin: &Plugin) -> Call<Answer> {
    plugin.reconcile(world, work("unit", ""))
}

/// The words in which an operator would read that the call failed.
#[track_caller]
pub(crate) fn failure<T>(call: Call<T>) -> String {
    call.result.err().expect("the call should have failed").to_string()
}

pub(crate) fn transcript<T>(call: &Call<T>) -> String {
    call.logs.iter().map(|(level, message)| format!("{level:?} {message}\n")).collect()
}
