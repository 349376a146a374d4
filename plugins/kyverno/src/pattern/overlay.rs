//! The tree that a pattern or a strategic merge patch is written as, with its anchors and its variables.

use std::borrow::Cow;

use reeve_sdk::{Fault, Field};
use serde_json::Value;

use super::{anchor::Anchor, masked::Masked};
use crate::{
    error::Result,
    variables::{Part, Scope, Text, as_text, resolve_references},
};

/// Its variables have been replaced.
#[derive(Clone)]
pub(crate) enum Overlay {
    Map(Vec<Entry>),
    List(Vec<Overlay>),
    Text(Masked),
    /// Null, a flag or a number.
    Scalar(Value),
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) anchor: Option<Anchor>,
    /// Without the anchor.
    pub(crate) key: Masked,
    pub(crate) value: Overlay,
}

/// An overlay as the policy has it.
pub(crate) enum OverlayTemplate {
    Constant(Overlay),
    Map(Vec<(Text, OverlayTemplate)>),
    List(Vec<OverlayTemplate>),
    Text(Text),
}

impl Overlay {
    /// Whether any key within it has an anchor that passes the test.
    pub(crate) fn has_anchor(&self, test: fn(Anchor) -> bool) -> bool {
        match self {
            Self::Map(entries) => entries.iter().any(|it| it.anchor.is_some_and(test) || it.value.has_anchor(test)),
            Self::List(items) => items.iter().any(|item| item.has_anchor(test)),
            Self::Text(_) | Self::Scalar(_) => false,
        }
    }

    fn from_value(value: &Value, is_syntax: bool) -> Self {
        let masked = |text: &str| {
            let mut masked = Masked::default();
            masked.push(text, is_syntax);
            masked
        };
        match value {
            Value::Object(fields) => {
                let entries = fields.iter().map(|(key, it)| Entry::new(masked(key), Self::from_value(it, is_syntax)));
                Self::Map(entries.collect())
            }
            Value::Array(items) => Self::List(items.iter().map(|item| Self::from_value(item, is_syntax)).collect()),
            Value::String(text) => Self::Text(masked(text)),
            scalar => Self::Scalar(scalar.clone()),
        }
    }
}

impl Entry {
    fn new(written: Masked, value: Overlay) -> Self {
        let (anchor, key) = Anchor::split(written);
        Self { anchor, key, value }
    }

    /// The key with its anchor.
    pub(crate) fn written(&self) -> String {
        self.anchor.map_or_else(|| self.key.text().into(), |anchor| anchor.around(self.key.text()))
    }
}

impl OverlayTemplate {
    pub(crate) fn compile(field: &Field) -> Result<Self, Fault> {
        let tree = resolve_references(field)?;
        Self::compile_resolved(&Field::new(field.invalid("").field, &tree))
    }

    fn compile_resolved(field: &Field) -> Result<Self, Fault> {
        let template = match field.value() {
            Value::Object(_) => {
                let entry =
                    |(key, value): (&str, Field)| Ok((Text::parse(key, &value)?, Self::compile_resolved(&value)?));
                Self::Map(field.entries()?.into_iter().map(entry).collect::<Result<_, Fault>>()?)
            }
            Value::Array(_) => Self::List(field.items()?.iter().map(Self::compile_resolved).collect::<Result<_, _>>()?),
            Value::String(text) => Self::Text(Text::parse(text, field)?),
            scalar => Self::Constant(Overlay::Scalar(scalar.clone())),
        };
        Ok(template.without_variables().map_or(template, Self::Constant))
    }

    /// None if it has a variable. Its children are already constants wherever they can be.
    fn without_variables(&self) -> Option<Overlay> {
        let masked = |text: &Text| text.as_constant().map(Masked::from_policy);
        match self {
            Self::Constant(overlay) => Some(overlay.clone()),
            Self::Map(entries) => {
                let entry = |(key, value): &(Text, Self)| Some(Entry::new(masked(key)?, value.as_constant()?.clone()));
                entries.iter().map(entry).collect::<Option<_>>().map(Overlay::Map)
            }
            Self::List(items) => {
                items.iter().map(|item| item.as_constant().cloned()).collect::<Option<_>>().map(Overlay::List)
            }
            Self::Text(text) => masked(text).map(Overlay::Text),
        }
    }

    pub(super) fn as_constant(&self) -> Option<&Overlay> {
        match self {
            Self::Constant(overlay) => Some(overlay),
            _ => None,
        }
    }

    /// The keys whose new text is built around their old, as in `image: "mirror/{{ element.image }}"`, with no
    /// condition on them.
    pub(crate) fn extended_keys(&self) -> Vec<&str> {
        let entries = match self {
            Self::Map(entries) => entries,
            Self::List(items) => return items.iter().flat_map(Self::extended_keys).collect(),
            Self::Constant(_) | Self::Text(_) => return Vec::new(),
        };
        let has_condition =
            |key| entries.iter().any(|(it, _)| it.as_constant() == Some(&Anchor::Conditional.around(key)));
        let mut keys = Vec::new();
        for (key, value) in entries {
            match (key.as_constant(), value) {
                (Some(key), Self::Text(text)) if text.parts().len() > 1 && !has_condition(key) => {
                    let is_old_text = |part: &Part| matches!(part, Part::Variable(it) if it.mentions(key));
                    keys.extend(text.parts().iter().any(is_old_text).then_some(key));
                }
                _ => keys.append(&mut value.extended_keys()),
            }
        }
        keys
    }

    /// What a variable takes from the policy's context may hold operators and anchors. What it takes from an object
    /// is only data, so that a `*` in a tenant's label matches nothing but itself.
    pub(crate) fn evaluate(&self, scope: &Scope) -> Result<Cow<'_, Overlay>> {
        match self {
            Self::Constant(overlay) => Ok(Cow::Borrowed(overlay)),
            _ => self.fill(scope).map(Cow::Owned).map_err(|error| error.context("variable substitution failed")),
        }
    }

    fn fill(&self, scope: &Scope) -> Result<Overlay> {
        Ok(match self {
            Self::Constant(overlay) => overlay.clone(),
            Self::Map(entries) => {
                let entry = |(key, value): &(Text, Self)| Ok(Entry::new(render(key, scope)?, value.fill(scope)?));
                Overlay::Map(entries.iter().map(entry).collect::<Result<_>>()?)
            }
            Self::List(items) => Overlay::List(items.iter().map(|item| item.fill(scope)).collect::<Result<_>>()?),
            Self::Text(text) => match text.parts() {
                [Part::Variable(lone)] => Overlay::from_value(&*lone.evaluate(scope)?, lone.is_configuration(scope)),
                _ => Overlay::Text(render(text, scope)?),
            },
        })
    }
}

fn render(text: &Text, scope: &Scope) -> Result<Masked> {
    let mut masked = Masked::default();
    for part in text.parts() {
        match part {
            Part::Literal(literal) => masked.push(literal, true),
            Part::Variable(variable) => {
                masked.push(&as_text(&*variable.evaluate(scope)?), variable.is_configuration(scope));
            }
        }
    }
    Ok(masked)
}
