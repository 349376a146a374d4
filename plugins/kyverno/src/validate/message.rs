//! Kyverno's wording of a failure.

use std::{borrow::Cow, fmt::Display};

use reeve_sdk::{Fault, Field};

use crate::variables::{Scope, Text};

pub(super) struct Message {
    rule: String,
    text: Text,
}

impl Message {
    pub(super) fn compile(rule: &str, field: &Field) -> Result<Self, Fault> {
        Ok(Self { rule: rule.into(), text: Text::compile(field)? })
    }

    pub(super) fn rule(&self) -> &str {
        &self.rule
    }

    /// `detail` says which patterns failed, and where.
    pub(super) fn of_pattern(&self, scope: &Scope, detail: impl Display) -> String {
        match &*self.render(scope) {
            "" => format!("validation error: {detail}"),
            text => format!("validation error: {}. {detail}", text.strip_suffix('.').unwrap_or(text)),
        }
    }

    /// `detail` is what the conditions' own messages say.
    pub(super) fn of_denial(&self, scope: &Scope, detail: &str) -> String {
        match (&*self.render(scope), detail) {
            ("", "") => format!("validation error: rule {} failed", self.rule),
            (only, "") | ("", only) => only.into(),
            (text, _) => format!("{text}; {detail}"),
        }
    }

    /// A message that can't be written is left out. It must not turn a failure into an error, which may be ignored.
    fn render<'a>(&'a self, scope: &'a Scope) -> Cow<'a, str> {
        self.text.render(scope).unwrap_or_default()
    }
}
