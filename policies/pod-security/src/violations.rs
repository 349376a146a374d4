//! What is wrong with a pod, field by field.

use std::fmt;

use crate::pod::Place;

pub(crate) struct Violations {
    path_to_pod: &'static str,
    /// Field paths, each with what the standard demands of it.
    found: Vec<(String, String)>,
}

impl Violations {
    pub(crate) fn under(path_to_pod: &'static str) -> Self {
        Self { path_to_pod, found: Vec::new() }
    }

    pub(crate) fn add(&mut self, at: Place, field: impl fmt::Display, demand: impl fmt::Display) {
        self.found.push((format!("{}{at}.{field}", self.path_to_pod), demand.to_string()));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.found.is_empty()
    }
}

impl fmt::Display for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sentences: Vec<_> = self.found.iter().map(|(path, demand)| format!("{path} {demand}")).collect();
        f.write_str(&sentences.join("; "))
    }
}
