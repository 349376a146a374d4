//! A policy's `mutations`: apply configurations and JSON patches. Errors are in the API server's words.

mod conformance;
mod merge;

use reeve_cel::{Environment, Program, Scope, Variables, compile_field, library::check_type_names};
use reeve_sdk::{Fault, Field, prelude::Value};

use crate::{json_patch, schema::Schema};

pub struct Mutation {
    /// Else it is an apply configuration.
    pub is_json_patch: bool,
    pub expression: Program,
}

impl Mutation {
    /// Compiles `spec.mutations`. The environment must have `patch_types`.
    pub fn compile_all(environment: &Environment, variables: &Variables, spec: &Field) -> Result<Vec<Self>, Fault> {
        let mut mutations = Vec::new();
        for (index, mutation) in spec.get("mutations").items()?.iter().enumerate() {
            let (key, result) = match mutation.get("patchType").required_text()? {
                "JSONPatch" => ("jsonPatch", "list(JSONPatch)"),
                "ApplyConfiguration" => ("applyConfiguration", "Object"),
                _ => return Err(mutation.get("patchType").invalid("must be JSONPatch or ApplyConfiguration")),
            };
            mutation.expect_only(&["patchType", key])?;
            mutation.get(key).expect_only(&["expression"])?;
            let written = mutation.get(key).get("expression").required_text()?;
            let field = format!("spec.mutations[{index}].{key}.expression");
            let expression = compile_field(environment, variables, &field, written, &[result])?;
            mutations.push(Self { is_json_patch: key == "jsonPatch", expression });
        }
        if mutations.is_empty() {
            return Err(spec.get("mutations").invalid("is required"));
        }
        Ok(mutations)
    }

    /// The apply configuration, or the list of operations.
    pub fn evaluate(&self, scope: &Scope) -> Result<Value, String> {
        let returned = self.expression.evaluate_in_policy(scope)?;
        check_type_names(&returned).map_err(|why| format!("type mismatch: {why}"))?;
        returned.to_json().map_err(|error| error.to_string())
    }

    /// The object as changed by what [`Mutation::evaluate`] returned. What it adds must fit the schema.
    pub fn apply(&self, returned: Value, object: &Value, schema: Option<Schema>) -> Result<Value, String> {
        if !self.is_json_patch {
            let schema =
                schema.ok_or("the schema of the object's kind is not known: its CustomResourceDefinition is needed")?;
            return merge::apply(object, returned, schema).map_err(|why| format!("error applying patch: {why}"));
        }
        let patched = json_patch::apply(object, &returned).map_err(|why| format!("JSON Patch: {why}"))?;
        // The API server would drop a misspelt field from a webhook's patch in silence. It prunes custom kinds anyway.
        let built_in = schema.filter(|schema| !schema.is_custom());
        conformance::check(&patched, object, built_in.unwrap_or(Schema::ANY), "")
            .map_err(|why| format!("JSON Patch: {why}"))?;
        Ok(patched)
    }
}
