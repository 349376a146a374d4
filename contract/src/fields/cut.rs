//! Copies the declared fields of a JSON text, in one pass and without building its values.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Key, Node};

pub(super) fn cut(tree: &Node, json: &str) -> serde_json::Result<String> {
    let (mut kept, mut input) = (Vec::new(), serde_json::Deserializer::from_str(json));
    Cutter { node: tree, kept: &mut kept }.deserialize(&mut input)?;
    input.end()?;
    String::from_utf8(kept).map_err(Error::custom)
}

struct Cutter<'a> {
    node: &'a Node,
    kept: &'a mut Vec<u8>,
}

impl Cutter<'_> {
    fn write<E: Error>(&mut self, scalar: impl Serialize) -> Result<(), E> {
        serde_json::to_writer(&mut *self.kept, &scalar).map_err(E::custom)
    }

    /// Each entry is followed by a comma, which the last one must not have.
    fn close(self, bracket: u8) {
        self.kept.pop_if(|last| *last == b',');
        self.kept.push(bracket);
    }
}

impl<'de> DeserializeSeed<'de> for Cutter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        match self.node {
            Node::Whole(_) => <&RawValue>::deserialize(input).map(|raw| self.kept.extend(raw.get().as_bytes())),
            Node::Part(_) => input.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Cutter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        self.kept.push(b'{');
        while let Some(Key(key)) = map.next_key()? {
            let Some(node) = self.node.child(&key) else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            self.write::<A::Error>(&key)?;
            self.kept.push(b':');
            map.next_value_seed(Cutter { node, kept: self.kept })?;
            self.kept.push(b',');
        }
        self.close(b'}');
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.kept.push(b'[');
        while items.next_element_seed(Cutter { node: self.node.item(), kept: self.kept })?.is_some() {
            self.kept.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_unit<E: Error>(mut self) -> Result<(), E> {
        self.write(())
    }

    fn visit_bool<E: Error>(mut self, value: bool) -> Result<(), E> {
        self.write(value)
    }

    fn visit_i64<E: Error>(mut self, value: i64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_u64<E: Error>(mut self, value: u64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_f64<E: Error>(mut self, value: f64) -> Result<(), E> {
        self.write(value)
    }

    fn visit_str<E: Error>(mut self, value: &str) -> Result<(), E> {
        self.write(value)
    }
}
