//! Parses an object that has been cut, and refuses a type that would read a field which was left out.
//!
//! The refusal depends on the type, and not on whether the object had that field. So the first test finds it.

use std::{borrow::Cow, cell::RefCell, fmt, rc::Rc};

use serde::{
    Deserialize, Deserializer,
    de::{
        DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor,
        value::{BorrowedStrDeserializer, StrDeserializer},
    },
    forward_to_deserialize_any,
};

use super::{ANNOUNCEMENT, EACH, Key, Node};

/// What serde_json calls the type `RawValue`, which would take the text of a part for that of the whole.
const RAW_VALUE: &str = "$serde_json::private::RawValue";

/// Parses an object that the host has given. If the description names the kind's `fields`, `T` may have no others.
/// Then it needs a struct for each map of which only a part is declared.
pub fn parse_object<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    let Some(announced) = json.strip_prefix(ANNOUNCEMENT) else { return serde_json::from_str(json) };
    let tree = tree_at(announced)?;
    let mut input = serde_json::Deserializer::from_str(json);
    let parsed = T::deserialize(Checked { inner: &mut input, place: Place { node: &tree, key: "", parent: None } })?;
    input.end().map(|()| parsed)
}

/// A warm instance gets the same announcement with each review, so it keeps the last one parsed.
fn tree_at(announced: &str) -> serde_json::Result<Rc<Node>> {
    thread_local! {
        static LAST: RefCell<Option<(String, Rc<Node>)>> = const { RefCell::new(None) };
    }
    LAST.with_borrow_mut(|last| {
        if let Some((_, tree)) = last.as_ref().filter(|(text, _)| announced.starts_with(text)) {
            return Ok(tree.clone());
        }
        let mut values = serde_json::Deserializer::from_str(announced).into_iter::<Node>();
        let tree = Rc::new(values.next().ok_or_else(|| Error::custom("it is cut short")).flatten()?);
        *last = Some((announced[..values.byte_offset()].to_owned(), tree.clone()));
        Ok(tree)
    })
}

/// A field of which only a part is declared.
#[derive(Clone, Copy)]
struct Place<'a> {
    node: &'a Node,
    key: &'a str,
    parent: Option<&'a Place<'a>>,
}

impl Place<'_> {
    fn only_in_part<E: Error>(&self) -> E {
        let place = if self.parent.is_some() { self.to_string() } else { "the object".into() };
        E::custom(format_args!("only some fields of {place} are declared, so it can't be read whole"))
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parent.map_or(Ok(()), |parent| write!(f, "{parent}/{}", self.key))
    }
}

/// Wraps each of serde's parts in turn: a deserializer, a visitor, a seed, and the access to a list.
struct Checked<'a, T> {
    inner: T,
    place: Place<'a>,
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Checked<'_, D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, D::Error> {
        Err(self.place.only_in_part())
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        let Self { inner, place } = self;
        match fields.iter().find(|field| place.node.child(field).is_none()) {
            Some(field) => Err(Error::custom(format_args!("{place}/{field} is not among the declared fields"))),
            None => inner.deserialize_struct(name, fields, Checked { inner: visitor, place }),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        let Self { inner, place } = self;
        match place.node.child(EACH) {
            Some(_) => inner.deserialize_map(Checked { inner: visitor, place }),
            None => Err(place.only_in_part()),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_seq(Checked { inner: visitor, place: self.place })
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_option(Checked { inner: visitor, place: self.place })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, D::Error> {
        if name == RAW_VALUE { Err(self.place.only_in_part()) } else { visitor.visit_newtype_struct(self) }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_ignored_any(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct tuple
        tuple_struct enum identifier
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Checked<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(Checked { inner: input, place: self.place })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(Checked { inner: items, place: self.place })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<V::Value, A::Error> {
        self.inner.visit_map(Entries { map, place: self.place, current: (Cow::Borrowed(""), self.place.node) })
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Checked<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<S::Value, D::Error> {
        let Self { inner, place } = self;
        match place.node {
            Node::Part(children) if !matches!(children.get(EACH), Some(Node::Whole(_))) => {
                inner.deserialize(Checked { inner: input, place })
            }
            _ => inner.deserialize(input),
        }
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Checked<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        let place = Place { node: self.place.node.item(), key: EACH, parent: Some(&self.place) };
        self.inner.next_element_seed(Checked { inner: seed, place })
    }
}

struct Entries<'a, 'de, A> {
    map: A,
    place: Place<'a>,
    /// The key whose value comes next.
    current: (Cow<'de, str>, &'a Node),
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Entries<'_, 'de, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        while let Some(Key(key)) = self.map.next_key()? {
            // It is the announcement.
            let Some(node) = self.place.node.child(&key) else {
                self.map.next_value::<IgnoredAny>()?;
                continue;
            };
            let parsed = match &key {
                Cow::Borrowed(key) => seed.deserialize(BorrowedStrDeserializer::new(key)),
                Cow::Owned(key) => seed.deserialize(StrDeserializer::new(key)),
            };
            self.current = (key, node);
            return parsed.map(Some);
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        let place = Place { node: self.current.1, key: &self.current.0, parent: Some(&self.place) };
        self.map.next_value_seed(Checked { inner: seed, place })
    }
}
