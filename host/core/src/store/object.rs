//! Objects as the host holds them: a name, a revision and compact JSON.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, LazyLock},
    time::SystemTime,
};

use reeve_contract::{Detail, Kind, ObjectRef};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

/// An object's namespace and name in one shared string, ordered by namespace first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<str>);

impl Name {
    /// A NUL separates the two, since no namespace has one and it sorts before everything.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self([namespace, name].join("\0").into())
    }

    pub fn of(target: &ObjectRef) -> Self {
        Self::new(&target.namespace, &target.name)
    }

    pub fn namespace(&self) -> &str {
        self.parts().0
    }

    pub fn name(&self) -> &str {
        self.parts().1
    }

    pub fn reference(&self, kind: &Kind) -> ObjectRef {
        kind.at(self.namespace(), self.name())
    }

    fn parts(&self) -> (&str, &str) {
        self.0.split_once('\0').unwrap_or_default()
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            ("", name) => f.write_str(name),
            (namespace, name) => write!(f, "{namespace}/{name}"),
        }
    }
}

/// One version of an object. Clones share the body.
#[derive(Clone)]
pub struct Object {
    name: Name,
    revision: u64,
    body: Arc<str>,
    /// See [`Object::with_overwritten`]. Few objects have any, so this is kept to one word.
    overwritten: Option<Arc<Vec<String>>>,
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("the object has no metadata.name")]
pub struct Unnamed;

/// The parts of `metadata` that the host acts on.
#[derive(Debug, Default)]
pub struct Meta {
    pub uid: String,
    pub resource_version: String,
    pub created: Option<SystemTime>,
    pub deleting: bool,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    api_version: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    kind: Option<&'a RawValue>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
}

impl Object {
    /// Takes the name and revision from `metadata`, and drops `managedFields`.
    pub fn new(mut body: Value) -> Result<Self, Unnamed> {
        let metadata = body.get_mut("metadata").and_then(Value::as_object_mut).ok_or(Unnamed)?;
        metadata.remove("managedFields");
        let text = |field: &str| metadata.get(field).and_then(Value::as_str);
        let name = Name::new(text("namespace").unwrap_or_default(), text("name").ok_or(Unnamed)?);
        let revision = text("resourceVersion").and_then(|version| version.parse().ok()).unwrap_or(0);
        Ok(Self { name, revision, body: body.to_string().into(), overwritten: None })
    }

    /// An object of which nothing else is known. All such share one empty body.
    pub fn named(name: Name, revision: u64) -> Self {
        static EMPTY: LazyLock<Arc<str>> = LazyLock::new(|| "{}".into());
        Self { name, revision, body: EMPTY.clone(), overwritten: None }
    }

    /// The same name and revision, with other JSON.
    #[must_use]
    pub fn with_body(&self, json: &str) -> Self {
        Self { body: json.into(), ..self.clone() }
    }

    /// Takes the JSON pointers of the atomic fields that someone other than Reeve wrote last. An apply
    /// replaces such a field whole, so what it has beyond the applied value is a change, and no default.
    #[must_use]
    pub fn with_overwritten(self, paths: Vec<String>) -> Self {
        Self { overwritten: (!paths.is_empty()).then(|| paths.into()), ..self }
    }

    pub(crate) fn overwritten(&self) -> &[String] {
        self.overwritten.as_deref().map_or(&[], Vec::as_slice)
    }

    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Grows with each write to the collection; 0 where the source does not number them.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn body(&self) -> &str {
        &self.body
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// The body cut down to `apiVersion`, `kind` and `metadata`.
    pub fn head(&self) -> String {
        serde_json::to_string(&self.parse_head()).unwrap_or_default()
    }

    /// As much of it as a collection of this detail holds.
    #[must_use]
    pub fn cut(&self, detail: Detail) -> Self {
        match detail {
            Detail::Metadata => Self { body: self.head().into(), ..self.clone() },
            Detail::Whole => self.clone(),
        }
    }

    /// A field of the wrong type reads as absent: files are not validated as a server's objects are.
    pub fn meta(&self) -> Meta {
        let raw = self.parse_head().metadata;
        let metadata: Value = raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
        let text = |field: &str| metadata[field].as_str().unwrap_or_default().to_owned();
        let map = |field: &str| {
            let pairs = metadata[field].as_object().into_iter().flatten();
            pairs.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
        };
        Meta {
            uid: text("uid"),
            resource_version: text("resourceVersion"),
            created: humantime::parse_rfc3339(&text("creationTimestamp")).ok(),
            deleting: metadata["deletionTimestamp"].is_string(),
            labels: map("labels"),
            annotations: map("annotations"),
        }
    }

    fn parse_head(&self) -> Head<'_> {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.revision == other.revision
            && (Arc::ptr_eq(&self.body, &other.body) || self.body == other.body)
            && self.name == other.name
    }
}

/// Leaves the body out, since it may hold secrets.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}@{}", self.name, self.revision)
    }
}
