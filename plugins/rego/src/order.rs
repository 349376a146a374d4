//! OPA's order of values. regorus's own puts a set before an object, and takes a packed fraction for a large integer.

use std::cmp::Ordering;

use regorus::Value;

use crate::number::{self, Decimal};

pub(crate) fn compare(left: &Value, right: &Value) -> Ordering {
    let exact = |value| Decimal::of(value)?.ratio();
    match (left, right) {
        (Value::Number(_), Value::Number(_)) if number::is_packed(left) || number::is_packed(right) => {
            exact(left).zip(exact(right)).map_or(Ordering::Equal, |(left, right)| left.compare(&right))
        }
        (Value::Array(left), Value::Array(right)) => compare_all(left.iter(), right.iter()),
        (Value::Set(left), Value::Set(right)) => compare_all(sorted(left.iter()), sorted(right.iter())),
        (Value::Object(_), Value::Object(_)) => {
            let (left, right) = (entries(left), entries(right));
            let [left, right] = [&left, &right].map(|fields| fields.iter().flat_map(|(key, value)| [key, *value]));
            compare_all(left, right)
        }
        (Value::Set(_), Value::Object(_)) => Ordering::Greater,
        (Value::Object(_), Value::Set(_)) => Ordering::Less,
        _ => left.cmp(right),
    }
}

fn compare_all<'a>(left: impl IntoIterator<Item = &'a Value>, right: impl IntoIterator<Item = &'a Value>) -> Ordering {
    let (mut left, mut right) = (left.into_iter(), right.into_iter());
    loop {
        match (left.next(), right.next()) {
            (Some(left), Some(right)) => match compare(left, right) {
                Ordering::Equal => {}
                ordering => return ordering,
            },
            (left, right) => return left.is_some().cmp(&right.is_some()),
        }
    }
}

pub(crate) fn sorted<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<&'a Value> {
    let mut values = Vec::from_iter(values);
    values.sort_by(|left, right| compare(left, right));
    values
}

/// The keys and the values of a collection, as a loop visits them. A set's members are both.
pub(crate) fn entries(value: &Value) -> Vec<(Value, &Value)> {
    let mut entries: Vec<_> = match value {
        Value::Array(items) => return items.iter().enumerate().map(|(index, item)| (index.into(), item)).collect(),
        Value::Set(items) => items.iter().map(|item| (item.clone(), item)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, item)| (key.clone(), item)).collect(),
        _ => Vec::new(),
    };
    entries.sort_by(|left, right| compare(&left.0, &right.0));
    entries
}
