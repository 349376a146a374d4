use std::cell::OnceCell;

use reeve_cel::{Conditions, Variables};
use reeve_cel_policy::{ParamKind, fields::one_of};
use reeve_sdk::{Fault, Field, ObjectRef, Policy, ValueExt, isolate, matching::MatchResources, prelude::Value};

use super::{Expressions, expressions};
use crate::kinds;

/// A ValidatingAdmissionPolicy or a MutatingAdmissionPolicy.
pub(crate) struct Definition {
    pub(crate) reference: ObjectRef,
    pub(crate) spec: Value,
    /// None if even this can't be read. The policy then matches nothing.
    pub(crate) constraints: Option<MatchResources>,
    pub(crate) param_kind: Option<ParamKind>,
    expressions: OnceCell<Result<Expressions, Broken>>,
}

pub(crate) struct Broken {
    pub(crate) fault: Fault,
    /// The match conditions, if they compile on their own. They still keep the policy from other requests.
    pub(crate) conditions: Conditions,
}

impl Definition {
    pub(crate) fn new(reference: ObjectRef, spec: Value) -> Self {
        let field = Field::new("spec", &spec);
        let constraints = constraints(&field).ok();
        let param_kind = ParamKind::parse(&field.get("paramKind")).ok().flatten();
        Self { reference, spec, constraints, param_kind, expressions: OnceCell::new() }
    }

    pub(crate) fn is_mutating(&self) -> bool {
        kinds::is_mutating(&self.reference.kind)
    }

    pub(crate) fn ignores_failures(&self) -> bool {
        self.spec["failurePolicy"] == "Ignore"
    }

    pub(crate) fn is_reinvoked(&self) -> bool {
        self.spec["reinvocationPolicy"] == "IfNeeded"
    }

    pub(crate) fn applies_configurations(&self) -> bool {
        self.spec["mutations"].items().any(|mutation| mutation["patchType"] == "ApplyConfiguration")
    }

    /// The first call compiles them, and may not be made within `isolate`.
    pub(crate) fn expressions(&self) -> Result<&Expressions, &Broken> {
        let spec = Field::new("spec", &self.spec);
        let broken = |fault| {
            let conditions = expressions::conditions(&spec, &Variables::default()).unwrap_or_default();
            Broken { fault, conditions }
        };
        let compile = || {
            let label = self.reference.kind.to_string();
            let compiled =
                isolate(Policy::new(&self.reference.name).rule(&label), || self.compile(&spec).map_err(broken));
            compiled.unwrap_or_else(|failure| {
                Err(Broken {
                    fault: spec.invalid(format_args!("can't be compiled: {failure}")),
                    conditions: Conditions::default(),
                })
            })
        };
        self.expressions.get_or_init(compile).as_ref()
    }

    fn compile(&self, spec: &Field) -> Result<Expressions, Fault> {
        let shared = ["matchConstraints", "matchConditions", "paramKind", "failurePolicy", "variables"];
        let own =
            if self.is_mutating() { ["mutations", "reinvocationPolicy"] } else { ["validations", "auditAnnotations"] };
        spec.expect_only(&[&shared[..], &own].concat())?;
        constraints(spec)?;
        ParamKind::parse(&spec.get("paramKind"))?;
        one_of(&spec.get("failurePolicy"), &["Fail", "Ignore"])?;
        one_of(&spec.get("reinvocationPolicy"), &["Never", "IfNeeded"])?;
        let expressions =
            if self.is_mutating() { Expressions::mutating(spec)? } else { Expressions::validating(spec)? };
        if self.param_kind.is_none() && expressions.uses("params") {
            return Err(spec.get("paramKind").invalid("is required, since an expression uses `params`"));
        }
        Ok(expressions)
    }
}

fn constraints(spec: &Field) -> Result<MatchResources, Fault> {
    let constraints = MatchResources::parse(&spec.get("matchConstraints"))?;
    let rules = spec.at("matchConstraints.resourceRules");
    if rules.items()?.is_empty() {
        return Err(rules.invalid("is required"));
    }
    Ok(constraints)
}
