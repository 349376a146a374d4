//! The text of `patchesJson6902`: YAML with variables anywhere in it.
//!
//! Kyverno puts the variables' values into the text and then parses it, so a quote or a line break in an object can
//! add operations. Here the YAML is parsed first, with a marker for each variable. A value stays within its scalar.

use std::collections::BTreeSet;

use reeve_sdk::{Fault, Field};
use serde_json::Value;
use serde_saphyr::{
    DuplicateKeyPolicy,
    granit_parser::{Event, Parser, ScalarStyle},
};

use crate::{
    error::Result,
    variables::{Part, Scope, Text, Variable, as_text, resolve_references},
};

/// A variable's marker is the number of its part between two of these, which are of Unicode's private area.
pub(super) const MARK: char = '\u{E000}';

pub(super) struct PatchText {
    text: Text,
    /// With the markers.
    tree: Value,
    /// The scalars that have a marker and no quotes, so that their values decide their types.
    unquoted: BTreeSet<String>,
}

impl PatchText {
    pub(super) fn compile(field: &Field) -> Result<Self, Fault> {
        field.required_text()?;
        let text = Text::parse(resolve_references(field)?.as_str().unwrap_or_default(), field)?;
        let yaml = String::from_iter(text.parts().iter().enumerate().map(|(index, part)| match part {
            Part::Literal(literal) => literal.clone(),
            Part::Variable(_) => format!("{MARK}{index}{MARK}"),
        }));
        let options = serde_saphyr::options! {
            legacy_octal_numbers: true,
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            with_snippet: false,
        };
        let tree = serde_saphyr::from_str_with_options(&yaml, options);
        let tree = tree.map_err(|error| field.invalid(format_args!("is not YAML: {error}")))?;
        let unquoted = Parser::new_from_str(&yaml).map_while(Result::ok).filter_map(|(event, _)| match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if value.contains(MARK) => {
                Some(value.to_string())
            }
            _ => None,
        });
        Ok(Self { unquoted: unquoted.collect(), text, tree })
    }

    /// With a [`MARK`] in each string that has a variable.
    pub(super) fn tree(&self) -> &Value {
        &self.tree
    }

    /// Whether a string of the tree joins other text to a variable that names this key.
    pub(super) fn extends(&self, marked: &str, key: &str) -> bool {
        let is_old_text = |(_, variable): &(&str, Option<&Variable>)| variable.is_some_and(|it| it.mentions(key));
        let pieces = Vec::from_iter(self.pieces(marked).filter(|(piece, _)| !piece.is_empty()));
        pieces.len() > 1 && pieces.iter().any(is_old_text)
    }

    pub(super) fn evaluate(&self, scope: &Scope) -> Result<Value> {
        self.fill(&self.tree, scope).map_err(|error| error.context("variable substitution failed"))
    }

    fn fill(&self, tree: &Value, scope: &Scope) -> Result<Value> {
        match tree {
            Value::Object(fields) => {
                fields.iter().map(|(key, value)| Ok((self.render(key, scope)?, self.fill(value, scope)?))).collect()
            }
            Value::Array(items) => items.iter().map(|item| self.fill(item, scope)).collect(),
            Value::String(marked) if self.unquoted.contains(marked) => {
                let text = self.render(marked, scope)?;
                Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
            }
            Value::String(marked) => self.render(marked, scope).map(Value::String),
            scalar => Ok(scalar.clone()),
        }
    }

    fn render(&self, marked: &str, scope: &Scope) -> Result<String> {
        let mut text = String::new();
        for (piece, variable) in self.pieces(marked) {
            match variable {
                Some(variable) => text.push_str(&as_text(&*variable.evaluate(scope)?)),
                None => text.push_str(piece),
            }
        }
        Ok(text)
    }

    /// Each with the variable that it stands for, if any.
    fn pieces<'a>(&'a self, marked: &'a str) -> impl Iterator<Item = (&'a str, Option<&'a Variable>)> {
        marked.split(MARK).enumerate().map(|(position, piece)| {
            let index = piece.parse::<usize>().ok().filter(|_| position % 2 == 1);
            match index.and_then(|index| self.text.parts().get(index)) {
                Some(Part::Variable(variable)) => (piece, Some(variable)),
                _ => (piece, None),
            }
        })
    }
}
