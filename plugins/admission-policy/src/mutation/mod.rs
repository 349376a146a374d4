//! Changes an object by the MutatingAdmissionPolicies that match it.

mod conformance;
mod json_patch;
mod merge;

use reeve_cel::{Input, library::check_type_names};
use reeve_sdk::{isolate, patch, prelude::*};

use crate::{
    catalog::{Bound, Catalog},
    policy::{Expressions, Mutation},
    request::{Failure, Request},
    schema::{self, Schema},
};

/// What one policy with one binding did.
struct Mutated {
    object: Value,
    /// Whether its match conditions held.
    has_run: bool,
    /// As in the API server, a mutation that fails leaves the others in place.
    errors: Vec<String>,
}

pub(crate) fn mutate(request: &Request, catalog: &Catalog) -> Result<Ruling> {
    let mut bindings = request.candidates(catalog, true);
    // The policies that must not run twice have a call of their own.
    bindings.retain(|bound| {
        let is_exempt = request.extra.exempt.contains(&bound.definition.reference.name);
        !is_exempt && bound.definition.is_reinvoked() != request.extra.once
    });
    let original = if bindings.is_empty() { None } else { request.review.parse::<Value>()? };
    let Some(original) = original else { return Ok(Ruling::allow()) };

    let mut object = original.clone();
    bindings.retain(|bound| run(request, bound, &mut object));
    if !request.extra.once {
        // As in the API server, whether or not the first pass changed the object.
        bindings.retain(|bound| run(request, bound, &mut object));
    }
    for bound in bindings {
        request.report(bound, bound.policy().pass());
    }
    Ok(Ruling { patch: patch::diff(&original, &object), ..Ruling::allow() })
}

/// Returns whether the policy ran, and with no error.
fn run(request: &Request, bound: &Bound, object: &mut Value) -> bool {
    match isolate(bound.policy(), || evaluate(request, bound, object.clone())) {
        Ok(Ok(Mutated { object: mutated, has_run, errors })) => {
            *object = mutated;
            let has_succeeded = has_run && errors.is_empty();
            errors.into_iter().for_each(|error| request.report_failure(bound, Failure::Evaluation(error)));
            return has_succeeded;
        }
        Ok(Err(failure)) => request.report_failure(bound, failure),
        // The host has reported it.
        Err(_) => {}
    }
    false
}

fn evaluate(request: &Request, bound: &Bound, object: Value) -> Result<Mutated, Failure> {
    let mut mutated = Mutated { object, has_run: false, errors: Vec::new() };
    let Some((Expressions::Mutating(mutator), inputs)) = request.inputs(bound)? else { return Ok(mutated) };
    let kind = &request.review.target.kind;
    let version = request.extra.kind.as_ref().map_or("", |kind| &kind.version);
    let needs_definition = !schema::is_built_in(&kind.group) && bound.definition.applies_configurations();
    let definition = if needs_definition { request.custom_resource_definition()? } else { None };
    let schema = Schema::built_in(kind, version).or_else(|| Schema::custom(definition.as_ref()?, version));

    for input in inputs {
        let current = |object: &Value| Input { object: Input::object(object), ..input.clone() };
        match mutator.conditions.hold(&mutator.variables, &current(&mutated.object)) {
            Ok(true) => mutated.has_run = true,
            Ok(false) => continue,
            Err(error) => {
                mutated.errors.push(error);
                continue;
            }
        }
        for mutation in &mutator.mutations {
            let returned = mutation.expression.evaluate_in_policy(&current(&mutated.object).scope(&mutator.variables));
            match returned.and_then(|returned| apply(mutation, &returned, &mutated.object, schema)) {
                Ok(object) => mutated.object = object,
                Err(error) => mutated.errors.push(error),
            }
        }
    }
    Ok(mutated)
}

fn apply(
    mutation: &Mutation,
    returned: &reeve_cel::Value,
    object: &Value,
    schema: Option<Schema>,
) -> Result<Value, String> {
    check_type_names(returned).map_err(|why| format!("type mismatch: {why}"))?;
    let returned = returned.to_json().map_err(|error| error.to_string())?;
    if !mutation.is_json_patch {
        let schema =
            schema.ok_or("the schema of the object's kind is not known: its CustomResourceDefinition is needed")?;
        return merge::apply(object, returned, schema).map_err(|why| format!("error applying patch: {why}"));
    }
    let patched = json_patch::apply(object, &returned).map_err(|why| format!("JSON Patch: {why}"))?;
    // The API server would drop a misspelt field from a webhook's patch in silence. It prunes custom resources anyway.
    let built_in = schema.filter(|schema| !schema.is_custom());
    conformance::check(&patched, object, built_in.unwrap_or(Schema::ANY), "")
        .map_err(|why| format!("JSON Patch: {why}"))?;
    Ok(patched)
}
