use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::ObjectRef;

/// The annotation in which the host records which unit owns an applied object.
pub const OWNER_ANNOTATION: &str = "reeve.dev/owner";
/// The label that names the plugin which owns an applied object.
pub const PLUGIN_LABEL: &str = "reeve.dev/plugin";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Apply,
    Create,
    Patch,
    Delete,
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        crate::Right::from(*self).fmt(f)
    }
}

/// An action's position in its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ActionId(pub usize);

/// One change that a plugin asks the host to make.
#[derive(Clone, PartialEq)]
pub struct Action {
    pub verb: Verb,
    pub target: ObjectRef,
    /// The host fills in `apiVersion`, `kind`, the name and the namespace from the target.
    pub body: Value,
    pub options: Options,
}

/// Every option but `after` applies only to `apply`. Paths are JSON pointers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<ActionId>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub retain: bool,
    /// A position in [`Work::parents`](crate::Work::parents).
    #[serde(rename = "orphanWith", skip_serializing_if = "Option::is_none")]
    pub orphan_with: Option<usize>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub adopt: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub supersede: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exact: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recreate: Vec<String>,
}

impl Action {
    /// Makes the object hold these fields, and owns it.
    pub fn apply(target: ObjectRef, body: Value) -> Self {
        Self::new(Verb::Apply, target, body)
    }

    /// Creates the object, which must not exist. The unit does not own it.
    pub fn create(target: ObjectRef, body: Value) -> Self {
        Self::new(Verb::Create, target, body)
    }

    /// Changes the object by a JSON merge patch. A patch of `status` alone goes to the status
    /// subresource if the kind has one.
    pub fn patch(target: ObjectRef, patch: Value) -> Self {
        Self::new(Verb::Patch, target, patch)
    }

    pub fn delete(target: ObjectRef) -> Self {
        Self::new(Verb::Delete, target, Value::Null)
    }

    /// A patch that takes the ownership marks off an object, so that it is never pruned. Put it in
    /// partial answers until the marks are gone.
    pub fn release(target: ObjectRef) -> Self {
        let metadata = json!({"annotations": {OWNER_ANNOTATION: null}, "labels": {PLUGIN_LABEL: null}});
        Self::patch(target, json!({"metadata": metadata}))
    }

    fn new(verb: Verb, target: ObjectRef, body: Value) -> Self {
        Self { verb, target, body, options: Options::default() }
    }

    /// Runs only once that earlier action has succeeded.
    #[must_use]
    pub fn after(mut self, earlier: ActionId) -> Self {
        self.options.after.push(earlier);
        self
    }

    /// Runs only once all of those earlier actions have succeeded.
    #[must_use]
    pub fn after_all(mut self, earlier: impl IntoIterator<Item = ActionId>) -> Self {
        self.options.after.extend(earlier);
        self
    }

    /// Never prunes the object.
    #[must_use]
    pub fn retain(mut self) -> Self {
        self.options.retain = true;
        self
    }

    /// Leaves the object in place if the unit at this position of [`Work::parents`](crate::Work::parents) goes. While
    /// that unit exists, the object is pruned as usual.
    #[must_use]
    pub fn orphan_with(mut self, ancestor: usize) -> Self {
        self.options.orphan_with = Some(ancestor);
        self
    }

    /// Takes ownership of the object even if it exists and is not this unit's.
    #[must_use]
    pub fn adopt(mut self) -> Self {
        self.options.adopt = true;
        self
    }

    /// On adoption, takes over the fields of this Kubernetes field manager, so that those which the
    /// body omits are removed.
    #[must_use]
    pub fn supersede(mut self, manager: impl Into<String>) -> Self {
        self.options.supersede.push(manager.into());
        self
    }

    /// Removes the keys of the map at this path that the body omits, whoever wrote them.
    #[must_use]
    pub fn exact(mut self, path: impl Into<String>) -> Self {
        self.options.exact.push(path.into());
        self
    }

    /// Deletes and recreates the object if it differs at this path. Use it for an immutable field.
    #[must_use]
    pub fn recreate_on(mut self, path: impl Into<String>) -> Self {
        self.options.recreate.push(path.into());
        self
    }
}

/// Leaves the body out, since it may hold secrets.
impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.target)
    }
}

/// How an action ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub verb: Verb,
    pub target: ObjectRef,
    pub code: Code,
    /// Why it failed; empty on success.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    Done,
    /// Nothing was sent, since nothing would have changed.
    Unchanged,
    /// An action that it came `after` failed, or the host is holding it back.
    Skipped,
    /// The object changed after the plugin read it.
    Stale,
    /// The object to create is already there.
    Exists,
    /// The object to patch, or its kind or namespace, is not there.
    Missing,
    /// The object to apply is not this unit's.
    Foreign,
    /// The source rejected it.
    Refused,
    /// The source gave no answer. The change may have been made.
    Unavailable,
}

impl Code {
    const NAMES: [(Self, &str); 9] = [
        (Self::Done, "done"),
        (Self::Unchanged, "unchanged"),
        (Self::Skipped, "skipped"),
        (Self::Stale, "stale"),
        (Self::Exists, "exists"),
        (Self::Missing, "missing"),
        (Self::Foreign, "foreign"),
        (Self::Refused, "refused"),
        (Self::Unavailable, "unavailable"),
    ];

    pub fn is_success(self) -> bool {
        matches!(self, Self::Done | Self::Unchanged)
    }

    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// A code that a newer host added reads as `Refused`: only failures are ever added.
    #[doc(hidden)]
    pub fn parse(name: &str) -> Self {
        Self::NAMES.iter().find(|(_, known)| *known == name).map_or(Self::Refused, |(code, _)| *code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_survives_its_name() {
        for (code, _) in Code::NAMES {
            assert_eq!(Code::parse(code.as_str()), code);
        }
    }

    #[test]
    fn an_unknown_code_is_a_failure() {
        assert!(!Code::parse("throttled").is_success());
    }
}
