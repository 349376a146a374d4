//! The larger results, as text.

pub(crate) mod backtest;
pub(crate) mod denials;
pub(crate) mod graph;
pub(crate) mod junit;
pub(crate) mod planned_changes;
pub(crate) mod progress;
pub(crate) mod sarif;
pub(crate) mod violations;
