//! What one watch covers, and how much of each object it holds.

use std::collections::BTreeSet;

use reeve_contract::{Detail, Fields, Kind, OWNER_ANNOTATION, Selector};
use serde_json::{Value, json};

use crate::Object;

/// Each namespace costs a watch. Past this many, one watch covers the cluster, and the rest is dropped as it arrives.
const MAX_WATCHED_NAMESPACES: usize = 64;

/// Plugins that want the same collection share the watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Collection {
    pub kind: Kind,
    /// The API version; the server's preferred one if none.
    pub version: Option<String>,
    /// The etcd keys to watch; empty for every other kind.
    pub prefix: String,
    /// What the source is asked for. With `Metadata`, that is `apiVersion`, `kind` and `metadata` alone, less any
    /// annotation that repeats the rest of the object.
    pub detail: Detail,
    pub selection: Selection,
}

/// Narrows a collection. By default it leaves out nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selection {
    /// All of them if none.
    pub namespaces: Option<BTreeSet<String>>,
    pub labels: Selector,
    pub shape: Shape,
}

/// How much of an object is held.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Shape {
    /// All that the source gives.
    #[default]
    Uncut,
    Fields(Fields),
    /// Its name, its revision and these labels. One with an ownership mark also keeps what it takes to prune it.
    Name {
        label_keys: BTreeSet<String>,
    },
}

impl Collection {
    /// All the objects of a kind, whole, in the version that the server prefers.
    pub fn of(kind: Kind) -> Self {
        Self { kind, version: None, prefix: String::new(), detail: Detail::Whole, selection: Selection::default() }
    }

    /// As plugins watch them, so that there is only one such watch.
    pub fn namespaces() -> Self {
        Self::of(Kind::NAMESPACE)
    }

    #[must_use]
    pub fn in_version(self, version: &str) -> Self {
        Self { version: Some(version.to_owned()), ..self }
    }

    #[must_use]
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.selection.namespaces = Some([namespace.to_owned()].into());
        self
    }

    /// What it holds of an object of its kind. None if the object is not in it.
    pub fn held(&self, object: &Object) -> Option<Object> {
        let is_under_prefix = object.name().name().starts_with(&self.prefix);
        is_under_prefix.then(|| self.selection.held(object.cut(self.detail)))?
    }
}

impl Selection {
    /// The namespaces that get a watch each, and so the only ones in which Reeve needs to list. None for one watch of all.
    pub fn watched_namespaces(&self) -> Option<&BTreeSet<String>> {
        self.namespaces.as_ref().filter(|names| names.len() <= MAX_WATCHED_NAMESPACES && !names.contains(""))
    }

    /// The namespace that a source can list and watch in place of the whole cluster.
    pub fn only_namespace(&self) -> Option<&str> {
        self.watched_namespaces().filter(|names| names.len() == 1)?.first().map(String::as_str)
    }

    /// Like [`Collection::held`], for an object as the source gives it.
    pub fn held(&self, object: Object) -> Option<Object> {
        if !self.has_namespace(object.name().namespace()) || !self.matches_labels(&object) {
            return None;
        }
        Some(match &self.shape {
            Shape::Uncut => object,
            // The text is a map that was parsed before, so cutting it can't fail.
            Shape::Fields(fields) => object.with_body(&fields.cut(object.body()).unwrap_or_default()),
            Shape::Name { label_keys } => stub(&object, label_keys),
        })
    }

    pub(crate) fn has_namespace(&self, namespace: &str) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(namespace))
    }

    pub(crate) fn matches_labels(&self, object: &Object) -> bool {
        self.labels.is_empty() || self.labels.matches(&object.meta().labels)
    }

    pub(crate) fn is_on_demand(&self) -> bool {
        matches!(self.shape, Shape::Name { .. })
    }
}

/// A tenant can make an object as large as it likes, but none of this.
fn stub(object: &Object, label_keys: &BTreeSet<String>) -> Object {
    let is_wanted = |text: &str| object.body().contains(text);
    if object.revision() > 0 && !is_wanted(OWNER_ANNOTATION) && !label_keys.iter().any(|key| is_wanted(key)) {
        return Object::named(object.name().clone(), object.revision());
    }
    let all = object.value()["metadata"].take();
    let pick = |from: &Value, key: &str| Some((key.to_owned(), from.get(key)?.clone()));
    let mut kept = json!({"labels": Value::from_iter(label_keys.iter().filter_map(|key| pick(&all["labels"], key)))});
    let mark = pick(&all["annotations"], OWNER_ANNOTATION);
    // With no revision, only its resourceVersion shows that it has changed.
    if mark.is_some() || object.revision() == 0 {
        let fields = ["uid", "resourceVersion", "creationTimestamp", "deletionTimestamp"];
        fields.into_iter().filter_map(|field| pick(&all, field)).for_each(|(field, value)| kept[field] = value);
        kept["annotations"] = Value::from_iter(mark);
    }
    object.with_body(&json!({"metadata": kept}).to_string())
}
