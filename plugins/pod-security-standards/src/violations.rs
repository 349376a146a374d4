//! What is wrong with a pod, field by field.

use std::fmt;

use crate::pod::Place;

/// It displays as a sentence, such as `spec.hostPID must not be true`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// A path within the pod.
    pub field: String,
    /// What the standard demands of that field.
    pub demand: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.field, self.demand)
    }
}

#[derive(Default)]
pub(crate) struct Violations(pub Vec<Violation>);

impl Violations {
    pub(crate) fn add(&mut self, at: Place, field: impl fmt::Display, demand: impl fmt::Display) {
        self.0.push(Violation { field: format!("{at}.{field}"), demand: demand.to_string() });
    }
}
