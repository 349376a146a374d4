//! The `mutations` of a MutatingPolicy, and the expression that gives its targets.

use reeve_cel::{Input, Program, Scope, Variables, compile_field};
use reeve_cel_policy::{
    Lookups, Mutation,
    schema::{self, Schema},
};
use reeve_sdk::{Fault, Field, ObjectRef, ValueExt};
use serde_json::Value;

use super::{
    autogen::Template,
    library::ENVIRONMENT,
    usage::{Survey, kind_of},
};
use crate::error::{Error, Result};

pub(super) struct Mutations {
    mutations: Vec<Mutation>,
    targets: Option<Program>,
}

impl Mutations {
    pub(super) fn compile(spec: &Field, variables: &Variables, survey: &mut Survey) -> Result<Self, Fault> {
        const TARGETS: &str = "spec.targetMatchConstraints.expression";
        let mutations = Mutation::compile_all(&ENVIRONMENT, variables, spec)?;
        for (index, mutation) in mutations.iter().enumerate() {
            let key = if mutation.is_json_patch { "jsonPatch" } else { "applyConfiguration" };
            survey.add(&format!("spec.mutations[{index}].{key}.expression"), &mutation.expression)?;
        }
        let written = spec.at("targetMatchConstraints.expression").text()?;
        let targets =
            written.map(|written| compile_field(&ENVIRONMENT, variables, TARGETS, written, &[])).transpose()?;
        if let Some(program) = &targets {
            survey.add_targets(TARGETS, program)?;
        }
        Ok(Self { mutations, targets })
    }

    pub(super) fn applies_configurations(&self) -> bool {
        self.mutations.iter().any(|mutation| !mutation.is_json_patch)
    }

    /// Each mutation sees the object as those before it left it. If one fails, none is applied.
    pub(super) fn apply(
        &self,
        lookups: Lookups,
        object: &Value,
        mut input: Input,
        template: Option<Template>,
        scope: impl Fn(&Input) -> Scope,
    ) -> Result<Value> {
        let kind = &lookups.review.target.kind;
        let version = lookups.extra.kind.as_ref().map_or("", |kind| &kind.version);
        let needs_definition = self.applies_configurations() && !schema::is_built_in(&kind.group);
        let definition = if needs_definition { lookups.custom_resource_definition()? } else { None };

        let mut object = object.clone();
        for (index, mutation) in self.mutations.iter().enumerate() {
            if index > 0 {
                input.object = Input::object(&object);
            }
            // The paths of a JSON patch are as they are written, so it sees a controller as it is.
            let returned = match template.filter(|_| !mutation.is_json_patch) {
                Some(template) => {
                    mutation.evaluate(&scope(&template.show_with_own_path(&input))).map(|it| template.wrap(it))
                }
                None => mutation.evaluate(&scope(&input)),
            };
            // Kyverno holds no JSON patch to a schema. Without one, an apply configuration replaces a list whole.
            let schema = (!mutation.is_json_patch).then(|| {
                let known = Schema::built_in(kind, version).or_else(|| Schema::custom(definition.as_ref()?, version));
                known.unwrap_or(Schema::ANY)
            });
            let mutated = returned.and_then(|returned| mutation.apply(returned, &object, schema));
            object = mutated.map_err(|why| Error::Invalid(why).context(format_args!("spec.mutations[{index}]")))?;
        }
        Ok(object)
    }

    /// The objects that the expression for targets gives: one, or a list's items. None if there is no expression.
    pub(super) fn targets(&self, scope: &Scope) -> Result<Option<Vec<ObjectRef>>> {
        let Some(program) = &self.targets else { return Ok(None) };
        let given = program.evaluate_in_policy(scope).map_err(Error::Invalid)?;
        let objects = given.get("items").map_or_else(|| vec![given.clone()], |items| items.items().collect());
        objects.iter().map(reference).collect::<Result<_>>().map(Some)
    }
}

/// It leaves the rest alone, which in a Secret may be hidden.
fn reference(object: &reeve_cel::Value) -> Result<ObjectRef> {
    let [api_version, kind, metadata] = ["apiVersion", "kind", "metadata"]
        .map(|field| object.get(field).and_then(|value| value.to_json().ok()).unwrap_or_default());
    if [&api_version, &kind, &metadata["name"]].iter().any(|part| part.text().is_empty()) {
        return Err(Error::invalid("spec.targetMatchConstraints.expression: must give an object or a list of objects"));
    }
    Ok(kind_of(api_version.text(), kind.text()).at(metadata["namespace"].text(), metadata["name"].text()))
}
