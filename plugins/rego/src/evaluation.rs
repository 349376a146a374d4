//! One evaluation. The machine's built-in functions get nothing but their arguments, so what they share with the caller
//! is kept here.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    mem,
};

use regorus::{Value, rvm::RegoVM};

use crate::{
    bytes,
    data::{Environment, Query},
    error::EvalError,
    json,
    number::{self, Decimal},
};

#[derive(Default)]
struct State {
    now_nanos: i64,
    answers: BTreeMap<Query, Value>,
    unanswered: BTreeSet<Query>,
    failure: Option<EvalError>,
    has_stray_bytes: bool,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

/// The machine can't wait for data. So a run notes the queries that have no answer yet, and is repeated once they do.
/// Rego has no recursion, so the policy's text bounds the number of runs.
pub(crate) fn run(
    machine: &mut RegoVM,
    input: Value,
    now_nanos: i64,
    environment: &dyn Environment,
) -> Result<Value, EvalError> {
    STATE.set(State { now_nanos, ..State::default() });
    machine.set_input(input);
    let result = repeat(machine, environment).map(|value| if is_plain(&value) { value } else { plain(&value) });
    // Otherwise each policy would keep the last large object that it saw.
    machine.set_input(Value::Undefined);
    STATE.take();
    result
}

fn repeat(machine: &mut RegoVM, environment: &dyn Environment) -> Result<Value, EvalError> {
    loop {
        let result = machine.execute().map_err(|error| EvalError::Limit(error.to_string()));
        let (unanswered, failure) =
            STATE.with_borrow_mut(|state| (mem::take(&mut state.unanswered), state.failure.take()));
        if unanswered.is_empty() {
            return failure.map_or(result, Err);
        }
        for query in unanswered {
            let answer = environment.read(&query).map_err(EvalError::Data)?;
            STATE.with_borrow_mut(|state| state.answers.insert(query, answer));
        }
    }
}

fn is_plain(value: &Value) -> bool {
    match value {
        Value::String(_) => !has_stray_bytes(),
        Value::Array(items) => items.iter().all(is_plain),
        Value::Set(items) => items.iter().all(is_plain),
        Value::Object(fields) => fields.iter().all(|(key, value)| is_plain(key) && is_plain(value)),
        _ => !number::is_packed(value),
    }
}

/// Callers know nothing of packed fractions and stray bytes. They get what Go would read from OPA's JSON.
fn plain(value: &Value) -> Value {
    match value {
        Value::String(text) => bytes::lossy(text).as_ref().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(plain)).into(),
        Value::Set(items) => BTreeSet::from_iter(items.iter().map(plain)).into(),
        Value::Object(fields) => json::object(fields.iter().map(|(key, value)| (plain(key), plain(value)))),
        _ => Decimal::of(value).filter(|_| number::is_packed(value)).map_or(value.clone(), |it| it.float().into()),
    }
}

pub(crate) fn read(query: Query) -> Option<Value> {
    STATE.with_borrow_mut(|state| {
        let answer = state.answers.get(&query).cloned();
        if answer.is_none() {
            state.unanswered.insert(query);
        }
        answer
    })
}

pub(crate) fn now_nanos() -> i64 {
    STATE.with_borrow(|state| state.now_nanos)
}

pub(crate) fn note_stray_byte() {
    STATE.with_borrow_mut(|state| state.has_stray_bytes = true);
}

/// Until a function has made one, the characters that [`bytes`] uses stand for themselves.
pub(crate) fn has_stray_bytes() -> bool {
    STATE.with_borrow(|state| state.has_stray_bytes)
}

pub(crate) fn unsupported<T>(what: impl Display) -> Option<T> {
    fail(EvalError::Unsupported(what.to_string()))
}

/// Fails the whole evaluation. Any other failure of a built-in function only makes its result undefined.
pub(crate) fn fail<T>(failure: EvalError) -> Option<T> {
    STATE.with_borrow_mut(|state| _ = state.failure.get_or_insert(failure));
    None
}
