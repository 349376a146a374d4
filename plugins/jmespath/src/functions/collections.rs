//! Lists and objects.

use std::cmp::Ordering;

use serde_json::{Map, Value};

use super::{Arguments, Entry, ONE_OR_MORE};
use crate::{
    Error, Result, as_text,
    data::{Data, owned},
    equal,
};

pub(super) const FUNCTIONS: &[Entry] = &[
    ("contains", 2, contains),
    ("items", 3, items),
    ("keys", 1, |call| Ok(call.object(0)?.keys().map(|key| Data::Owned(key.as_str().into())).collect())),
    ("label_match", 2, label_match),
    ("length", 1, length),
    ("lookup", 2, lookup),
    ("map", 2, |call| Ok(Data::List(call.apply(0, &call.list(1)?)?.into()))),
    ("max", 1, |call| extreme(&call.list(0)?, &call.list(0)?, Ordering::Greater)),
    ("max_by", 2, |call| extreme_by(call, Ordering::Greater)),
    ("merge", ONE_OR_MORE, merge),
    ("min", 1, |call| extreme(&call.list(0)?, &call.list(0)?, Ordering::Less)),
    ("min_by", 2, |call| extreme_by(call, Ordering::Less)),
    ("not_null", ONE_OR_MORE, |call| Ok(call.values.iter().find(|it| !it.is_null()).cloned().unwrap_or(Data::NULL))),
    ("object_from_lists", 2, object_from_lists),
    ("reverse", 1, reverse),
    ("sort", 1, |call| sorted(&call.list(0)?, &call.list(0)?)),
    ("sort_by", 2, sort_by),
    ("to_array", 1, |call| Ok(call.list(0).map_or_else(|_| call.values.iter().cloned().collect(), Data::List))),
    ("type", 1, |call| owned(call.values[0].type_name())),
    ("values", 1, |call| call.values[0].values().ok_or_else(|| call.mismatch(0, "an object"))),
];

fn contains<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let wanted = &call.values[1];
    if let Some(text) = call.values[0].as_str() {
        return owned(wanted.as_str().is_some_and(|wanted| text.contains(wanted)));
    }
    let items = call.list(0).map_err(|_| call.mismatch(0, "an array or a string"))?;
    owned(items.iter().any(|item| item.equals(wanted)))
}

fn length<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    owned(match (&call.values[0], call.values[0].as_value()) {
        (Data::List(items), _) => items.len(),
        (_, Some(Value::Array(items))) => items.len(),
        (_, Some(Value::Object(fields))) => fields.len(),
        (_, Some(Value::String(text))) => text.chars().count(),
        _ => return Err(call.mismatch(0, "a string, an array or an object")),
    })
}

fn reverse<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    match call.values[0].as_str() {
        Some(text) => owned(text.chars().rev().collect::<String>()),
        None => Ok(call.list(0)?.iter().rev().cloned().collect()),
    }
}

fn merge<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let mut merged = Map::new();
    for index in 0..call.values.len() {
        merged.extend(call.object(index)?.clone());
    }
    owned(merged)
}

fn items<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let names = [call.text(1)?, call.text(2)?].map(str::to_owned);
    let pair = |key: Value, value: Value| Data::Owned(names.clone().into_iter().zip([key, value]).collect());
    match call.values[0].items() {
        Some(items) => {
            Ok(items.iter().enumerate().map(|(at, item)| pair(at.into(), item.clone().into_value())).collect())
        }
        None => Ok(call.object(0)?.iter().map(|(key, value)| pair(key.as_str().into(), value.clone())).collect()),
    }
}

fn label_match<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let (wanted, labels) = (call.object(0)?, call.object(1)?);
    owned(wanted.iter().all(|(key, wanted)| labels.get(key).is_some_and(|label| equal(label, wanted))))
}

fn lookup<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let Some(items) = call.values[0].items() else {
        call.object(0)?;
        let key = call.text(1)?;
        return call.values[0].select(|object| Ok(&object[key]));
    };
    let index = call.number(1)?;
    if index.fract() != 0.0 {
        return Err(call.mismatch(1, "a whole number"));
    }
    Ok(items.get(index as usize).filter(|_| index >= 0.0).cloned().unwrap_or(Data::NULL))
}

fn object_from_lists<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let values = call.list(1)?;
    let mut object = Map::new();
    for (index, key) in call.list(0)?.iter().enumerate() {
        let key = key.as_value().filter(|key| key.is_string() || key.is_number() || key.is_boolean());
        let key = key.ok_or_else(|| Error::invalid("each key must be a string, a number or a boolean"))?;
        object.insert(as_text(key).into(), values.get(index).cloned().map_or(Value::Null, Data::into_value));
    }
    owned(object)
}

fn check_order(keys: &[Data]) -> Result<()> {
    let is_ordered = keys.iter().all(|key| key.as_f64().is_some()) || keys.iter().all(|key| key.as_str().is_some());
    is_ordered.then_some(()).ok_or_else(|| Error::invalid("what is compared must be all numbers or all strings"))
}

fn order(one: &Data, other: &Data) -> Ordering {
    one.as_f64().partial_cmp(&other.as_f64()).unwrap_or(Ordering::Equal).then_with(|| one.as_str().cmp(&other.as_str()))
}

fn sorted<'a>(items: &[Data<'a>], keys: &[Data<'a>]) -> Result<Data<'a>> {
    check_order(keys)?;
    let mut pairs: Vec<_> = keys.iter().zip(items).collect();
    pairs.sort_by(|(one, _), (other, _)| order(one, other));
    Ok(pairs.into_iter().map(|(_, item)| item.clone()).collect())
}

fn sort_by<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let items = call.list(0)?;
    // Kyverno doesn't look at the key of a lone item.
    if items.len() == 1 { Ok(Data::List(items)) } else { sorted(&items, &call.apply(1, &items)?) }
}

/// The first item whose key lies furthest in this direction.
fn extreme<'a>(items: &[Data<'a>], keys: &[Data<'a>], direction: Ordering) -> Result<Data<'a>> {
    check_order(keys)?;
    let best = keys.iter().zip(items).reduce(|best, next| if order(next.0, best.0) == direction { next } else { best });
    Ok(best.map_or(Data::NULL, |(_, item)| item.clone()))
}

fn extreme_by<'a>(call: &Arguments<'_, 'a>, direction: Ordering) -> Result<Data<'a>> {
    match &call.list(0)?[..] {
        [only] => Ok(only.clone()),
        items => extreme(items, &call.apply(1, items)?, direction),
    }
}
