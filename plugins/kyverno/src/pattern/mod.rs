//! Patterns, with their anchors and operators.
