//! How policies are filed in the plugin's index. The host puts a policy's last good version there in place of a
//! broken one, so every other hook reads policies from here and never from the objects.

use reeve_sdk::{Context, Kind, ObjectRef, Observation, ReadError, ValueExt};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::kinds::{self, FILES};

const NULL_FIELDS: &str = "reeve.dev/null-fields";
const EXCEPTIONS: &str = "exceptions";
const IGNORED_EXCEPTIONS: &str = "exceptions/ignored";

/// An [`ObjectRef`] that can be stored.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub source: String,
    /// As kubectl spells it.
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// A policy or an exception, without what can change while its meaning stays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Filed {
    pub origin: Origin,
    pub uid: String,
    pub manifest: Value,
}

impl Origin {
    pub(crate) fn of(object: &ObjectRef) -> Self {
        let ObjectRef { kind, namespace, name } = object.clone();
        Self { kind: kind.qualified(), source: kind.source.into(), namespace, name }
    }

    pub(crate) fn kind(&self) -> Kind {
        Kind::parse(&self.source, &self.kind)
    }

    pub(crate) fn reference(&self) -> ObjectRef {
        self.kind().at(&self.namespace, &self.name)
    }

    pub(crate) fn is_file(&self) -> bool {
        self.source == FILES
    }

    /// The namespace to which a policy of a namespaced kind is confined. As for kubectl, a file that names none is
    /// in `default`.
    pub(crate) fn confinement(&self) -> Option<&str> {
        let namespace = if self.namespace.is_empty() { "default" } else { &self.namespace };
        kinds::own(&self.kind()).is_some_and(|own| own.is_namespaced).then_some(namespace)
    }

    /// `NAME` or `NAMESPACE/NAME`, as results and exceptions name a policy.
    pub(crate) fn key(&self) -> String {
        match self.confinement() {
            Some(namespace) => format!("{namespace}/{}", self.name),
            None => self.name.clone(),
        }
    }

    /// It is the same for a file and for the cluster's object that the file hides.
    pub(crate) fn index_key(&self, prefix: &str) -> String {
        format!("{prefix}/{}/{}", self.kind, self.key())
    }
}

impl Filed {
    pub(crate) fn new(reference: &ObjectRef, object: &Value) -> Self {
        let origin = Origin::of(reference);
        let has_meaning = |key: &str| key.contains("kyverno.io/") && !key.ends_with("/description");
        let annotations = object.at("metadata.annotations").entries().filter(|(key, _)| has_meaning(key));
        let annotations = Map::from_iter(annotations.map(|(key, value)| (key.clone(), value.clone())));
        let mut metadata = json!({"name": origin.name, "annotations": annotations});
        if let Some(namespace) = origin.confinement() {
            metadata["namespace"] = namespace.into();
        }
        let mut manifest = json!({
            "apiVersion": object["apiVersion"], "kind": reference.kind.name, "metadata": metadata, "spec": object["spec"],
        });
        if origin.is_file() {
            restore_nulls(&mut manifest, object.at("metadata.annotations")[NULL_FIELDS].text());
        }
        Self { origin, uid: object.at("metadata.uid").text().into(), manifest }
    }

    pub(crate) fn as_policy(&self) -> serde_json::Result<Observation> {
        Observation::default().entry(self.origin.index_key("policy"), self)
    }

    pub(crate) fn as_exception(&self) -> serde_json::Result<Observation> {
        Observation::default().entry(EXCEPTIONS, self)
    }

    pub(crate) fn as_ignored_exception(&self) -> serde_json::Result<Observation> {
        Observation::default().entry(IGNORED_EXCEPTIONS, &self.origin)
    }
}

/// The source `files` drops null fields, and lists them. In a pattern or a patch a null has a meaning.
fn restore_nulls(manifest: &mut Value, listed: &str) {
    let pointers: Vec<String> = serde_json::from_str(listed).unwrap_or_default();
    for (parent, key) in pointers.iter().filter_map(|pointer| pointer.rsplit_once('/')) {
        if let Some(Value::Object(fields)) = manifest.pointer_mut(parent) {
            fields.entry(key.replace("~1", "/").replace("~0", "~")).or_insert(Value::Null);
        }
    }
}

/// One policy, or the file that hides it. Unlike a list, this doesn't depend on other policies.
pub(crate) fn find(cx: &Context, origin: &Origin) -> Result<Option<Filed>, ReadError> {
    Ok(filed(cx, &origin.index_key("policy"))?.pop())
}

/// The exceptions of both API groups that are honoured.
pub(crate) fn exceptions(cx: &Context) -> Result<Vec<Filed>, ReadError> {
    filed(cx, EXCEPTIONS)
}

pub(crate) fn ignored_exceptions(cx: &Context) -> Result<Vec<Origin>, ReadError> {
    cx.lookup(IGNORED_EXCEPTIONS)
}

fn filed(cx: &Context, key: &str) -> Result<Vec<Filed>, ReadError> {
    Ok(in_force(cx.lookup(key)?, |filed: &Filed| &filed.origin))
}

/// In the order of kind and name. A file hides the cluster's object of the same kind and name.
pub(crate) fn in_force<T>(mut all: Vec<T>, origin: impl Fn(&T) -> &Origin) -> Vec<T> {
    all.sort_by_cached_key(|item| (origin(item).index_key(""), !origin(item).is_file()));
    all.dedup_by_key(|item| origin(item).index_key(""));
    all
}
