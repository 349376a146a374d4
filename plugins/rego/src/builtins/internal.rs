//! Functions that only compiled code calls.

use std::{collections::BTreeSet, mem::discriminant};

use regorus::Value;

use super::{Builtin, array, array_of, text};
use crate::{data::Query, error::EvalError, evaluation, order};

const MAX_UNSORTED: usize = 16;

pub(crate) const IDENTITY: Builtin = builtin!(|value| Some(value.clone()));

pub(crate) const READ: Builtin = builtin!(|query| evaluation::read(Query::decode(array(query)?)?));

/// `key, value in collection`.
pub(crate) const HAS_ENTRY: Builtin = builtin!(|key, value, collection| Some((collection[key] == *value).into()));

/// Whether a value is an array or an object, as `like` is, and has this length.
pub(crate) const HAS_SHAPE: Builtin = builtin!(|value, like, length| {
    let actual = match value {
        Value::Array(items) => items.len(),
        Value::Object(fields) => fields.len(),
        _ => return None,
    };
    Some((discriminant(value) == discriminant(like) && Value::from(actual) == *length).into())
});

/// The members of a set, from an array of them. A few objects are left in the array, even if some are equal. Putting a
/// pod's containers in order takes longer than most policies do, and most only loop over them.
pub(crate) const MEMBERS: Builtin = builtin!(|values| {
    let items = array(values)?;
    let is_left = items.len() <= MAX_UNSORTED && items.iter().all(|item| matches!(item, Value::Object(_)));
    if is_left { Some(values.clone()) } else { to_set(values) }
});

pub(crate) const TO_SET: Builtin = builtin!(|members| to_set(members));

/// A collection with the same values, which the machine visits in OPA's order.
pub(crate) const VALUES: Builtin = builtin!(|collection| match collection {
    Value::Array(_) => Some(collection.clone()),
    _ => Some(array_of(order::entries(collection).into_iter().map(|(_, value)| value.clone()))),
});

/// An array of a collection's keys, in OPA's order.
pub(crate) const KEYS: Builtin =
    builtin!(|collection| Some(array_of(order::entries(collection).into_iter().map(|(key, _)| key))));

/// The one value that all items of an array have.
pub(crate) const SINGLE: Builtin = builtin!(|values, conflict| {
    let (first, others) = array(values)?.split_first()?;
    if others.iter().all(|other| other == first) { Some(first.clone()) } else { fail(conflict) }
});

/// Makes an object of entries. Each is whether the value is a member of a set, the value, and the keys of its path.
pub(crate) const ASSEMBLE: Builtin = builtin!(|entries, conflict| {
    let mut object = Value::new_object();
    for entry in array(entries)? {
        let [is_member, value, keys @ ..] = array(entry)? else { return None };
        if insert(&mut object, keys, value, *is_member == Value::Bool(true)).is_none() {
            return fail(conflict);
        }
    }
    Some(object)
});

/// `with input.PATH as value`.
pub(crate) const REPLACE: Builtin = builtin!(|input, path, value| {
    let mut replaced = input.clone();
    let mut place = &mut replaced;
    for key in array(path)? {
        if !matches!(place, Value::Object(_)) {
            *place = Value::new_object();
        }
        place = place.as_object_mut().ok()?.get_or_insert_with(key.clone(), || Value::Null);
    }
    *place = value.clone();
    Some(replaced)
});

fn to_set(members: &Value) -> Option<Value> {
    Some(array(members).map_or_else(|| members.clone(), |items| BTreeSet::from_iter(items.iter().cloned()).into()))
}

/// Returns none if something else is at the path.
fn insert(object: &mut Value, keys: &[Value], value: &Value, is_member: bool) -> Option<()> {
    let (last, parents) = keys.split_last()?;
    let mut fields = object.as_object_mut().ok()?;
    for key in parents {
        fields = fields.get_or_insert_with(key.clone(), Value::new_object).as_object_mut().ok()?;
    }
    if is_member {
        fields.get_or_insert_with(last.clone(), Value::new_set).as_set_mut().ok()?.insert(value.clone());
        return Some(());
    }
    (fields.get_or_insert_with(last.clone(), || value.clone()) == value).then_some(())
}

fn fail(conflict: &Value) -> Option<Value> {
    evaluation::fail(EvalError::Conflict(text(conflict)?.into()))
}
