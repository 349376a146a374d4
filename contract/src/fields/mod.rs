//! The fields of a kind that a plugin declares, when it needs no others.
//!
//! The host cuts each object down to them, and announces them at the start of its JSON. By that the SDKs refuse to read
//! any other field, which would otherwise seem to be absent.

mod checked;
mod cut;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

pub use self::checked::parse_object;

const KEY: &str = "$fields";
/// An object may have that key too. But it reaches a plugin as compact JSON, so it can't have the space.
const ANNOUNCEMENT: &str = r#"{ "$fields":"#;
/// Each item of a list, or each value of a map.
const EACH: &str = "*";
const MAX_POINTERS: usize = 256;
const MAX_DEPTH: usize = 16;

/// Every object keeps these. `unreadable` is the host's note on an object that is nested too deeply.
const IDENTITY: [&str; 9] = [
    "/apiVersion",
    "/kind",
    "/unreadable",
    "/metadata/name",
    "/metadata/namespace",
    "/metadata/uid",
    "/metadata/resourceVersion",
    "/metadata/creationTimestamp",
    "/metadata/deletionTimestamp",
];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fields {
    tree: Arc<Node>,
    /// The tree as JSON.
    text: Arc<str>,
}

/// In JSON, a field that is kept whole is `true`.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(untagged)]
enum Node {
    Whole(bool),
    Part(BTreeMap<String, Node>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldsError(String);

impl Fields {
    /// The fields at these JSON pointers, and those that name an object and its version. A step `*` is each item of a
    /// list, or each value of a map.
    pub fn of_object(pointers: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, FieldsError> {
        let declared = Vec::from_iter(pointers);
        if declared.len() > MAX_POINTERS {
            return Err(FieldsError(format!("has more than {MAX_POINTERS} fields")));
        }
        Self::exactly(declared.iter().map(AsRef::as_ref).chain(IDENTITY))
    }

    #[doc(hidden)]
    pub fn exactly<'a>(pointers: impl IntoIterator<Item = &'a str>) -> Result<Self, FieldsError> {
        let mut tree = Node::Part(BTreeMap::new());
        for pointer in pointers {
            let fault = |why: &str| FieldsError(format!("has {pointer:?}, {why}"));
            let steps =
                pointer.strip_prefix('/').ok_or_else(|| fault("which is no JSON pointer like /spec/nodeName"))?;
            let steps = Vec::from_iter(steps.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")));
            if steps.len() > MAX_DEPTH {
                return Err(fault(&format!("which is more than {MAX_DEPTH} levels deep")));
            }
            if steps.iter().any(String::is_empty) {
                return Err(fault("which has an empty step"));
            }
            if !tree.add(steps) {
                return Err(fault("but `*` can't stand beside a named field"));
            }
        }
        Ok(Self { text: tree.to_json().to_string().into(), tree: tree.into() })
    }

    /// Whether all of the field at this path is kept.
    pub fn covers(&self, path: &[&str]) -> bool {
        matches!(path.iter().try_fold(&*self.tree, |node, step| node.child(step)), Some(Node::Whole(_)))
    }

    /// The object with only these fields. The maps above them stay, even if that leaves them empty. The text must
    /// be JSON, which is not checked in full.
    pub fn cut(&self, json: &str) -> serde_json::Result<String> {
        cut::cut(&self.tree, json)
    }

    /// An object that has been [cut](Fields::cut), as a plugin gets it.
    pub fn announce(&self, cut: &str) -> String {
        with_announcement(&self.text, cut)
    }

    /// The text that a plugin got, from the same as a value.
    #[doc(hidden)]
    pub fn restore(body: &Value) -> String {
        let Some(tree) = body.get(KEY) else { return body.to_string() };
        let mut rest = body.clone();
        Self::forget(&mut rest);
        with_announcement(&tree.to_string(), &rest.to_string())
    }

    /// Takes the announcement out of an object. Returns whether it had one.
    #[doc(hidden)]
    pub fn forget(body: &mut Value) -> bool {
        body.as_object_mut().is_some_and(|fields| fields.remove(KEY).is_some())
    }
}

fn with_announcement(tree: &str, object: &str) -> String {
    match object.strip_prefix('{') {
        Some("}") => [ANNOUNCEMENT, tree, "}"].concat(),
        Some(rest) => [ANNOUNCEMENT, tree, ",", rest].concat(),
        None => object.to_owned(),
    }
}

impl Node {
    /// Returns false if that puts `*` beside a name.
    fn add(&mut self, steps: Vec<String>) -> bool {
        let mut node = self;
        for step in steps {
            let Self::Part(children) = node else { return true };
            if children.keys().next().is_some_and(|other| (other == EACH) != (step == EACH)) {
                return false;
            }
            node = children.entry(step).or_insert_with(|| Self::Part(BTreeMap::new()));
        }
        *node = Self::Whole(true);
        true
    }

    fn child(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Whole(_) => Some(self),
            Self::Part(children) => children.get(key).or_else(|| children.get(EACH)),
        }
    }

    /// What is kept of each item of a list. A list where named fields were expected is kept whole.
    fn item(&self) -> &Self {
        self.child(EACH).unwrap_or(&Self::Whole(true))
    }

    fn to_json(&self) -> Value {
        match self {
            Self::Whole(_) => true.into(),
            Self::Part(children) => children.iter().map(|(key, child)| (key, child.to_json())).collect(),
        }
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Display for FieldsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for FieldsError {}

/// A map's key. Unlike a bare `Cow`, it borrows unless it has an escape.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] std::borrow::Cow<'a, str>);
