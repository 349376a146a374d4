//! `mutate` rules.

mod anchors;
mod json_patch;
mod merge;
mod patch_text;
#[cfg(test)]
mod tests;

use reeve_sdk::{Fault, Field};
use serde_json::Value;

use self::json_patch::JsonPatch;
use crate::{
    context::Need,
    error::Result,
    foreach::{Loop, elements, only_one},
    outcome::Mutated,
    pattern::OverlayTemplate,
    variables::Scope,
};

const TYPES: [&str; 3] = ["patchStrategicMerge", "patchesJson6902", "foreach"];

pub(crate) struct Mutation(Change);

enum Change {
    Merge(OverlayTemplate),
    Json(JsonPatch),
    ForEach(Vec<ForEach>),
}

struct ForEach {
    each: Loop,
    is_descending: bool,
    /// The text of its preconditions and of their context. It is empty if it has no preconditions.
    guard: String,
    change: Change,
}

/// The variable that holds the object which is being changed.
#[derive(Clone, Copy)]
enum Subject {
    RequestObject,
    Target,
}

impl Mutation {
    pub(crate) fn compile(mutate: &Field) -> Result<Self, Fault> {
        mutate.expect_only(&[&TYPES[..], &["targets", "mutateExistingOnPolicyUpdate"]].concat())?;
        Change::compile(mutate, 0).map(Self)
    }

    /// `object` is the scope's `request.object`.
    pub(crate) fn apply(&self, scope: &Scope, object: &Value) -> Result<Mutated> {
        self.mutated(scope, Subject::RequestObject, object)
    }

    /// `target` is the scope's `target`.
    pub(crate) fn apply_to_target(&self, scope: &Scope, target: &Value) -> Result<Mutated> {
        self.mutated(scope, Subject::Target, target)
    }

    /// False if each call would add or remove one more item of a list, or add to a field's text. A loop's
    /// preconditions are taken to prevent that if they name the field.
    pub(crate) fn is_repeatable(&self) -> bool {
        self.0.is_repeatable("")
    }

    /// What the contexts of its loops may read.
    pub(crate) fn needs(&self) -> Vec<Need> {
        self.0.needs()
    }

    fn mutated(&self, scope: &Scope, subject: Subject, before: &Value) -> Result<Mutated> {
        let mut after = before.clone();
        self.0.apply(scope, subject, &mut after)?;
        Ok(if after == *before { Mutated::Skip("no patches applied".into()) } else { Mutated::Changed(after) })
    }
}

impl Change {
    fn compile(block: &Field, nesting: usize) -> Result<Self, Fault> {
        Ok(match only_one(block, &TYPES)? {
            ("patchStrategicMerge", field) => Self::Merge(OverlayTemplate::compile(&field)?),
            ("patchesJson6902", field) => Self::Json(JsonPatch::compile(&field)?),
            (_, field) => {
                let loops = field.items()?.into_iter().map(|entry| ForEach::compile(&entry, nesting));
                Self::ForEach(loops.collect::<Result<_, _>>()?)
            }
        })
    }

    fn is_repeatable(&self, guard: &str) -> bool {
        match self {
            Self::Merge(template) => template.extended_keys().iter().all(|key| guard.contains(key)),
            Self::Json(patch) => patch.is_repeatable(guard),
            Self::ForEach(loops) => loops.iter().all(|it| it.change.is_repeatable(&[guard, &it.guard].concat())),
        }
    }

    fn needs(&self) -> Vec<Need> {
        let Self::ForEach(loops) = self else { return Vec::new() };
        loops.iter().flat_map(|it| it.each.needs().chain(it.change.needs())).collect()
    }

    /// After an error the object is half changed.
    fn apply(&self, scope: &Scope, subject: Subject, object: &mut Value) -> Result<()> {
        match self {
            Self::Merge(template) => match anchors::resolve(&*template.evaluate(scope)?, object)? {
                Some(patch) => merge::apply(object, patch),
                None => Ok(()),
            },
            Self::Json(patch) => patch.apply(scope, object),
            Self::ForEach(loops) => apply_loops(loops, scope, subject, object),
        }
    }
}

/// A loop's variables show what the loops before it changed, and not what its own elements have.
fn apply_loops(loops: &[ForEach], scope: &Scope, subject: Subject, object: &mut Value) -> Result<()> {
    for (index, entry) in loops.iter().enumerate() {
        if index == 0 {
            entry.apply(scope, subject, object)?;
            continue;
        }
        let so_far = object.clone();
        let scope = match subject {
            Subject::RequestObject => scope.with_object(&so_far),
            Subject::Target => scope.with("target", &so_far),
        };
        entry.apply(&scope, subject, object)?;
    }
    Ok(())
}

impl ForEach {
    fn compile(entry: &Field, nesting: usize) -> Result<Self, Fault> {
        let each = Loop::compile(entry, &[&TYPES[..], &["order"]].concat(), nesting)?;
        let change = Change::compile(entry, nesting + 1)?;
        let is_descending = match entry.get("order").text()? {
            Some("Ascending") => false,
            Some("Descending") => true,
            // A merge moves the items that it names to the front, so going backwards keeps their order.
            None => matches!(change, Change::Merge(_)),
            Some(_) => return Err(entry.get("order").invalid("must be Ascending or Descending")),
        };
        let guard = match entry.get("preconditions").value() {
            Value::Null => String::new(),
            preconditions => format!("{preconditions} {}", entry.get("context").value()),
        };
        Ok(Self { each, is_descending, guard, change })
    }

    fn apply(&self, scope: &Scope, subject: Subject, object: &mut Value) -> Result<()> {
        let list = self.each.list.evaluate(scope).map_err(|error| error.context("failed to evaluate list"))?;
        let mut elements = Vec::from_iter(elements(&list));
        if self.is_descending {
            elements.reverse();
        }
        for element in elements {
            self.each.visit(scope, element, |scope| self.change.apply(scope, subject, object))?;
        }
        Ok(())
    }
}
