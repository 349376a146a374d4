//! The larger results, as text.

pub(crate) mod denials;
pub(crate) mod graph;
pub(crate) mod planned_changes;
pub(crate) mod progress;
