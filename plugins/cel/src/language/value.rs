use std::{any::Any, collections::HashMap, fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use cel::common::{
    traits::{
        Adder, Comparer, Container, Divider, Indexer, Iterable, Modder, Multiplier, Negator, Sizer, Subtractor, Zeroer,
    },
    types::{
        CelBool, CelBytes, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelStruct, CelUInt,
        DYN_TYPE, Kind, Type,
    },
    value::{Builtin, BuiltinRef, Val},
};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value as Json;

use super::{Error, hidden};

/// A value that is cheap to clone.
///
/// The `cel` crate clones each element that a loop visits. So every list and map within a parsed value is one of
/// these too, or a loop over containers would copy each container whole.
#[derive(Clone)]
pub struct Value(Arc<dyn Val>);

impl Value {
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    pub fn new(value: Box<dyn Val>) -> Self {
        Self(value.into())
    }

    pub fn map(entries: impl IntoIterator<Item = (impl Into<String>, Self)>) -> Self {
        let boxed = entries.into_iter().map(|(key, value)| (CelMapKey::from(key.into()), Box::new(value) as _));
        Self(Arc::new(CelMap::from(HashMap::<_, Box<dyn Val>>::from_iter(boxed))))
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self(Arc::new(CelList::from(Vec::from_iter(items.into_iter().map(|item| Box::new(item) as Box<dyn Val>)))))
    }

    /// The entries of a map that have strings for keys, in any order. Any other value has none.
    pub fn entries(&self) -> impl Iterator<Item = (&str, Self)> {
        let entries = self.0.downcast_ref::<CelMap>().into_iter().flat_map(CelMap::inner);
        entries.filter_map(|(key, value)| match key {
            CelMapKey::String(key) => Some((key.inner(), Self::new(value.clone_as_boxed()))),
            _ => None,
        })
    }

    /// The items of a list. Any other value has none.
    pub fn items(&self) -> impl Iterator<Item = Self> {
        self.0.downcast_ref::<CelList>().into_iter().flat_map(CelList::inner).map(|item| Self::new(item.clone()))
    }

    /// The value under a key of a map.
    pub fn get(&self, key: &str) -> Option<Self> {
        let found = self.0.as_indexer()?.get(&CelString::from(key)).ok()?;
        Some(Self::new(found.into_owned()))
    }

    pub fn as_bool(&self) -> Option<bool> {
        self.0.downcast_ref::<CelBool>().map(|value| *value.inner())
    }

    pub fn as_str(&self) -> Option<&str> {
        self.0.downcast_ref::<CelString>().map(CelString::inner)
    }

    pub fn is_null(&self) -> bool {
        self.0.get_type().kind() == Kind::NullType
    }

    /// Bytes become base64, and an object such as `Object{…}` becomes a map.
    pub fn to_json(&self) -> Result<Json, Error> {
        to_json(self)
    }
}

/// As [`Value::to_json`], for an argument of a function.
pub fn to_json(value: &dyn Val) -> Result<Json, Error> {
    let looks = hidden::looks();
    convert(value).map_err(|error| if hidden::looks() == looks { error } else { Error(hidden::reason().into()) })
}

fn convert(value: &dyn Val) -> Result<Json, Error> {
    let no_json = || Error(format!("a value of the type {} has no JSON form", value.get_type().name()));
    if let Some(items) = value.downcast_ref::<CelList>() {
        return items.inner().iter().map(|item| convert(&**item)).collect();
    }
    if let Some(map) = value.downcast_ref::<CelMap>() {
        let entry = |(key, value): (&CelMapKey, &dyn Val)| match key {
            CelMapKey::String(key) => Ok((key.inner().to_owned(), convert(value)?)),
            _ => Err(Error("a map whose keys are not strings has no JSON form".into())),
        };
        return sorted_entries(map).into_iter().map(entry).collect();
    }
    if let Some(object) = value.downcast_ref::<CelStruct>() {
        return object.field_values().into_iter().map(|(name, value)| Ok((name, convert(&*value)?))).collect();
    }
    let scalar = match value.get_type().kind() {
        Kind::NullType => Some(Json::Null),
        Kind::Boolean => value.downcast_ref::<CelBool>().map(|it| Json::from(*it.inner())),
        Kind::Int => value.downcast_ref::<CelInt>().map(|it| Json::from(*it.inner())),
        Kind::UInt => value.downcast_ref::<CelUInt>().map(|it| Json::from(*it.inner())),
        Kind::Double => value.downcast_ref::<CelDouble>().and_then(|it| number(*it.inner())),
        Kind::String => value.downcast_ref::<CelString>().map(|it| Json::from(it.inner())),
        Kind::Bytes => value.downcast_ref::<CelBytes>().map(|it| Json::from(BASE64_STANDARD.encode(it.inner()))),
        _ => None,
    };
    scalar.ok_or_else(no_json)
}

/// Go writes a whole double with no fraction, so that it also fits an integer field.
fn number(double: f64) -> Option<Json> {
    let is_whole = double.fract() == 0.0 && double.abs() < i64::MAX as f64;
    if is_whole { Some(Json::from(double as i64)) } else { serde_json::Number::from_f64(double).map(Json::Number) }
}

pub(crate) fn sorted_entries<'a, 'v>(map: &'a CelMap<'v>) -> Vec<(&'a CelMapKey<'v>, &'a (dyn Val + 'v))> {
    let mut entries: Vec<_> = map.inner().iter().map(|(key, value)| (key, &**value)).collect();
    entries.sort_unstable_by_key(|(key, _)| *key);
    entries
}

