//! Changes an object by the MutatingAdmissionPolicies that match it.

use reeve_cel::Input;
use reeve_cel_policy::schema::{self, Schema};
use reeve_sdk::{isolate, patch, prelude::*};

use crate::{
    catalog::{Bound, Catalog},
    policy::Expressions,
    request::{Failure, Request},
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
    let definition = if needs_definition { request.lookups().custom_resource_definition()? } else { None };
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
            let returned = mutation.evaluate(&current(&mutated.object).scope(&mutator.variables));
            match returned.and_then(|returned| mutation.apply(returned, &mutated.object, schema)) {
                Ok(object) => mutated.object = object,
                Err(error) => mutated.errors.push(error),
            }
        }
    }
    Ok(mutated)
}
