//! One object that a rule generates.

use reeve_sdk::{Kind, OWNER_ANNOTATION, ObjectRef, PLUGIN_LABEL, ValueExt};
use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    objects,
};

/// The prefix of the labels by which Kyverno ties an object to its policy, trigger and source.
pub(crate) const KYVERNO_LABELS: &str = "generate.kyverno.io/";
/// The prefix of this plugin's own labels and annotations, which no policy may write.
pub(crate) const OWN_PREFIX: &str = "kyverno.reeve.dev/";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(crate) struct Downstream {
    pub target: ObjectRef,
    /// Its `metadata` is a map, and its labels and annotations are maps or absent.
    pub object: Value,
    /// What it is a clone of, with that object's UID.
    pub source: Option<(ObjectRef, String)>,
}

impl Downstream {
    /// The target says what the object is and where it goes, whatever `data` says.
    pub(crate) fn new(target: ObjectRef, api_version: &str, data: Value) -> Result<Self> {
        let mut object = if data.is_null() { json!({}) } else { data };
        for path in ["", "metadata", "metadata.labels", "metadata.annotations"] {
            if !matches!(object.at(path), Value::Null | Value::Object(_)) {
                let what = if path.is_empty() { "the data" } else { path };
                return Err(Error::Invalid(format!("{what} of {target} is not a map")));
            }
        }
        object["apiVersion"] = api_version.into();
        object["kind"] = target.kind.name.as_ref().into();
        object["metadata"]["name"] = target.name.as_str().into();
        object["metadata"]["namespace"] = target.namespace.as_str().into();
        keep(&mut object, "/metadata", |field| field != "namespace" || !target.namespace.is_empty());
        // A rule may copy all the labels of an object that was itself generated.
        let is_written_for_it = |key: &str| [KYVERNO_LABELS, OWN_PREFIX].iter().any(|prefix| key.starts_with(prefix));
        keep(&mut object, "/metadata/labels", |key| key != PLUGIN_LABEL && !is_written_for_it(key));
        keep(&mut object, "/metadata/annotations", |key| key != OWNER_ANNOTATION && !key.starts_with(OWN_PREFIX));
        Ok(Self { target, object, source: None })
    }

    pub(crate) fn clone_of(source: ObjectRef, object: Value, target: ObjectRef) -> Result<Self> {
        objects::check_readable(&source, &object)?;
        // No ConfigMap is masked unless the operator asks for it, and one may well hold such a value.
        if source.kind != Kind::CONFIG_MAP && objects::is_masked(&object) {
            return Err(Error::Read(format!("{source} is masked, since the plugin may not `reveal` it")));
        }
        let (api_version, uid) = (object["apiVersion"].text().to_owned(), object.at("metadata.uid").text().to_owned());
        let mut copy = cleaned(object);
        // An owner must be in the namespace of what it owns.
        keep(&mut copy, "/metadata", |field| field != "ownerReferences" || source.namespace == target.namespace);
        Ok(Self { source: Some((source, uid)), ..Self::new(target, &api_version, copy)? })
    }
}

/// Without what belongs to that one object, and not to a copy of it.
pub(crate) fn cleaned(mut object: Value) -> Value {
    keep(&mut object, "", |field| field != "status");
    keep(&mut object, "/metadata", |field| {
        matches!(field, "name" | "namespace" | "labels" | "annotations" | "ownerReferences")
    });
    keep(&mut object, "/metadata/annotations", |key| key != LAST_APPLIED);
    object
}

fn keep(object: &mut Value, pointer: &str, is_kept: impl Fn(&str) -> bool) {
    if let Some(map) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        map.retain(|key, _| is_kept(key));
    }
}
