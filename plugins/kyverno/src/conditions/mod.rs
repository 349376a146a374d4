//! The conditions of `preconditions`, of `deny` and of an exception.

mod comparison;
mod membership;
mod operator;
#[cfg(test)]
mod tests;

use reeve_sdk::{Fault, Field};

use self::operator::{Operand, Operator};
use crate::{
    error::Result,
    variables::{Scope, Source, Template, Text},
};

/// The default always holds.
#[derive(Debug, Default)]
pub(crate) struct Conditions {
    /// If the list is there but empty, it never holds.
    any: Option<Vec<Condition>>,
    all: Vec<Condition>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Verdict {
    pub holds: bool,
    /// The messages of the conditions that decided it. It is often empty.
    pub message: String,
}

#[derive(Debug)]
struct Condition {
    key: Template,
    operator: Operator,
    value: Template,
    message: Text,
}

/// The answer that an object's author would want. A `*` in their object can't bring it about.
#[derive(Clone, Copy, PartialEq)]
enum Lenient {
    WhenFalse,
    WhenTrue,
}

impl Conditions {
    /// `any` and `all`, or a plain list, which means `all`.
    pub(crate) fn compile(field: &Field) -> Result<Self, Fault> {
        let list = |field: &Field| field.items()?.iter().map(Condition::compile).collect::<Result<Vec<_>, _>>();
        if field.value().is_array() {
            return Ok(Self { any: None, all: list(field)? });
        }
        field.expect_only(&["any", "all"])?;
        let any = Some(field.get("any")).filter(|any| !any.is_absent());
        Ok(Self { any: any.as_ref().map(list).transpose()?, all: list(&field.get("all"))? })
    }

    pub(crate) fn holds(&self, scope: &Scope) -> Result<bool> {
        self.decide(scope, Lenient::WhenFalse, |_, _| ())
    }

    /// As [`Conditions::holds`], for an exception, which lets an object off when its conditions hold.
    pub(crate) fn exempt(&self, scope: &Scope) -> Result<bool> {
        self.decide(scope, Lenient::WhenTrue, |_, _| ())
    }

    pub(crate) fn evaluate(&self, scope: &Scope) -> Result<Verdict> {
        let mut answers = Vec::new();
        let holds = self.decide(scope, Lenient::WhenFalse, |condition, answer| answers.push((condition, answer)))?;
        let deciding = answers.iter().filter(|(_, answer)| *answer == holds);
        // A message that can't be written doesn't change the verdict.
        let messages = deciding.filter_map(|(condition, _)| condition.message.render(scope).ok());
        let messages: Vec<_> = messages.filter(|message| !message.is_empty()).collect();
        Ok(Verdict { holds, message: messages.join("; ") })
    }

    /// Each list stops at the condition that settles it. `all` is evaluated even if `any` has failed, as in Kyverno.
    fn decide<'a>(
        &'a self,
        scope: &Scope,
        lenient: Lenient,
        mut note: impl FnMut(&'a Condition, bool),
    ) -> Result<bool> {
        let mut has_one_that_is = |wanted: bool, conditions: &'a [Condition]| -> Result<bool> {
            for condition in conditions {
                let answer = condition.holds(scope, lenient)?;
                note(condition, answer);
                if answer == wanted {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let any = self.any.as_ref().map_or(Ok(true), |any| has_one_that_is(true, any))?;
        Ok(!has_one_that_is(false, &self.all)? && any)
    }
}

impl Condition {
    fn compile(field: &Field) -> Result<Self, Fault> {
        field.expect_only(&["key", "operator", "value", "message"])?;
        Ok(Self {
            key: Template::compile(&field.get("key"))?,
            operator: Operator::compile(&field.get("operator"))?,
            value: Template::compile(&field.get("value"))?,
            message: Text::compile(&field.get("message"))?,
        })
    }

    fn holds(&self, scope: &Scope, lenient: Lenient) -> Result<bool> {
        let (key, value) = (self.key.evaluate(scope)?, self.value.evaluate(scope)?);
        let match_is_lenient = self.operator.is_negated() == (lenient == Lenient::WhenFalse);
        let is_pattern = |template, text: &str| !(match_is_lenient && is_from_object(template, text, scope));
        Ok(self.operator.holds(
            &Operand { value: &key, is_pattern: &|text| is_pattern(&self.key, text) },
            &Operand { value: &value, is_pattern: &|text| is_pattern(&self.value, text) },
        ))
    }
}

/// Whether the wildcards of this text, which the template gave, were written by the object's author.
fn is_from_object(template: &Template, text: &str, scope: &Scope) -> bool {
    // Where configuration is mixed in, the wildcard may be that of a ConfigMap.
    let is_authors = || !template.has_own_wildcard(scope) || scope.object_contains(text);
    text.contains(['*', '?']) && template.source(scope) == Source::Request && !template.has_wildcard() && is_authors()
}
