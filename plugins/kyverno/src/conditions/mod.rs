//! The conditions of `preconditions` and `deny`.
