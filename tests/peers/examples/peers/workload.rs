//! The RBAC objects that Reeve was given, and the requests that it was asked.

use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub(crate) struct Workload {
    pub roles: Vec<Role>,
    pub bindings: Vec<Binding>,
    pub requests: Vec<Request>,
}

#[derive(Deserialize)]
pub(crate) struct Role {
    pub metadata: Metadata,
    pub rules: Vec<Rule>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rule {
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    pub verbs: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Binding {
    pub metadata: Metadata,
    pub role_ref: Named,
    pub subjects: Vec<Named>,
}

#[derive(Deserialize)]
pub(crate) struct Metadata {
    pub namespace: String,
    pub name: String,
}

#[derive(Deserialize)]
pub(crate) struct Named {
    pub name: String,
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Request {
    pub user: String,
    pub verb: String,
    pub group: String,
    pub resource: String,
    pub namespace: String,
    /// The right answer, which no peer is shown.
    #[serde(skip_serializing)]
    pub allowed: bool,
}
