//! Reads JSON into Rego's values. regorus's own reader copies each string twice, and takes an object with a certain key
//! for a number. Reading an object also takes longer than most policies do, so objects with the same keys share those
//! keys.

use std::{borrow::Cow, cell::RefCell, collections::BTreeMap, fmt, hash::BuildHasher, sync::Arc};

use foldhash::fast::FixedState;
use regorus::{Value, value::Object};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};

use crate::number;

const SHAPE_SLOTS: usize = 1024;
const MAX_SHAPE_BYTES: usize = 512;
const USUAL_KEYS: usize = 8;

thread_local! {
    /// Each is in the slot of its hash, until another takes its place.
    static SHAPES: RefCell<[Option<Box<Shape>>; SHAPE_SLOTS]> = const { RefCell::new([const { None }; SHAPE_SLOTS]) };
}

pub fn from_json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).map(|Json(value)| value)
}

pub fn object<K: Into<Value>>(fields: impl IntoIterator<Item = (K, Value)>) -> Value {
    fields.into_iter().map(|(key, value)| (key.into(), value)).collect::<BTreeMap<Value, _>>().into()
}

/// A value that can be read from any self-describing format.
pub struct Json(pub Value);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor).map(Self)
    }
}

struct JsonVisitor;

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    /// Gatekeeper writes its input with Go, in which a whole float has no point.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        let whole = (value.fract() == 0.0).then(|| number::parse(&value.to_string()));
        Ok(whole.flatten().unwrap_or(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(Value::String(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut array = Vec::new();
        while let Some(Json(item)) = items.next_element()? {
            array.push(item);
        }
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let (mut keys, mut values) = (Vec::with_capacity(USUAL_KEYS), Vec::with_capacity(USUAL_KEYS));
        while let Some((Key(key), Json(value))) = fields.next_entry()? {
            keys.push(key);
            values.push(value);
        }
        if keys.iter().map(|key| key.len() + 1).sum::<usize>() > MAX_SHAPE_BYTES {
            return Ok(object(keys.iter().map(|key| &**key).zip(values)));
        }
        Ok(SHAPES.with_borrow_mut(|shapes| {
            let slot = &mut shapes[FixedState::default().hash_one(&keys) as usize % SHAPE_SLOTS];
            slot.take_if(|shape| !shape.has(&keys));
            slot.get_or_insert_with(|| Shape::of(&keys)).fill(values)
        }))
    }
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// A sequence of keys that an object has had.
struct Shape {
    keys: Vec<Value>,
    /// Has null under each key.
    blank: Object,
}

impl Shape {
    fn of(keys: &[Cow<str>]) -> Box<Self> {
        let keys = Vec::from_iter(keys.iter().map(|key| Value::String((**key).into())));
        let blank = object(keys.iter().map(|key| (key.clone(), Value::Null)));
        Box::new(Self { keys, blank: blank.as_object().cloned().unwrap_or_default() })
    }

    fn has(&self, keys: &[Cow<str>]) -> bool {
        let is_same = |(ours, theirs): (&Value, &Cow<str>)| matches!(ours, Value::String(ours) if **ours == **theirs);
        self.keys.len() == keys.len() && self.keys.iter().zip(keys).all(is_same)
    }

    fn fill(&self, values: Vec<Value>) -> Value {
        let mut object = self.blank.clone();
        // `iter_mut` would turn the object's compact form into a tree.
        for (key, value) in self.keys.iter().zip(values) {
            if let Some(field) = object.get_mut(key) {
                *field = value;
            }
        }
        Value::Object(Arc::new(object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_read_alike_whichever_shapes_came_before_it() {
        let long = format!(r#"{{"{}": 1}}"#, "k".repeat(MAX_SHAPE_BYTES));
        let many = (0..2 * SHAPE_SLOTS).map(|number| format!(r#"{{"z": {number}, "k{number}": {{}}}}"#));
        let odd = [r#"{"b": 1, "a": 2}"#, r#"{"a": 3, "b": 4}"#, r#"{"b": 5, "\u0061": 6, "b": 7}"#, &long];
        let texts = Vec::from_iter(odd.map(String::from).into_iter().chain(many));
        for text in texts.iter().chain(&texts) {
            assert_eq!(from_json(text).unwrap(), Value::from_json_str(text).unwrap());
        }
    }
}
