//! `mutate` rules with `targets`: what a rule makes of existing objects for one trigger. `background` writes that.

#[cfg(test)]
mod tests;

use reeve_sdk::{Fault, Field, Kind, ObjectRef};
use serde_json::Value;

use crate::{
    conditions::Conditions,
    context::{Context, Need},
    error::{Result, unsupported},
    mutate::Mutation,
    objects::{self, Selection},
    outcome::Mutated,
    variables::Scope,
};

const FIELDS: [&str; 8] = ["apiVersion", "kind", "namespace", "name", "uid", "selector", "context", "preconditions"];

pub(crate) struct Targets {
    /// `mutateExistingOnPolicyUpdate`.
    pub is_for_existing: bool,
    choices: Vec<Choice>,
    mutation: Mutation,
}

/// One item of `targets`.
struct Choice {
    kind: Kind,
    is_status: bool,
    selection: Selection,
    context: Context,
    preconditions: Conditions,
}

pub(crate) struct Target {
    pub target: ObjectRef,
    /// The rule is for its status, and not for the rest.
    pub is_status: bool,
    /// As it is stored.
    pub object: Value,
    pub result: Result<Mutated>,
    /// To mutate the result again would not change it.
    pub is_idempotent: bool,
}

impl Targets {
    pub(crate) fn compile(rule: &Field, spec: &Field) -> Result<Self, Fault> {
        let mutate = rule.get("mutate");
        let own = mutate.get("mutateExistingOnPolicyUpdate");
        Ok(Self {
            is_for_existing: if own.is_absent() { spec.get("mutateExistingOnPolicyUpdate") } else { own }.flag()?,
            choices: mutate.get("targets").items()?.iter().map(Choice::compile).collect::<Result<_, _>>()?,
            mutation: Mutation::compile(&mutate)?,
        })
    }

    /// What the `context` of each target and of each `foreach` reads.
    pub(crate) fn needs(&self) -> Vec<Need> {
        self.choices.iter().flat_map(|choice| choice.context.needs()).chain(self.mutation.needs()).collect()
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.choices.iter().map(|choice| &choice.kind)
    }

    /// The scope has the rule's context. An object that several items choose is mutated for the first.
    pub(crate) fn mutated(&self, scope: &Scope) -> Result<Vec<Target>> {
        let (mut targets, mut changed) = (Vec::new(), std::collections::BTreeSet::new());
        for choice in &self.choices {
            for (target, object) in choice.selection.find(&choice.kind, scope)? {
                if changed.contains(&target) {
                    continue;
                }
                let result =
                    objects::check_readable(&target, &object).and_then(|()| self.apply(choice, scope, &object));
                let mut is_idempotent = true;
                if let Ok(Mutated::Changed(once)) = &result {
                    is_idempotent = matches!(self.apply(choice, scope, once), Ok(Mutated::Skip(_)));
                    changed.insert(target.clone());
                }
                targets.push(Target { target, is_status: choice.is_status, object, result, is_idempotent });
            }
        }
        Ok(targets)
    }

    fn apply(&self, choice: &Choice, scope: &Scope, object: &Value) -> Result<Mutated> {
        let with_target = scope.with("target", object);
        let scope = with_target.with_context(&choice.context);
        if !choice.preconditions.holds(&scope).map_err(|error| error.context("failed to evaluate preconditions"))? {
            return Ok(Mutated::Skip("preconditions not met".into()));
        }
        self.mutation.apply_to_target(&scope, object)
    }
}

impl Choice {
    fn compile(field: &Field) -> Result<Self, Fault> {
        field.expect_only(&FIELDS)?;
        let written = field.get("kind").required_text()?;
        let (kind, subresource) = written.split_once(['/', '.']).unwrap_or((written, ""));
        if !matches!(subresource, "" | "status") {
            return Err(unsupported(&field.get("kind"), "a subresource other than status"));
        }
        Ok(Self {
            kind: objects::kind_of(field.get("apiVersion").required_text()?, kind, field)?,
            is_status: subresource == "status",
            selection: Selection::compile(field)?,
            context: Context::compile(&field.get("context"))?,
            preconditions: Conditions::compile(&field.get("preconditions"))?,
        })
    }
}
