//! `generate` rules: which objects a rule wants for one trigger. `background` writes them.

mod declaration;
mod downstream;
#[cfg(test)]
mod tests;

use reeve_sdk::{Fault, Field, Kind, ObjectRef};
use serde_json::Value;

use self::declaration::Declaration;
pub(crate) use self::downstream::{Downstream, KYVERNO_LABELS, OWN_PREFIX, cleaned};
use crate::{
    conditions::Conditions,
    context::{Context, Need},
    error::{Error, Result},
    variables::{Query, Scope},
};

const SETTINGS: [&str; 4] = ["synchronize", "generateExisting", "orphanDownstreamOnPolicyDelete", "foreach"];
const OF_FOREACH: [&str; 3] = ["list", "context", "preconditions"];

pub(crate) struct Generation {
    pub synchronizes: bool,
    pub is_for_existing: bool,
    pub orphans_downstream: bool,
    /// With `useServerSideApply`, others may add to the objects.
    pub shares_fields: bool,
    parts: Vec<Part>,
}

/// The rule's own declaration, or one item of its `foreach`.
struct Part {
    list: Option<Query>,
    context: Context,
    preconditions: Conditions,
    declaration: Declaration,
}

/// One part or element that fails leaves the others' objects wanted.
#[derive(Default)]
pub(crate) struct Wanted {
    pub objects: Vec<Downstream>,
    pub errors: Vec<Error>,
    /// What a `clone` names, and doesn't exist.
    pub missing_sources: Vec<ObjectRef>,
    /// An element's preconditions don't hold.
    pub has_skips: bool,
}

impl Generation {
    pub(crate) fn compile(rule: &Field, spec: &Field) -> Result<Self, Fault> {
        let generate = rule.get("generate");
        generate.expect_only(&[&SETTINGS[..], &declaration::FIELDS].concat())?;
        let items = generate.get("foreach").items()?;
        if !items.is_empty() && Declaration::is_in(&generate) {
            return Err(generate.invalid("can't have `foreach` beside `data`, `clone` or `cloneList`"));
        }
        let parts = match items.is_empty() {
            true => vec![Part::single(&generate)?],
            false => items.iter().map(Part::repeated).collect::<Result<_, _>>()?,
        };
        let own = generate.get("generateExisting");
        let by_default = spec.get("generateExisting").flag()? || spec.get("generateExistingOnPolicyUpdate").flag()?;
        Ok(Self {
            synchronizes: generate.get("synchronize").flag()?,
            is_for_existing: if own.is_absent() { by_default } else { own.flag()? },
            orphans_downstream: generate.get("orphanDownstreamOnPolicyDelete").flag()?,
            shares_fields: spec.get("useServerSideApply").flag()?,
            parts,
        })
    }

    /// What the `context` of each `foreach` reads.
    pub(crate) fn needs(&self) -> Vec<Need> {
        self.parts.iter().flat_map(|part| part.context.needs()).collect()
    }

    /// Each kind that it generates, and whether it clones it.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = (&Kind, bool)> {
        self.parts.iter().flat_map(|part| part.declaration.kinds())
    }

    /// The scope has the rule's context.
    pub(crate) fn wanted(&self, scope: &Scope) -> Wanted {
        let mut wanted = Wanted::default();
        for part in &self.parts {
            if let Err(error) = part.add_to(&mut wanted, scope) {
                wanted.errors.push(error);
            }
        }
        wanted
    }
}

impl Wanted {
    /// Fails with the first problem, if there is one.
    pub(crate) fn whole(self) -> Result<Vec<Downstream>> {
        self.problem().map_or(Ok(self.objects), Err)
    }

    pub(crate) fn problem(&self) -> Option<Error> {
        let missing = |source| Error::Unresolved(format!("the source {source} does not exist"));
        self.errors.first().cloned().or_else(|| self.missing_sources.first().map(missing))
    }
}

impl Part {
    fn single(generate: &Field) -> Result<Self, Fault> {
        let declaration = Declaration::compile(generate)?;
        Ok(Self { list: None, context: Context::default(), preconditions: Conditions::default(), declaration })
    }

    fn repeated(item: &Field) -> Result<Self, Fault> {
        item.expect_only(&[&OF_FOREACH[..], &declaration::FIELDS].concat())?;
        item.get("list").required_text()?;
        Ok(Self {
            list: Some(Query::compile(&item.get("list"))?),
            context: Context::compile(&item.get("context"))?,
            preconditions: Conditions::compile(&item.get("preconditions"))?,
            declaration: Declaration::compile(item)?,
        })
    }

    fn add_to(&self, wanted: &mut Wanted, scope: &Scope) -> Result<()> {
        let Some(list) = &self.list else { return self.declaration.add_to(wanted, scope) };
        let list = list.evaluate(scope).map_err(|error| error.context("failed to evaluate the list"))?;
        // As in Kyverno, a value that is no list is the only element.
        let elements = list.as_array().map_or(std::slice::from_ref(&*list), Vec::as_slice);
        for (index, element) in elements.iter().enumerate().filter(|(_, element)| !element.is_null()) {
            if let Err(error) = self.add_element(wanted, scope, element, index) {
                wanted.errors.push(error.context(format_args!("element {index}")));
            }
        }
        Ok(())
    }

    fn add_element(&self, wanted: &mut Wanted, scope: &Scope, element: &Value, index: usize) -> Result<()> {
        let with_element = scope.with_element(element, index, 0);
        let scope = with_element.with_context(&self.context);
        if self.preconditions.holds(&scope).map_err(|error| error.context("failed to evaluate preconditions"))? {
            return self.declaration.add_to(wanted, &scope);
        }
        wanted.has_skips = true;
        Ok(())
    }
}
