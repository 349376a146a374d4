//! How a rule's evaluation ends, unless it ends in an [`Error`](crate::error::Error).

use serde_json::Value;

/// What a rule that validates says of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Pass,
    /// With Kyverno's message.
    Fail(String),
    /// The rule matches, but turns out not to apply, for this reason.
    Skip(String),
}

/// What a rule that mutates makes of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Mutated {
    /// The whole object, which differs from the one that was given.
    Changed(Value),
    /// The rule doesn't apply or has nothing to change, for this reason.
    Skip(String),
}
