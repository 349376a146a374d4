//! Equality and order. A string may be a duration, a quantity, a number or a version, and is tried in that order.

use std::cmp::Ordering;

use reeve_gotime::duration::{self, SECOND};
use reeve_sdk::Quantity;
use semver::Version;
use serde_json::Value;

use super::operator::Operand;

/// None if the key is null.
pub(super) fn equals(key: &Value, value: &Operand) -> Option<bool> {
    Some(match (key, value.value) {
        (Value::Null, _) => return None,
        (Value::Number(number), other) => number.as_f64() == as_number(other),
        (Value::String(text), other) => {
            let as_amounts = as_durations(key, other).or_else(|| as_quantities(key, other));
            as_amounts.map_or_else(|| other.as_str().is_some_and(|own| value.matches(own, text)), Ordering::is_eq)
        }
        (_, other) => reeve_jmespath::equal(key, other),
    })
}

pub(super) fn order(key: &Value, value: &Value) -> Option<Ordering> {
    let version = |value: &Value| Version::parse(value.as_str()?).ok();
    as_durations(key, value)
        .or_else(|| as_quantities(key, value))
        .or_else(|| as_number(key)?.partial_cmp(&as_number(value)?))
        .or_else(|| order_of_durations(&as_number(key)?.into(), value))
        .or_else(|| Some(version(key)?.cmp_precedence(&version(value)?)))
}

/// A number is whole seconds.
pub(super) fn order_of_durations(key: &Value, value: &Value) -> Option<Ordering> {
    let nanoseconds = |value: &Value| match value {
        Value::String(text) => duration::parse(text).map(i128::from),
        _ => Some((value.as_f64()? as i128).saturating_mul(SECOND.into())),
    };
    Some(nanoseconds(key)?.cmp(&nanoseconds(value)?))
}

/// Only if one of them is written with a unit, and the other is too or is a number.
fn as_durations(key: &Value, value: &Value) -> Option<Ordering> {
    let is_text = key.is_string() || value.is_string();
    if is_text && key != "0" && value != "0" { order_of_durations(key, value) } else { None }
}

fn as_quantities(key: &Value, value: &Value) -> Option<Ordering> {
    let quantity = |value: &Value| value.as_str()?.parse::<Quantity>().ok();
    Some(quantity(key)?.cmp(&quantity(value)?))
}

fn as_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}
