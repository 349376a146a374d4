//! Mutation of the existing objects that a rule's `targets` name.
