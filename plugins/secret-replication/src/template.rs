//! What every copy of one ClusterSecret has in common.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use reeve_sdk::prelude::*;

use crate::{
    cluster_secret::{ClusterSecret, Fault},
    data::{Data, Origin},
};

pub(crate) const CREATED_BY: (&str, &str) = ("clustersecret.io/created-by", "ClusterSecrets");
const COPY_LABEL: (&str, &str) = ("clustersecret.io", "true");

/// These steer Reeve or kubectl, and would do so on a copy too.
const NEVER_INHERITED: [&str; 2] = ["reeve.dev/", "applyset.kubernetes.io/"];
/// Under these, tools keep the whole ClusterSecret, its data included.
const ANNOTATIONS_NOT_INHERITED: [&str; 4] =
    ["kopf.zalando.org", "kubectl.kubernetes.io", "kapp.k14s.io/original", "objectset.rio.cattle.io/applied"];

#[derive(Serialize, Deserialize)]
pub(crate) struct Template {
    pub r#type: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub origin: Origin,
    /// Of all the above.
    hash: u64,
}

impl Template {
    /// Where it is filed in the index.
    pub(crate) fn key(name: &str) -> String {
        format!("template/{name}")
    }

    pub(crate) fn new(parent: &ClusterSecret, blocked_labels: &[String]) -> Result<Self, Fault> {
        if parent.unreadable == true {
            return Err(Fault::invalid("the ClusterSecret", "is nested too deeply to be read"));
        }
        let r#type = match &parent.r#type {
            Value::String(name) if !name.is_empty() => name.clone(),
            Value::String(_) | Value::Null => "Opaque".into(),
            _ => return Err(Fault::invalid("type", "must be a string")),
        };
        let labels = inherit(&parent.metadata.labels, blocked_labels, COPY_LABEL);
        let annotations = inherit(&parent.metadata.annotations, &ANNOTATIONS_NOT_INHERITED, CREATED_BY);
        let origin = Origin::new(parent)?;
        Ok(Self { hash: hash((&r#type, &labels, &annotations, &origin)), r#type, labels, annotations, origin })
    }

    /// Changes whenever the content of the copies may have.
    pub(crate) fn edition(&self, data: &Data) -> u64 {
        hash((self.hash, &data.revisions))
    }
}

fn inherit(all: &BTreeMap<String, String>, blocked: &[impl AsRef<str>], own: (&str, &str)) -> BTreeMap<String, String> {
    let is_blocked =
        |key: &str| blocked.iter().map(AsRef::as_ref).chain(NEVER_INHERITED).any(|start| key.starts_with(start));
    let mut inherited = all.clone();
    inherited.retain(|key, _| !is_blocked(key));
    inherited.insert(own.0.into(), own.1.into());
    inherited
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
