use std::sync::LazyLock;

use reeve_cel::{Conditions, Environment, Input, Source, Validator, Variables, compile_variables, library};
use reeve_cel_policy::{
    Mutation,
    fields::{self, in_spec},
};
use reeve_sdk::{Fault, Field};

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

impl Expressions {
    pub(super) fn validating(spec: &Field) -> Result<Self, Fault> {
        let source = Source {
            variables: fields::named(&spec.get("variables"))?,
            match_conditions: fields::named(&spec.get("matchConditions"))?,
            validations: fields::validations(&spec.get("validations"))?,
            audit_annotations: fields::audit_annotations(&spec.get("auditAnnotations"))?,
        };
        if source.validations.is_empty() && source.audit_annotations.is_empty() {
            return Err(spec.get("validations").invalid("is required if there are no auditAnnotations"));
        }
        Validator::compile(&VALIDATING, &source).map(Self::Validating).map_err(in_spec)
    }

    pub(super) fn mutating(spec: &Field) -> Result<Self, Fault> {
        let variables = compile_variables(&MUTATING, &fields::named(&spec.get("variables"))?).map_err(in_spec)?;
        let conditions = conditions(spec, &variables)?;
        let mutations = Mutation::compile_all(&MUTATING, &variables, spec)?;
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
    Conditions::compile(&VALIDATING, variables, &fields::named(&spec.get("matchConditions"))?).map_err(in_spec)
}
