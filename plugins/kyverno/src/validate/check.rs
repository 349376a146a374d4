//! `pattern`, `anyPattern`, `deny`, and the `foreach` that may hold any of them.

use reeve_sdk::{Fault, Field};
use serde_json::Value;

use super::message::Message;
use crate::{
    conditions::Conditions,
    context::Need,
    error::{Error, Result},
    foreach::{Element, Loop, elements, only_one},
    outcome::Outcome,
    pattern::Pattern,
    variables::Scope,
};

const IN_A_LOOP: [&str; 4] = ["pattern", "anyPattern", "deny", "foreach"];

pub(super) enum Check {
    Pattern(Pattern),
    AnyPattern(Vec<Pattern>),
    Deny(Conditions),
    ForEach(Vec<ForEach>),
}

pub(super) struct ForEach {
    each: Loop,
    /// Whether patterns are matched against the element. If it is unset, they are when the element is a map.
    element_scope: Option<bool>,
    check: Check,
}

impl Check {
    /// `name` is the field's key.
    pub(super) fn compile(name: &str, field: &Field, nesting: usize) -> Result<Self, Fault> {
        Ok(match name {
            "pattern" => Self::Pattern(Pattern::compile(field)?),
            "anyPattern" => Self::AnyPattern(field.items()?.iter().map(Pattern::compile).collect::<Result<_, _>>()?),
            "deny" => {
                field.expect_only(&["conditions"])?;
                Self::Deny(Conditions::compile(&field.get("conditions"))?)
            }
            _ => {
                let loops = field.items()?.into_iter().map(|entry| ForEach::compile(&entry, nesting));
                Self::ForEach(loops.collect::<Result<_, _>>()?)
            }
        })
    }

    pub(super) fn needs(&self) -> Vec<Need> {
        let Self::ForEach(loops) = self else { return Vec::new() };
        loops.iter().flat_map(|it| it.each.needs().chain(it.check.needs())).collect()
    }

    /// `subject` is what patterns are matched against.
    pub(super) fn evaluate(&self, scope: &Scope, subject: &Value, message: &Message) -> Result<Option<Outcome>> {
        let outcome = match self {
            Self::Pattern(_) | Self::AnyPattern(_) if subject.is_null() => return Ok(None),
            Self::Pattern(pattern) => match pattern.mismatch(scope, subject)? {
                None => Outcome::Pass,
                Some(mismatch) if mismatch.is_skip() => Outcome::Skip(mismatch.to_string()),
                Some(mismatch) => {
                    Outcome::Fail(message.of_pattern(scope, format_args!("rule {} {mismatch}", message.rule())))
                }
            },
            Self::AnyPattern(patterns) => any_pattern(patterns, scope, subject, message)?,
            Self::Deny(conditions) => {
                let verdict = conditions.evaluate(scope).map_err(|it| it.context("failed to check deny conditions"))?;
                if verdict.holds { Outcome::Fail(message.of_denial(scope, &verdict.message)) } else { Outcome::Pass }
            }
            Self::ForEach(loops) => return for_each(loops, scope, subject, message),
        };
        Ok(Some(outcome))
    }
}

fn any_pattern(patterns: &[Pattern], scope: &Scope, subject: &Value, message: &Message) -> Result<Outcome> {
    let mut mismatches = Vec::new();
    for (index, pattern) in patterns.iter().enumerate() {
        let Some(mismatch) = pattern.mismatch(scope, subject)? else {
            patterns[index + 1..].iter().try_for_each(|later| later.try_variables(scope))?;
            return Ok(Outcome::Pass);
        };
        mismatches.push(mismatch);
    }
    let rule = message.rule();
    let (skips, failures): (Vec<_>, Vec<_>) = mismatches.iter().enumerate().partition(|(_, it)| it.is_skip());
    Ok(if failures.is_empty() {
        let skips = skips.iter().map(|(index, mismatch)| format!("rule {rule}[{index}] skipped: {mismatch}"));
        Outcome::Skip(Vec::from_iter(skips).join(" "))
    } else {
        let failures = failures.iter().map(|(index, mismatch)| format!("rule {rule}[{index}] {mismatch}"));
        Outcome::Fail(message.of_pattern(scope, Vec::from_iter(failures).join(" ")))
    })
}

/// A failure outranks an error, which the failure policy may ignore, so one odd element can't hide a bad one. Kyverno
/// drops an error unless it is the last element's, and here none is dropped.
fn for_each(loops: &[ForEach], scope: &Scope, subject: &Value, message: &Message) -> Result<Option<Outcome>> {
    let mut first_error = None;
    let mut has_passed = false;
    for entry in loops {
        let list = match entry.each.list.find(scope) {
            Ok(list) => list.unwrap_or_default(),
            Err(error) => {
                first_error.get_or_insert(error.context("failed to evaluate list"));
                continue;
            }
        };
        for element in elements(&list) {
            match entry.evaluate(scope, element, subject, message) {
                Ok(Some(Outcome::Fail(why))) => return Ok(Some(Outcome::Fail(format!("validation failure: {why}")))),
                Ok(Some(Outcome::Pass)) => has_passed = true,
                Ok(Some(Outcome::Skip(_)) | None) => {}
                Err(error) => _ = first_error.get_or_insert(error.context("validation failure")),
            }
        }
    }
    first_error.map_or(Ok(has_passed.then_some(Outcome::Pass)), Err)
}

impl ForEach {
    fn compile(entry: &Field, nesting: usize) -> Result<Self, Fault> {
        let each = Loop::compile(entry, &[&IN_A_LOOP[..], &["elementScope"]].concat(), nesting)?;
        let (name, field) = only_one(entry, &IN_A_LOOP)?;
        let element_scope = entry.get("elementScope");
        let element_scope = (!element_scope.is_absent()).then(|| element_scope.flag()).transpose()?;
        Ok(Self { each, element_scope, check: Check::compile(name, &field, nesting + 1)? })
    }

    fn evaluate(&self, scope: &Scope, element: Element, outer: &Value, message: &Message) -> Result<Option<Outcome>> {
        let subject = match (self.element_scope, element.value.is_object()) {
            (Some(true), false) => return Err(Error::invalid("elementScope is true, but an element is not a map")),
            (Some(true) | None, true) => element.value,
            _ => outer,
        };
        Ok(self.each.visit(scope, element, |scope| self.check.evaluate(scope, subject, message))?.flatten())
    }
}
