//! A ClusterSecret as it is stored, and what can be wrong with one.

use reeve_sdk::{ReadError, prelude::*};

pub(crate) const CLUSTER_SECRET: Kind = Kind::kubernetes("clustersecret.io", "ClusterSecret");

/// The fields stay untyped until they are checked, so that a fault can name its field.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClusterSecret {
    pub metadata: Metadata,
    pub match_namespace: Value,
    pub avoid_namespaces: Value,
    pub r#type: Value,
    pub data: Value,
    pub status: Value,
    /// True if the host could not parse all of it.
    pub unreadable: Value,
}

impl ClusterSecret {
    /// The namespace in which a copy would be the source itself. It is found whatever else is wrong.
    pub(crate) fn own_source_namespace(&self) -> Option<&str> {
        let source = &self.data["valueFrom"]["secretKeyRef"];
        source["namespace"]
            .as_str()
            .filter(|namespace| source["name"] == self.metadata.name && names::is_dns_label(namespace))
    }
}

/// A list of strings, or none if the field is absent or null.
pub(crate) fn strings<'a>(field: &str, value: &'a Value) -> Result<Option<Vec<&'a str>>, Fault> {
    if value.is_null() {
        return Ok(None);
    }
    let strings = value.as_array().and_then(|items| items.iter().map(Value::as_str).collect());
    strings.map(Some).ok_or_else(|| Fault::invalid(field, "must be a list of strings"))
}

/// Why a ClusterSecret can't be copied at all. Its copies then stay as they are. It quotes no value.
#[derive(Debug)]
pub(crate) struct Fault {
    pub reason: &'static str,
    pub message: String,
}

impl Fault {
    pub(crate) fn invalid(field: &str, cause: impl AsRef<str>) -> Self {
        Self::new("Invalid", field, cause.as_ref())
    }

    pub(crate) fn missing(field: &str, cause: impl AsRef<str>) -> Self {
        Self::new("SourceMissing", field, cause.as_ref())
    }

    pub(crate) fn unreadable(field: &str, error: &ReadError) -> Self {
        let reason = if matches!(error, ReadError::Denied(_)) { "SourceNotGranted" } else { "SourceUnavailable" };
        Self::new(reason, field, &error.to_string())
    }

    fn new(reason: &'static str, field: &str, cause: &str) -> Self {
        Self { reason, message: format!("{field}: {cause}") }
    }
}
