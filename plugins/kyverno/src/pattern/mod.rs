//! Patterns, with their anchors and operators.

mod masked;
pub(crate) mod wildcard;
