//! Patterns, with their anchors and operators.

mod masked;
mod scalar;
pub(crate) mod wildcard;

pub(crate) use self::scalar::{is_range, matches_text_pattern};
