//! The `extra` of a review.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Review, is_default};

/// What a request came with, beyond the fields of the [`Review`]. Fields that it does not know are skipped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReviewExtra {
    /// The user's.
    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,
    /// What the authenticator said of the user.
    #[serde(skip_serializing_if = "is_default")]
    pub extra: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub dry_run: bool,
    /// Such as `CreateOptions`.
    #[serde(skip_serializing_if = "is_default")]
    pub options: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub request_uid: String,
    /// Of the object as it is shown.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: Option<GroupVersionKind>,
    #[serde(skip_serializing_if = "is_default")]
    pub resource: Option<GroupVersionResource>,
    /// Of the object as it was sent, before any conversion.
    #[serde(skip_serializing_if = "is_default")]
    pub request_kind: Option<GroupVersionKind>,
    #[serde(skip_serializing_if = "is_default")]
    pub request_resource: Option<GroupVersionResource>,
    #[serde(skip_serializing_if = "is_default")]
    pub request_sub_resource: String,
    #[serde(skip_serializing_if = "is_default")]
    pub phase: Option<AdmissionPhase>,
    /// This is the call for the rules that say [`once`](crate::Admits::once).
    #[serde(skip_serializing_if = "is_default")]
    pub once: bool,
    /// The engine itself makes this create or update, for one of its plugins.
    #[serde(skip_serializing_if = "is_default")]
    pub own: bool,
    /// The object is already stored, and no request is behind the review.
    #[serde(skip_serializing_if = "is_default")]
    pub audit: bool,
    /// A command asks, and no API server applies its own policies.
    #[serde(skip_serializing_if = "is_default")]
    pub offline: bool,
    /// The object is a pod that Reeve made from a workload's template.
    #[serde(skip_serializing_if = "is_default")]
    pub pod_template: bool,
    /// The policies that must not mutate this object. The host itself applies exemptions to results.
    #[serde(skip_serializing_if = "is_default")]
    pub exempt: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AdmissionPhase {
    /// The plugin is asked for its patch.
    Mutate,
    /// The object is final, and a patch is ignored.
    Validate,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupVersionKind {
    pub group: String,
    pub version: String,
    pub kind: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupVersionResource {
    pub group: String,
    pub version: String,
    /// The plural.
    pub resource: String,
}

impl Review {
    /// Parses its `extra`.
    pub fn extras(&self) -> serde_json::Result<ReviewExtra> {
        self.extra.as_deref().map_or_else(|| Ok(ReviewExtra::default()), serde_json::from_str)
    }

    #[must_use]
    pub fn with_extras(self, extras: &ReviewExtra) -> Self {
        Self { extra: serde_json::to_string(extras).ok(), ..self }
    }
}
