//! A ClusterSecret as it is stored. While it has a fault, its copies stay as they are.

use std::collections::BTreeMap;

use reeve_sdk::prelude::*;
use serde_json::value::RawValue;

pub(crate) const CLUSTER_SECRET: Kind = Kind::kubernetes("clustersecret.io", "ClusterSecret");
/// The ClusterSecret operator put this on each ClusterSecret, and is no longer there to take it off.
pub(crate) const OLD_FINALIZER: &str = "kopf.zalando.org/KopfFinalizerMarker";
/// As a selector or as the one entry of `keys`.
pub(crate) const EVERYTHING: &str = "*";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The field of status in which the ClusterSecret operator listed the namespaces with a copy, as Reeve still does.
pub(crate) const SYNCED_FIELD: &str = "create_fn";

type Fields = BTreeMap<String, Box<RawValue>>;

/// The fields stay untyped until they are checked, so that a fault can name its field.
#[derive(Deserialize)]
#[serde(try_from = "Fields")]
pub(crate) struct ClusterSecret {
    pub metadata: Metadata,
    /// None if it is absent, which means all. Null is a mistake.
    pub match_namespace: Option<Value>,
    /// None if it is absent or null.
    pub avoid_namespaces: Option<Value>,
    pub r#type: Value,
    pub data: Value,
    /// Without [`SYNCED_FIELD`], which may have thousands of names and is never read back.
    pub status: Value,
    lists_synced: bool,
    /// True if the host could not parse all of it.
    pub unreadable: Value,
    pub unknown_fields: Vec<String>,
}

impl TryFrom<Fields> for ClusterSecret {
    type Error = serde_json::Error;

    fn try_from(mut fields: Fields) -> serde_json::Result<Self> {
        let parse = |raw: Box<RawValue>| serde_json::from_str::<Value>(raw.get());
        let status = fields.remove("status").and_then(|raw| serde_json::from_str::<Fields>(raw.get()).ok());
        let mut status = status.unwrap_or_default();
        let lists_synced = status.remove(SYNCED_FIELD).is_some_and(|raw| raw.get().starts_with('{'));
        let status = status.into_iter().map(|(field, raw)| Ok((field, parse(raw)?)));
        let mut take = |field: &str| fields.remove(field).map(parse).transpose();
        Ok(Self {
            metadata: take("metadata")?.map(serde_json::from_value).transpose()?.unwrap_or_default(),
            match_namespace: take("matchNamespace")?,
            avoid_namespaces: take("avoidNamespaces")?.filter(|list| !list.is_null()),
            r#type: take("type")?.unwrap_or_default(),
            data: take("data")?.unwrap_or_default(),
            status: status.collect::<serde_json::Result<_>>()?,
            lists_synced,
            unreadable: take("unreadable")?.unwrap_or_default(),
            unknown_fields: fields
                .keys()
                .filter(|field| !["apiVersion", "kind"].contains(&field.as_str()))
                .cloned()
                .collect(),
        })
    }
}

impl ClusterSecret {
    /// Null if there is none.
    pub(crate) fn secret_key_ref(&self) -> &Value {
        &self.data["valueFrom"]["secretKeyRef"]
    }

    /// The manifest that `kubectl apply` was last given, before the API server dropped nulls and unknown fields.
    pub(crate) fn as_last_applied(&self) -> Option<Self> {
        serde_json::from_str(self.metadata.annotation(LAST_APPLIED)?).ok()
    }

    /// The ClusterSecret operator has handled it, and Reeve has yet to end a fan-out for it.
    pub(crate) fn is_being_taken_over(&self) -> bool {
        let was_handled = self.metadata.has_finalizer(OLD_FINALIZER) || self.lists_synced;
        was_handled && self.status["targets"].is_null()
    }

    /// The namespace in which a copy would be the source itself. It is found whatever else is wrong.
    pub(crate) fn own_source_namespace(&self) -> Option<&str> {
        let source = self.secret_key_ref();
        source["namespace"]
            .as_str()
            .filter(|namespace| source["name"] == self.metadata.name && names::is_dns_label(namespace))
    }
}
