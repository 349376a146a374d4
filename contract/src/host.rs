use std::fmt;

use serde::de::DeserializeOwned;

use crate::{Kind, ObjectRef, Packed, Unit, parse_object};

/// The index key under which the host gives the namespace that the engine runs in, as a JSON string, if it runs in one.
pub const OWN_NAMESPACE_KEY: &str = "reeve.dev/own-namespace";

/// The index key under which a unit finds its children, in the order of their keys. Each value is a [`Packed`] key and
/// payload.
pub const CHILDREN_KEY: &str = "reeve.dev/children";

/// The reads of `wit/host.wit`: what the engine offers a call, and what the SDK builds on.
pub trait Host {
    fn get(&self, target: &ObjectRef, detail: Detail) -> Result<Option<String>, ReadError>;
    fn list(&self, kind: &Kind, filter: &Filter, detail: Detail) -> Result<Vec<Object>, ReadError>;
    /// Adds the index's values for the key to `values`.
    fn lookup(&self, key: &str, values: &mut Packed) -> Result<(), ReadError>;
    fn children(&self) -> Vec<Child>;
    /// When the call began, in milliseconds since 1970.
    fn now(&self) -> u64;

    /// For each key, the list of its values.
    fn lookup_each(&self, keys: &Packed) -> Result<Packed, ReadError> {
        let mut found = Packed::default();
        for key in keys.items() {
            let key = str::from_utf8(key).map_err(|_| ReadError::Invalid("an index key must be UTF-8".into()))?;
            found.nest(|values| self.lookup(key, values))?;
        }
        Ok(found)
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Object {
    pub reference: ObjectRef,
    /// JSON.
    pub body: String,
}

impl Object {
    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        parse_object(&self.body)
    }
}

/// Leaves the body out, since it may hold secrets.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.reference)
    }
}

/// How the objects of a kind differ from what an instance last saw.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// The instance must forget what it has. `changed` then holds every object.
    pub reset: bool,
    pub changed: Vec<Object>,
    pub removed: Vec<ObjectRef>,
}

/// How much of each object a read wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Detail {
    /// Only `apiVersion`, `kind` and `metadata`.
    Metadata,
    Whole,
}

/// Chooses among the objects of a kind. An empty string leaves that choice open.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Filter {
    pub namespace: String,
    pub name_prefix: String,
    /// A label [`Selector`](crate::Selector).
    pub labels: String,
}

/// Why a read has no answer. None of these means that the object is absent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadError {
    Unavailable(String),
    Denied(String),
    Invalid(String),
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Unavailable(why) | Self::Denied(why) | Self::Invalid(why)) = self;
        f.write_str(why)
    }
}

impl std::error::Error for ReadError {}

/// How a child unit last ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Child {
    pub unit: Unit,
    pub state: ChildState,
    pub summary: Vec<u8>,
    /// Why it failed; otherwise empty.
    pub error: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ChildState {
    /// It has not yet run to its end with this payload.
    #[default]
    Pending,
    Done,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}
