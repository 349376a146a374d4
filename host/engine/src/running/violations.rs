//! How an operator asks for some of the violations that the reports list.

use reeve_core::Reference;
use serde::{Deserialize, Serialize};

use super::filter::Facets;

/// An empty field filters nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct ViolationQuery {
    /// Words to search for.
    pub q: String,
    pub namespace: String,
    pub policy: String,
    pub result: String,
    pub severity: String,
    pub kind: String,
    pub offset: usize,
    pub limit: usize,
}

impl ViolationQuery {
    pub const MAX_LIMIT: usize = 500;
}

impl Default for ViolationQuery {
    fn default() -> Self {
        let (q, namespace, policy, result, severity, kind) = Default::default();
        Self { q, namespace, policy, result, severity, kind, offset: 0, limit: 100 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Violations {
    /// The engine keeps no reports.
    Off,
    /// Nothing has been audited yet.
    Waiting,
    Listed(ViolationPage),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ViolationPage {
    /// Every object has been judged.
    pub current: bool,
    pub total: usize,
    pub matching: usize,
    pub offset: usize,
    pub facets: Facets,
    /// In the order of namespace, policy, kind and name.
    pub rows: Vec<ViolationRow>,
}

/// One result of a report.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ViolationRow {
    /// None for an error that is about a whole kind.
    pub object: Option<Reference>,
    pub plugin: String,
    /// With its plugin.
    pub policy: String,
    pub rule: String,
    /// `fail`, `warn`, `error` or `exempt`.
    pub result: String,
    pub mode: String,
    pub message: String,
    pub severity: String,
    pub category: String,
    pub exemption: String,
    /// The kind of the object that has it, if that is something which `object` controls.
    pub found_in: String,
}

/// The audit that is under way.
pub trait ViolationList: Send + Sync {
    /// It takes time in proportion to the violations.
    fn find(&self, query: &ViolationQuery) -> Violations;
}
