//! JSON as Go treats it, where every number is a float.

use std::{borrow::Cow, io};

use serde::Serialize;
use serde_json::{Serializer, Value, ser::Formatter};

use crate::{Error, Result};

/// Unlike `==`, this takes 1 and 1.0 for the same number.
pub fn equal(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => one.as_f64() == other.as_f64(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| equal(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len() && one.iter().all(|(key, one)| other.get(key).is_some_and(|it| equal(one, it)))
        }
        _ => one == other,
    }
}

/// Follows keys. One that an object lacks is an error, while any key of another type is null.
pub fn descend<'a>(value: &'a Value, keys: &[String]) -> Result<&'a Value> {
    keys.iter().try_fold(value, |value, key| match value {
        Value::Object(fields) => fields.get(key).ok_or_else(|| Error::MissingKey(key.clone())),
        _ => Ok(&Value::Null),
    })
}

/// How a value is written within a string: a string as it is, and anything else as JSON.
pub fn as_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| to_json(value).into(), Cow::Borrowed)
}

pub fn to_json(value: &Value) -> String {
    let mut json = Vec::new();
    value.serialize(&mut Serializer::with_formatter(&mut json, Go)).expect("a value can be written to memory");
    String::from_utf8(json).expect("JSON is UTF-8")
}

/// A whole number becomes an integer, since Kubernetes refuses `3.0` in an integer's field.
pub(crate) fn number(float: f64) -> Result<Value> {
    if !float.is_finite() {
        return Err(Error::invalid("the result is not a finite number"));
    }
    Ok(if float.fract() == 0.0 && float.abs() < i64::MAX as f64 { (float as i64).into() } else { float.into() })
}

struct Go;

impl Formatter for Go {
    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        match value.abs() {
            1e21.. => write!(writer, "{}", format!("{value:e}").replace('e', "e+")),
            0.0 | 1e-6.. => write!(writer, "{value}"),
            _ => write!(writer, "{value:e}"),
        }
    }

    fn write_string_fragment<W: ?Sized + io::Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        fragment.chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => write!(writer, "\\u{:04x}", u32::from(character)),
            _ => writer.write_all(character.encode_utf8(&mut [0; 4]).as_bytes()),
        })
    }
}
