//! A string with variables in it.

use std::borrow::Cow;

use reeve_sdk::{Fault, Field};
use serde_json::Value;

use super::{Scope, Source, Variable, as_text, braces, references};
use crate::error::{Error, Result};

/// The most that one string or one `variable` entry may grow to. It is more than the API server stores.
pub(crate) const MAX_BYTES: usize = 4 << 20;

#[derive(Debug, Default)]
pub(crate) struct Text {
    parts: Vec<Part>,
}

#[derive(Debug)]
pub(crate) enum Part {
    Literal(String),
    Variable(Variable),
}

impl Text {
    /// It is empty if the field is absent.
    pub(crate) fn compile(field: &Field) -> Result<Self, Fault> {
        Self::parse(field.text()?.unwrap_or_default(), field)
    }

    /// `text` is the field's string or its key, or a piece of either.
    pub(crate) fn parse(text: &str, field: &Field) -> Result<Self, Fault> {
        Self::parse_within(&references::unescape(text), field, 0)
    }

    /// `depth` is how many variables the text is inside.
    pub(super) fn parse_within(text: &str, field: &Field, depth: usize) -> Result<Self, Fault> {
        let literal = |text: &str| (!text.is_empty()).then(|| Part::Literal(text.replace("\\{{", "{{")));
        let mut parts = Vec::new();
        let mut end = 0;
        for range in braces::variables(text) {
            parts.extend(literal(&text[end..range.start]));
            parts.push(Part::Variable(Variable::parse(&text[range.start + 2..range.end - 2], field, depth)?));
            end = range.end;
        }
        parts.extend(literal(&text[end..]));
        Ok(Self { parts })
    }

    pub(crate) fn as_constant(&self) -> Option<&str> {
        match &self.parts[..] {
            [] => Some(""),
            [Part::Literal(text)] => Some(text),
            _ => None,
        }
    }

    pub(crate) fn parts(&self) -> &[Part] {
        &self.parts
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.parts.iter().filter_map(|part| match part {
            Part::Variable(variable) => Some(variable),
            Part::Literal(_) => None,
        })
    }

    /// The runs of letters and digits that the policy wrote outside its variables.
    pub(crate) fn words(&self) -> impl Iterator<Item = &str> {
        let literals = self.parts.iter().filter_map(|part| match part {
            Part::Literal(text) => Some(text),
            Part::Variable(_) => None,
        });
        literals.flat_map(|text| text.split(|character: char| !character.is_alphanumeric()))
    }

    /// Splits at the first separator that the policy wrote. A variable's value can add none.
    pub(crate) fn split_once(mut self, separator: char) -> (Self, Option<Self>) {
        let found = self.parts.iter().enumerate().find_map(|(index, part)| match part {
            Part::Literal(text) => {
                text.split_once(separator).map(|(head, tail)| (index, [head, tail].map(String::from)))
            }
            Part::Variable(_) => None,
        });
        let Some((index, halves)) = found else { return (self, None) };
        let [head, tail] = halves.map(|half| (!half.is_empty()).then_some(Part::Literal(half)));
        let rest = tail.into_iter().chain(self.parts.drain(index..).skip(1)).collect();
        self.parts.extend(head);
        (self, Some(Self { parts: rest }))
    }

    pub(crate) fn split(self, separator: char) -> impl Iterator<Item = Self> {
        let mut rest = Some(self);
        std::iter::from_fn(move || {
            let (head, tail) = rest.take()?.split_once(separator);
            rest = tail;
            Some(head)
        })
    }

    /// A variable that is the whole text keeps its type.
    pub(crate) fn evaluate<'a>(&'a self, scope: &'a Scope) -> Result<Cow<'a, Value>> {
        match &self.parts[..] {
            [Part::Variable(lone)] => lone.evaluate(scope),
            _ => Ok(Cow::Owned(self.render(scope)?.into())),
        }
    }

    pub(crate) fn render<'a>(&'a self, scope: &'a Scope) -> Result<Cow<'a, str>> {
        if let Some(constant) = self.as_constant() {
            return Ok(constant.into());
        }
        let mut rendered = String::new();
        for part in &self.parts {
            match part {
                Part::Literal(text) => rendered += text,
                Part::Variable(variable) => rendered += &as_text(&*variable.evaluate(scope)?),
            }
            if rendered.len() > MAX_BYTES {
                return Err(Error::invalid(format_args!("variables made a string of over {} MiB", MAX_BYTES >> 20)));
            }
        }
        Ok(rendered.into())
    }

    pub(crate) fn source(&self, scope: &Scope) -> Source {
        self.variables().map(|variable| variable.source(scope)).max().unwrap_or_default()
    }

    /// Whether the policy wrote a `*` or a `?` in it, other than as JMESPath's syntax.
    pub(super) fn has_wildcard(&self) -> bool {
        self.parts.iter().any(|part| match part {
            Part::Literal(text) => text.contains(['*', '?']),
            Part::Variable(variable) => variable.has_wildcard(),
        })
    }
}
