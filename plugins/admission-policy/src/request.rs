//! One request: which bindings match it, and what their expressions see.

use std::cell::OnceCell;

use reeve_cel::{Input, Variables};
use reeve_cel_policy::{LookupError, Lookups, schema};
use reeve_sdk::{
    Policy, PolicyAction, PolicyResult, ReadError, ReviewExtra,
    matching::{Matched, Target},
    prelude::*,
};

use crate::{
    catalog::{Bound, Catalog},
    policy::Expressions,
};

pub(crate) struct Request<'a> {
    pub(crate) cx: &'a Context<'a>,
    pub(crate) review: &'a Review,
    pub(crate) extra: &'a ReviewExtra,
    target: Target<'a>,
    input: OnceCell<Result<Input, String>>,
}

/// Why a policy can't be evaluated.
pub(crate) enum Failure {
    /// The API server refuses the request for this whatever the binding's actions are, unless the policy ignores
    /// failures.
    Configuration(String),
    Evaluation(String),
}

impl From<ReadError> for Failure {
    fn from(error: ReadError) -> Self {
        Self::Evaluation(error.to_string())
    }
}

impl From<LookupError> for Failure {
    fn from(error: LookupError) -> Self {
        Self::Evaluation(error.to_string())
    }
}

impl<'a> Request<'a> {
    pub(crate) fn new(cx: &'a Context<'a>, review: &'a Review, extra: &'a ReviewExtra) -> Self {
        Self { cx, review, extra, target: Target::new(cx, review, extra), input: OnceCell::new() }
    }

