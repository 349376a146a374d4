//! The operators, and what they work on.

use std::cmp::Ordering;

use reeve_sdk::{Fault, Field};
use serde_json::Value;

use super::{
    comparison,
    membership::{self, Quantifier},
};
use crate::pattern::wildcard;

#[derive(Clone, Copy, Debug)]
pub(super) enum Operator {
    Equals,
    NotEquals,
    In(Quantifier),
    /// The opposite of `In` with this quantifier, so `AnyNotIn` has `All`.
    NotIn(Quantifier),
    Order(fn(Ordering) -> bool),
    DurationOrder(fn(Ordering) -> bool),
}

const OPERATORS: [(&str, Operator); 18] = [
    ("Equals", Operator::Equals),
    ("Equal", Operator::Equals),
    ("NotEquals", Operator::NotEquals),
    ("NotEqual", Operator::NotEquals),
    ("AnyIn", Operator::In(Quantifier::Any)),
    ("AllIn", Operator::In(Quantifier::All)),
    ("In", Operator::In(Quantifier::Subset)),
    ("AllNotIn", Operator::NotIn(Quantifier::Any)),
    ("AnyNotIn", Operator::NotIn(Quantifier::All)),
    ("NotIn", Operator::NotIn(Quantifier::Subset)),
    ("GreaterThan", Operator::Order(Ordering::is_gt)),
    ("GreaterThanOrEquals", Operator::Order(Ordering::is_ge)),
    ("LessThan", Operator::Order(Ordering::is_lt)),
    ("LessThanOrEquals", Operator::Order(Ordering::is_le)),
    ("DurationGreaterThan", Operator::DurationOrder(Ordering::is_gt)),
    ("DurationGreaterThanOrEquals", Operator::DurationOrder(Ordering::is_ge)),
    ("DurationLessThan", Operator::DurationOrder(Ordering::is_lt)),
    ("DurationLessThanOrEquals", Operator::DurationOrder(Ordering::is_le)),
];

impl Operator {
    pub(super) fn compile(field: &Field) -> Result<Self, Fault> {
        let name = field.required_text()?;
        let found = OPERATORS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let unknown = || field.invalid(format_args!("must be one of {}", OPERATORS.map(|(name, _)| name).join(", ")));
        found.map(|(_, operator)| operator).ok_or_else(unknown)
    }

    pub(super) fn is_negated(self) -> bool {
        matches!(self, Self::NotEquals | Self::NotIn(_))
    }

    /// Operands that can't be compared meet neither an operator nor its opposite.
    pub(super) fn holds(self, key: &Operand, value: &Operand) -> bool {
        let answer = match self {
            Self::Equals | Self::NotEquals => comparison::equals(key.value, value),
            Self::In(quantifier) | Self::NotIn(quantifier) => membership::is_in(key, value, quantifier),
            Self::Order(is_wanted) => comparison::order(key.value, value.value).map(is_wanted),
            Self::DurationOrder(is_wanted) => comparison::order_of_durations(key.value, value.value).map(is_wanted),
        };
        answer == Some(!self.is_negated())
    }
}

pub(super) struct Operand<'a> {
    pub value: &'a Value,
    /// Whether the wildcards in one of its strings count. It is asked only where they would match.
    pub is_pattern: &'a dyn Fn(&str) -> bool,
}

impl Operand<'_> {
    /// `own` is one of its strings.
    pub(super) fn matches(&self, own: &str, other: &str) -> bool {
        own == other || (own.contains(['*', '?']) && wildcard::matches(own, other) && (self.is_pattern)(own))
    }
}
