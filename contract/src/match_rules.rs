//! The part of a description that says which decisions a plugin is asked for.

use serde::{Deserialize, Serialize};

use crate::{AdmissionPhase, KUBERNETES, is_default};

/// The index key under which an authorizer stores the users and groups that it knows of, each as
/// `user:NAME` or `group:NAME`. `reeve who-can` asks about those.
pub const SUBJECTS_KEY: &str = "reeve.dev/subjects";

/// The plugin's `authorize` hook is asked every question of this domain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Authorizes {
    pub domain: String,
    /// It may allow as well as deny, which needs a grant.
    pub allows: bool,
}

impl Default for Authorizes {
    fn default() -> Self {
        Self::domain(KUBERNETES)
    }
}

impl Authorizes {
    pub fn domain(domain: impl Into<String>) -> Self {
        Self { domain: domain.into(), allows: false }
    }

    #[must_use]
    pub fn and_allows(self) -> Self {
        Self { allows: true, ..self }
    }
}

/// The plugin's `admit` hook is asked about these writes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Admits {
    pub domain: String,
    /// The API group, or `*`.
    pub group: String,
    /// The API version in which objects are shown, or `*` for the one in which each was sent.
    pub version: String,
    /// Plurals. `*` leaves out subresources, `pods/*` is pods and theirs, and `*/*` is everything.
    pub resources: Vec<String>,
    /// Any of `CREATE`, `UPDATE`, `DELETE` and `CONNECT`.
    pub operations: Vec<String>,
    /// If it names any, the rule is only for the objects in these namespaces.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// In audits, a rule for pods also covers the pod templates of workloads.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub pod_templates: bool,
    /// It is for audits and offline checks, and no request is sent for it.
    #[serde(skip_serializing_if = "is_default")]
    pub audit_only: bool,
    /// Its mutations are asked for in a call of their own, which no later change to the object repeats.
    #[serde(skip_serializing_if = "is_default")]
    pub once: bool,
    /// If none, it is for both.
    #[serde(skip_serializing_if = "is_default")]
    pub phase: Option<AdmissionPhase>,
}

impl Default for Admits {
    fn default() -> Self {
        Self::writes("", [""; 0])
    }
}

impl Admits {
    /// Creates and updates of these resources in Kubernetes.
    pub fn writes(group: impl Into<String>, resources: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            domain: KUBERNETES.into(),
            group: group.into(),
            version: "*".into(),
            resources: resources.into_iter().map(Into::into).collect(),
            operations: vec!["CREATE".into(), "UPDATE".into()],
            namespaces: Vec::new(),
            pod_templates: true,
            audit_only: false,
            once: false,
            phase: None,
        }
    }

    #[must_use]
    pub fn operations(self, operations: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { operations: operations.into_iter().map(Into::into).collect(), ..self }
    }

    #[must_use]
    pub fn in_namespaces(self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { namespaces: namespaces.into_iter().map(Into::into).collect(), ..self }
    }

    pub fn includes_namespace(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|named| named == namespace)
    }

    #[must_use]
    pub fn version(self, version: impl Into<String>) -> Self {
        Self { version: version.into(), ..self }
    }

    #[must_use]
    pub fn domain(self, domain: impl Into<String>) -> Self {
        Self { domain: domain.into(), ..self }
    }

    #[must_use]
    pub fn no_pod_templates(self) -> Self {
        Self { pod_templates: false, ..self }
    }

    #[must_use]
    pub fn audit_only(self) -> Self {
        Self { audit_only: true, ..self }
    }

    #[must_use]
    pub fn once(self) -> Self {
        Self { once: true, ..self }
    }

    #[must_use]
    pub fn only_in(self, phase: AdmissionPhase) -> Self {
        Self { phase: Some(phase), ..self }
    }
}