impl Default for Value {
    fn default() -> Self {
        Self(Arc::new(CelNull))
    }
}

/// Leaves the content out, since it may be secret.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.get_type().name())
    }
}

impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        Self::deserialize(json).expect("every JSON value is a CEL value")
    }
}

macro_rules! forward {
    ($($borrowing:ident: $with_lifetime:ident),*; $($plain:ident: $without:ident),*) => {
        $(fn $borrowing<'b, 'v>(&'b self) -> Option<&'b (dyn $with_lifetime + 'v)> where Self: 'v {
            self.0.$borrowing()
        })*
        $(fn $plain(&self) -> Option<&dyn $without> {
            self.0.$plain()
        })*
    };
}

/// To the evaluator it is the value within, so that `[1] == object.list` holds.
impl Val for Value {
    forward! {
        as_adder: Adder, as_divider: Divider, as_indexer: Indexer, as_iterable: Iterable, as_modder: Modder,
        as_multiplier: Multiplier, as_negator: Negator, as_subtractor: Subtractor;
        as_any: Any, as_comparer: Comparer, as_container: Container, as_sizer: Sizer, as_zeroer: Zeroer
    }

    fn get_type(&self) -> &Type {
        self.0.get_type()
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.0.equals(other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }

    fn as_builtin<'b, 'v>(&'b self) -> BuiltinRef<'b, 'v>
    where
        Self: 'v,
    {
        self.0.as_builtin()
    }

    fn into_builtin<'v>(self: Box<Self>) -> Option<Builtin<'v>>
    where
        Self: 'v,
    {
        self.0.clone_as_boxed().into_builtin()
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Element::deserialize(deserializer).map(|element| Self::new(element.0))
    }
}

/// What a list or a map holds.
struct Element(Box<dyn Val>);

impl<'de> Deserialize<'de> for Element {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ElementVisitor).map(Self)
    }
}

struct ElementVisitor;

impl<'de> Visitor<'de> for ElementVisitor {
    type Value = Box<dyn Val>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Box::new(CelNull))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(Box::new(CelBool::from(value)))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        Ok(Box::new(CelInt::from(value)))
    }

    /// Kubernetes reads no number as a `uint`.
    fn visit_u64<E: serde::de::Error>(self, value: u64) -> Result<Self::Value, E> {
        match i64::try_from(value) {
            Ok(value) => self.visit_i64(value),
            Err(_) => self.visit_f64(value as f64),
        }
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
        Ok(Box::new(CelDouble::from(value)))
    }

    fn visit_str<E>(self, value: &str) -> Result<Self::Value, E> {
        Ok(Box::new(CelString::from(value.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Element(item)) = sequence.next_element()? {
            items.push(item);
        }
        Ok(Box::new(Value(Arc::new(CelList::from(items)))))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = HashMap::new();
        while let Some((key, Element(value))) = map.next_entry::<String, _>()? {
            entries.insert(CelMapKey::from(key), value);
        }
        Ok(Box::new(Value(Arc::new(CelMap::from(entries)))))
    }
}
