//! A rule's `context` entries.
