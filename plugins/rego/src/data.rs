//! `data.inventory`, which is read piece by piece, as a policy asks for it.

use std::{error::Error, sync::Arc};

use regorus::Value;

/// The only document under `data` that no rule defines.
pub const INVENTORY: &str = "inventory";

/// What a policy can learn beside its input.
pub trait Environment {
    /// A part of `data.inventory`, with the keys that lead to it from there. It must hold everything that the query
    /// selects, and may hold more.
    fn read(&self, query: &Query) -> Result<Value, Box<dyn Error>>;

    /// Nanoseconds since 1970.
    fn now_nanos(&self) -> i64;
}

/// An empty inventory, at the start of 1970.
pub struct NoData;

impl Environment for NoData {
    fn read(&self, _: &Query) -> Result<Value, Box<dyn Error>> {
        Ok(Value::Undefined)
    }

    fn now_nanos(&self) -> i64 {
        0
    }
}

/// Keys below `data.inventory`. None stands for every key.
pub type Path = Vec<Option<Arc<str>>>;

/// The documents that one expression reads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub path: Path,
    /// A longer path that starts with `path`, and a string. A document at `path` matters to the policy only if the
    /// longer path leads through it to that string.
    pub filter: Option<(Path, Arc<str>)>,
}

impl Query {
    /// `parts` is the length of the path, the filter's value, and the filter's keys.
    pub(crate) fn decode(parts: &[Value]) -> Option<Self> {
        let [length, wanted, keys @ ..] = parts else { return None };
        let text = |value: &Value| if let Value::String(text) = value { Some(text.clone()) } else { None };
        let keys: Vec<_> = keys.iter().map(text).collect();
        let path = keys.get(..length.as_u32().ok()? as usize)?.to_vec();
        Some(Self { path, filter: text(wanted).map(|wanted| (keys, wanted)) })
    }
}

/// What is known of an expression's [`Query`] before the policy runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub path: Vec<Key>,
    /// The filter's path, if the query will have one.
    pub filter: Option<Vec<Key>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    Constant(Arc<str>),
    /// One key, which depends on the input.
    Computed,
    Every,
}
