//! Walks a pattern and an object together. Nothing is allocated unless they differ.

use std::fmt::{self, Display};

use serde_json::{Map, Value};

use super::{
    anchor::Anchor,
    node::{MapNode, Member, Node},
    wildcard::Glob,
};

/// Where and why an object doesn't match. It never holds the object's values, which may be secret.
#[derive(Debug, PartialEq)]
pub(crate) struct Mismatch {
    cause: Cause,
    /// With a slash after each key.
    path: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    Violation,
    Condition,
    Global,
    /// No item of a list, or no anchored key of a map, met its conditions.
    NothingApplies,
}

impl Mismatch {
    /// Whether the pattern doesn't apply to the object. Otherwise the object violates it.
    pub(crate) fn is_skip(&self) -> bool {
        self.cause != Cause::Violation
    }

    fn violation() -> Self {
        Self { cause: Cause::Violation, path: String::new() }
    }

    fn under(mut self, key: impl Display) -> Self {
        self.path = format!("{key}/{}", self.path);
        self
    }

    fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }
}

/// Such as `failed at path /spec/replicas/`.
impl Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.cause {
            Cause::Violation => "failed",
            Cause::Condition => "conditional anchor mismatch",
            Cause::Global => "global anchor mismatch",
            Cause::NothingApplies => "anchor mismatch",
        };
        write!(f, "{what} at path /{}", self.path)
    }
}

type Walked = Result<(), Mismatch>;

fn require(holds: bool) -> Walked {
    if holds { Ok(()) } else { Err(Mismatch::violation()) }
}

impl Node {
    /// An absent value is null.
    pub(super) fn check(&self, value: &Value) -> Walked {
        match (self, value) {
            (Self::Map(map), Value::Object(fields)) => map.check(fields),
            (Self::Scalar(scalar), Value::Array(items)) => require(items.iter().all(|item| scalar.matches(item))),
            (Self::Scalar(scalar), _) => require(scalar.matches(value)),
            (Self::EachItem(node), Value::Array(items)) => match &**node {
                Self::Scalar(_) => node.check(value),
                _ => check_items(items.iter().map(|item| node.check(item))),
            },
            (Self::Items(nodes), Value::Array(items)) if nodes.len() <= items.len() => {
                check_items(nodes.iter().zip(items).map(|(node, item)| node.check(item)))
            }
            (Self::SomeItem(nodes), Value::Array(items)) => {
                require(nodes.iter().all(|node| items.iter().any(|item| node.check(item).is_ok())))
            }
            (Self::Present, _) => require(!value.is_null()),
            _ => Err(Mismatch::violation()),
        }
    }
}

fn check_items(results: impl Iterator<Item = Walked>) -> Walked {
    let results = results.enumerate().map(|(index, result)| result.map_err(|mismatch| mismatch.under(index)));
    those_that_apply(results, Mismatch::is_skip)
}

/// Passes over what doesn't apply. If nothing applies, neither does the whole.
fn those_that_apply(results: impl Iterator<Item = Walked>, is_passed_over: fn(&Mismatch) -> bool) -> Walked {
    let mut first_skip = None;
    let mut has_applied = false;
    for result in results {
        match result {
            Ok(()) => has_applied = true,
            Err(mismatch) if is_passed_over(&mismatch) => _ = first_skip.get_or_insert(mismatch),
            Err(mismatch) => return Err(mismatch),
        }
    }
    match first_skip {
        Some(skip) if !has_applied => Err(skip.because(Cause::NothingApplies)),
        _ => Ok(()),
    }
}

impl MapNode {
    fn check(&self, fields: &Map<String, Value>) -> Walked {
        self.conditions.iter().try_for_each(|member| member.check(fields))?;
        // A condition that is met counts as an anchor that applies.
        let met = self.conditions.iter().map(|_| Ok(()));
        let anchored = met.chain(self.anchored.iter().map(|member| member.check(fields)));
        // A global anchor stops this map. To the maps around it, that is like any other skip.
        those_that_apply(anchored, |mismatch| matches!(mismatch.cause, Cause::Condition | Cause::NothingApplies))
            .map_err(|mismatch| if mismatch.is_skip() { mismatch.because(Cause::NothingApplies) } else { mismatch })?;
        self.others.iter().try_for_each(|member| member.check(fields))
    }
}

impl Member {
    /// Of the keys that a wildcard matches, Kyverno checks one at random. Here one is enough to meet a condition, and
    /// all must meet a demand, so that an extra label can't hide another.
    fn check(&self, fields: &Map<String, Value>) -> Walked {
        if let Glob::Exact(key) = &self.key {
            return self.check_field(key, fields.get(key));
        }
        let found = fields.iter().filter(|(key, _)| self.key.matches(key));
        let results = found.map(|(key, value)| self.check_field(key, Some(value)));
        let combined = match self.anchor {
            Some(Anchor::Conditional | Anchor::Global) => results.reduce(Result::or),
            _ => results.reduce(Result::and),
        };
        combined.unwrap_or_else(|| self.check_field(self.key.text(), None))
    }

    fn check_field(&self, key: &str, value: Option<&Value>) -> Walked {
        let result = match (self.anchor, value) {
            // Kyverno names the map that lacks the key.
            (None, _) if matches!(self.node, Node::Present) => return self.node.check(value.unwrap_or(&Value::Null)),
            (None, _) => self.node.check(value.unwrap_or(&Value::Null)),
            (Some(Anchor::Conditional), None) => Err(Mismatch::violation().because(Cause::Condition)),
            (Some(_), None) => Ok(()),
            (Some(Anchor::Conditional), Some(value)) => {
                self.node.check(value).map_err(|it| it.because(Cause::Condition))
            }
            (Some(Anchor::Global), Some(value)) => self.node.check(value).map_err(|it| it.because(Cause::Global)),
            (Some(Anchor::Negation), Some(_)) => Err(Mismatch::violation()),
            (Some(_), Some(value)) => self.node.check(value),
        };
        result.map_err(|mismatch| mismatch.under(key))
    }
}
