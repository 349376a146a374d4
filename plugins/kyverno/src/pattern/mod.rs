//! Patterns, with their anchors and operators.

mod anchor;
mod masked;
mod node;
mod overlay;
mod scalar;
#[cfg(test)]
pub(crate) mod tests;
mod walk;
pub(crate) mod wildcard;

use reeve_sdk::{Fault, Field};
use serde_json::Value;

pub(crate) use self::{
    anchor::Anchor,
    overlay::{Entry, Overlay, OverlayTemplate},
    scalar::{is_range, matches_text_pattern},
    walk::Mismatch,
};
use self::{masked::Masked, node::Node};
use crate::{error::Result, variables::Scope};

pub(crate) struct Pattern(Form);

enum Form {
    Compiled(Node),
    WithVariables(OverlayTemplate),
}

impl Pattern {
    pub(crate) fn compile(field: &Field) -> Result<Self, Fault> {
        refuse_misplaced_anchors(field)?;
        let template = OverlayTemplate::compile(field)?;
        Ok(Self(match template.as_constant() {
            Some(overlay) => Form::Compiled(Node::new(overlay)),
            None => Form::WithVariables(template),
        }))
    }

    /// Fails if one of its variables does.
    pub(crate) fn try_variables(&self, scope: &Scope) -> Result<()> {
        match &self.0 {
            Form::Compiled(_) => Ok(()),
            Form::WithVariables(template) => template.evaluate(scope).map(drop),
        }
    }

    /// None if the object matches.
    pub(crate) fn mismatch(&self, scope: &Scope, object: &Value) -> Result<Option<Mismatch>> {
        Ok(match &self.0 {
            Form::Compiled(node) => node.check(object).err(),
            Form::WithVariables(template) => Node::new(&*template.evaluate(scope)?).check(object).err(),
        })
    }
}

/// Whether a value meets the condition of an anchor in a patch. There Kyverno reads a lone scalar on either side as
/// text, so `true` matches `"true"`.
pub(crate) fn meets_condition(value: &Value, condition: &Overlay) -> bool {
    let node = match condition {
        Overlay::Scalar(scalar) => Node::new(&Overlay::Text(Masked::from_policy(&scalar.to_string()))),
        _ => Node::new(condition),
    };
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => node.check(&value.to_string().into()).is_ok(),
        _ => node.check(value).is_ok(),
    }
}

fn refuse_misplaced_anchors(field: &Field) -> Result<(), Fault> {
    for (key, value) in field.entries().unwrap_or_default() {
        let is_list_of_maps = value.value().as_array().is_some_and(|items| items.iter().all(Value::is_object));
        match Anchor::split(Masked::from_policy(key)).0 {
            Some(Anchor::AddIfAbsent) => return Err(value.invalid("the anchor +() is only for patchStrategicMerge")),
            Some(Anchor::Existence) if !is_list_of_maps => return Err(value.invalid("must be a list of maps")),
            _ => refuse_misplaced_anchors(&value)?,
        }
    }
    field.items().unwrap_or_default().iter().try_for_each(refuse_misplaced_anchors)
}
