use std::collections::BTreeMap;

use reeve_contract::{OWNER_ANNOTATION, Object};
use serde::Deserialize;

/// An object's `metadata`. What is absent is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub deletion_timestamp: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Head {
    pub metadata: Metadata,
}

impl Metadata {
    pub fn of(object: &Object) -> serde_json::Result<Self> {
        object.parse().map(|head: Head| head.metadata)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Whether it bears an ownership mark. Whose the mark is, the host checks on an apply.
    pub fn is_marked(&self) -> bool {
        self.annotations.contains_key(OWNER_ANNOTATION)
    }
}
