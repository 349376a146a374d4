//! The policies and rules that are written in CEL.
