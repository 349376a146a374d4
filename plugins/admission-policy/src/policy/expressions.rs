use std::sync::LazyLock;

use reeve_cel::{
    AuditAnnotation, Conditions, Environment, Input, Named, Program, Source, Validation, Validator, Variables,
    compile_field, compile_variables, library,
};
use reeve_sdk::{Fault, Field};

use super::one_of;

static VALIDATING: LazyLock<Environment> = LazyLock::new(Environment::admission);
static MUTATING: LazyLock<Environment> =
    LazyLock::new(|| Environment::new(&[library::kubernetes, library::patch_types, Input::declare]));

/// A policy's compiled CEL.
pub(crate) enum Expressions {
    Validating(Validator),
    Mutating(Mutator),
}

pub(crate) struct Mutator {
    pub(crate) variables: Variables,
    pub(crate) conditions: Conditions,
    pub(crate) mutations: Vec<Mutation>,
}

pub(crate) struct Mutation {
    /// Else it is an apply configuration.
    pub(crate) is_json_patch: bool,
    pub(crate) expression: Program,
}

impl Expressions {
    pub(super) fn validating(spec: &Field) -> Result<Self, Fault> {
        let source = Source {
            variables: each(&spec.get("variables"), named)?,
            match_conditions: each(&spec.get("matchConditions"), named)?,
            validations: each(&spec.get("validations"), validation)?,
            audit_annotations: each(&spec.get("auditAnnotations"), audit_annotation)?,
        };
        if source.validations.is_empty() && source.audit_annotations.is_empty() {
            return Err(spec.get("validations").invalid("is required if there are no auditAnnotations"));
        }
        Validator::compile(&VALIDATING, &source).map(Self::Validating).map_err(in_spec)
    }

    pub(super) fn mutating(spec: &Field) -> Result<Self, Fault> {
        let variables = compile_variables(&MUTATING, &each(&spec.get("variables"), named)?).map_err(in_spec)?;
        let conditions = conditions(spec, &variables)?;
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
            let expression = compile_field(&MUTATING, &variables, &field, written, &[result])?;
            mutations.push(Mutation { is_json_patch: key == "jsonPatch", expression });
        }
        if mutations.is_empty() {
            return Err(spec.get("mutations").invalid("is required"));
        }
        Ok(Self::Mutating(Mutator { variables, conditions, mutations }))
    }

    pub(crate) fn uses(&self, variable: &str) -> bool {
        match self {
            Self::Validating(validator) => validator.uses(variable),
            Self::Mutating(Mutator { variables, conditions, mutations }) => {
                let mutations_do = mutations.iter().any(|mutation| mutation.expression.uses(variable));
                mutations_do || variables.uses(variable) || conditions.uses(variable)
            }
        }
    }
}

pub(super) fn conditions(spec: &Field, variables: &Variables) -> Result<Conditions, Fault> {
    Conditions::compile(&VALIDATING, variables, &each(&spec.get("matchConditions"), named)?).map_err(in_spec)
}

fn in_spec(fault: Fault) -> Fault {
    let field = format!("spec.{}", fault.field);
    fault.at(field)
}

fn each<T>(list: &Field, read: fn(&Field) -> Result<T, Fault>) -> Result<Vec<T>, Fault> {
    list.items()?.iter().map(read).collect()
}

fn named(field: &Field) -> Result<Named, Fault> {
    field.expect_only(&["name", "expression"])?;
    let name = field.get("name").required_text()?.into();
    Ok(Named { name, expression: field.get("expression").required_text()?.into() })
}

fn validation(field: &Field) -> Result<Validation, Fault> {
    const REASONS: [&str; 4] = ["Unauthorized", "Forbidden", "Invalid", "RequestEntityTooLarge"];
    field.expect_only(&["expression", "message", "messageExpression", "reason"])?;
    Ok(Validation {
        expression: field.get("expression").required_text()?.into(),
        message: field.get("message").text()?.unwrap_or_default().into(),
        message_expression: field.get("messageExpression").text()?.unwrap_or_default().into(),
        reason: one_of(&field.get("reason"), &REASONS)?.map(String::from),
    })
}

fn audit_annotation(field: &Field) -> Result<AuditAnnotation, Fault> {
    field.expect_only(&["key", "valueExpression"])?;
    let key = field.get("key").required_text()?.into();
    Ok(AuditAnnotation { key, value_expression: field.get("valueExpression").required_text()?.into() })
}
