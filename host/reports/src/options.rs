//! What the operator chooses.

#[derive(Clone)]
pub struct Options {
    /// The name of each report.
    pub installation: String,
    /// A ClusterRole that owns the reports.
    pub owner: Option<String>,
}