    pub(crate) fn lookups(&self) -> Lookups<'a> {
        Lookups { cx: self.cx, review: self.review, extra: self.extra }
    }

    /// The bindings that may match. It reads nothing, since a read that fails must fail one policy alone.
    pub(crate) fn candidates<'c>(&self, catalog: &'c Catalog, mutating: bool) -> Vec<&'c Bound> {
        let may_match = |bound: &&Bound| {
            bound.definition.is_mutating() == mutating
                && !(bound.is_stored() && self.lookups().is_live())
                && bound.definition.constraints.as_ref().is_some_and(|it| it.may_match(&self.target))
                && bound.binding.resources.may_match(&self.target)
        };
        catalog.bound.iter().filter(may_match).collect()
    }

    fn matches(&self, Bound { definition, binding, .. }: &Bound) -> Result<bool, Failure> {
        let Some(constraints) = &definition.constraints else { return Ok(false) };
        let is_served = |version: &str| self.lookups().is_served(version);
        let matched = constraints.matches(&self.target, is_served)?;
        if matched == Matched::No || binding.resources.matches(&self.target, is_served)? == Matched::No {
            return Ok(false);
        }
        Ok(self.lookups().is_evaluated(&matched, definition.is_mutating())?)
    }

    /// The policy's expressions and an input for each of its parameters, or None if it turns out not to apply.
    pub(crate) fn inputs<'c>(&self, bound: &'c Bound) -> Result<Option<(&'c Expressions, Vec<Input>)>, Failure> {
        let Bound { definition, binding, .. } = bound;
        if !self.matches(bound)? {
            return Ok(None);
        }
        if let Some(fault) = &binding.fault {
            return Err(Failure::Evaluation(format!("failed to configure binding: {fault}")));
        }
        let parse = || Input::of(self.review).map_err(|error| format!("the object can't be read: {error}"));
        let shared = self.input.get_or_init(parse).as_ref().map_err(|why| Failure::Evaluation(why.clone()))?;
        let with = |params: &Value| Input { params: Input::object(params), ..shared.clone() };
        let mut inputs = Vec::from_iter(self.parameters(bound)?.iter().map(with));
        match definition.expressions() {
            Ok(expressions) => {
                if expressions.uses("namespaceObject") {
                    let namespace = self.lookups().namespace()?;
                    inputs.iter_mut().for_each(|input| input.namespace_object = namespace.clone());
                }
                Ok(Some((expressions, inputs)))
            }
            Err(it) if inputs.iter().all(|input| it.conditions.hold(&Variables::default(), input) == Ok(false)) => {
                Ok(None)
            }
            Err(broken) => Err(Failure::Evaluation(broken.fault.to_string())),
        }
    }

    /// A lone null for a policy that takes none.
    fn parameters(&self, bound: &Bound) -> Result<Vec<Value>, Failure> {
        let (Some(kind), Some(param_ref)) = (&bound.definition.param_kind, &bound.binding.param_ref) else {
            return Ok(vec![Value::Null]);
        };
        // A stored binding takes parameters from files only where no API server has the last word.
        let sources = bound.sources();
        for source in if bound.is_stored() && !self.extra.offline { &sources[..1] } else { &sources } {
            let found = param_ref.find(self.cx, &kind.kind.in_source(*source), self.target.namespace())?;
            if !found.is_empty() {
                return Ok(found);
            }
        }
        let is_unserved = schema::is_built_in(&kind.kind.group) && !schema::is_served(&kind.kind, &kind.version);
        let cause = if is_unserved || bound.lacks_param_kind {
            "failed to find resource referenced by paramKind"
        } else if param_ref.lacks_namespace(self.cx, &kind.kind, self.target.namespace())? {
            "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources"
        } else if param_ref.may_find_none {
            return Ok(Vec::new());
        } else {
            "no params found for policy binding with `Deny` parameterNotFoundAction"
        };
        Err(Failure::Configuration(format!("failed to configure binding: {cause}")))
    }

    /// Words the result as the API server would, and reports it.
    pub(crate) fn report(&self, bound: &Bound, mut result: PolicyResult) {
        let Bound { definition, binding, .. } = bound;
        let kind = if definition.is_mutating() { "policy" } else { "ValidatingAdmissionPolicy" };
        let names = format!("{kind} '{}' with binding '{}'", result.policy, result.rule);
        if result.warns() {
            result.prefix = format!("Validation failed for {names}: ");
        } else if result.refuses() {
            result.prefix = format!("{names} denied request: ");
            let (reason, code) = match result.reason.as_str() {
                "Unauthorized" => ("Unauthorized", 401),
                "Forbidden" => ("Forbidden", 403),
                "RequestEntityTooLarge" => ("RequestEntityTooLarge", 413),
                _ if definition.is_mutating() => ("Forbidden", 403),
                _ => ("Invalid", 422),
            };
            result.reason = reason.into();
            result.code = Some(code);
        }
        let elsewhere = |namespace: &str| !namespace.is_empty() && namespace != self.target.namespace();
        let reads_elsewhere = binding.param_ref.as_ref().is_some_and(|param_ref| elsewhere(&param_ref.namespace));
        let reads_secrets = definition.param_kind.as_ref().is_some_and(|it| it.kind == Kind::SECRET);
        let (self_contained, enforced_by_server) = (!reads_elsewhere && !reads_secrets, bound.is_stored());
        self.cx.report(PolicyResult { self_contained, enforced_by_server, ..result });
    }

    pub(crate) fn report_failure(&self, bound: &Bound, failure: Failure) {
        let result = match failure {
            Failure::Configuration(message) if !bound.definition.ignores_failures() => {
                bound.policy().on_failure(PolicyAction::Deny).error(message)
            }
            Failure::Configuration(message) | Failure::Evaluation(message) => bound.policy().error(message),
        };
        self.report(bound, result);
    }
}

impl Bound {
    /// Results name the binding as their rule.
    pub(crate) fn policy(&self) -> Policy<'_> {
        let on_failure = if self.definition.ignores_failures() { PolicyAction::Audit } else { self.binding.action() };
        Policy::new(&self.definition.reference.name).rule(&self.binding.reference.name).on_failure(on_failure)
    }
}
