//! `validate.cel` in a rule of a ClusterPolicy or a Policy. It is a ValidatingAdmissionPolicy in other words.

use std::sync::LazyLock;

use reeve_cel::{Environment, Input, Source, Validator, compile_field, compile_variables};
use reeve_cel_policy::{ParamKind, ParamRef, fields};
use reeve_sdk::{Context, Fault, Field, ValueExt};
use serde_json::Value;

use super::{autogen::Template, constraints::lookups};
use crate::{
    context::Need,
    discovery,
    error::{Error, Result},
    outcome::Outcome,
    request::Request,
};

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(Environment::admission);

pub(crate) struct CelRule {
    validator: Validator,
    parameters: Option<(ParamKind, ParamRef)>,
    names_namespace: bool,
    /// Autogen made it, for the controllers of Pods.
    is_generated: bool,
}

impl CelRule {
    pub(crate) fn compile(rule: &Field, is_generated: bool) -> Result<Self, Fault> {
        let cel = rule.at("validate.cel");
        cel.expect_only(&["expressions", "variables", "auditAnnotations", "paramKind", "paramRef", "generate"])?;
        cel.get("generate").flag()?;
        let mut source = Source {
            variables: fields::named(&cel.get("variables"))?,
            match_conditions: fields::named(&rule.get("celPreconditions"))?,
            validations: fields::validations(&cel.get("expressions"))?,
            audit_annotations: fields::audit_annotations(&cel.get("auditAnnotations"))?,
        };
        if source.validations.is_empty() {
            return Err(cel.get("expressions").invalid("is required"));
        }
        let message = rule.at("validate.message").text()?.unwrap_or_default();
        source.validations.iter_mut().filter(|it| it.message.is_empty()).for_each(|it| it.message = message.into());
        drop_broken_message_expressions(&mut source);
        let validator = Validator::compile(&ENVIRONMENT, &source).map_err(|fault| in_rule(rule, fault))?;

        let parameters = match (ParamKind::parse(&cel.get("paramKind"))?, ParamRef::parse(&cel.get("paramRef"))?) {
            (Some(kind), Some(reference)) => Some((kind, reference)),
            (Some(_), None) => return Err(cel.get("paramRef").invalid("is required with a paramKind")),
            (None, None) if !validator.uses("params") => None,
            (None, _) => return Err(cel.get("paramKind").invalid("is required for parameters")),
        };
        Ok(Self { names_namespace: validator.uses("namespaceObject"), validator, parameters, is_generated })
    }

    pub(crate) fn needs(&self) -> Vec<Need> {
        self.parameters.iter().map(|(kind, _)| Need::Kind(kind.kind.clone())).collect()
    }

    /// `confined` is the namespace of a Policy.
    pub(crate) fn evaluate(&self, cx: &Context, request: &Request, confined: Option<&str>) -> Result<Outcome> {
        let mut input = request.cel_input()?.clone();
        if self.is_generated {
            input = Template::of(&request.review.target.kind).show(&input);
        }
        if self.names_namespace {
            input.namespace_object = lookups(cx, request).namespace()?;
        }
        for parameters in self.parameters(cx, request, confined)? {
            input.params = Input::object(&parameters);
            let found = self.validator.validate(&input);
            if !found.matched {
                return Ok(Outcome::Skip("cel preconditions not met".into()));
            }
            // As in Kyverno, an expression that fails is a violation, whatever the failure policy says.
            if let Some(message) = found.violations.into_iter().map(|it| it.message).chain(found.errors).next() {
                return Ok(Outcome::Fail(message));
            }
        }
        Ok(Outcome::Pass)
    }

    /// A lone null for a rule that takes none.
    fn parameters(&self, cx: &Context, request: &Request, confined: Option<&str>) -> Result<Vec<Value>> {
        let Some((ParamKind { kind, .. }, reference)) = &self.parameters else { return Ok(vec![Value::Null]) };
        let failed = |cause: &str| Err(Error::Read(format!("error in parameterized resource: {cause}")));
        let Some(resource) = discovery::by_kind(cx, kind)? else { return failed(&format!("there is no kind {kind}")) };
        let namespace = if reference.namespace.is_empty() { request.namespace() } else { &reference.namespace };
        if let Some(own) = confined
            && (namespace != own || !resource.is_namespaced)
        {
            return failed(&format!("a policy in the namespace {own} may not read a {kind} outside it"));
        }
        if !resource.is_namespaced && !reference.namespace.is_empty() {
            return failed("paramRef.namespace must not be provided for a cluster-scoped `paramKind`");
        }
        if resource.is_namespaced && !resource.is_guessed && namespace.is_empty() {
            return failed("can't use namespaced paramRef to match cluster-scoped resources");
        }
        let mut found = reference.find(cx, kind, namespace)?;
        found.retain(|object| confined.is_none_or(|own| object.at("metadata.namespace") == own));
        if found.is_empty() && !reference.may_find_none {
            return failed("no params found");
        }
        Ok(found)
    }
}

/// Kyverno runs such a rule, and uses the plain message.
fn drop_broken_message_expressions(source: &mut Source) {
    let mut computed = source.validations.iter_mut().filter(|it| !it.message_expression.is_empty()).peekable();
    let Some(Ok(variables)) = computed.peek().map(|_| compile_variables(&ENVIRONMENT, &source.variables)) else {
        return;
    };
    for validation in computed {
        if compile_field(&ENVIRONMENT, &variables, "", &validation.message_expression, &["string"]).is_err() {
            validation.message_expression.clear();
        }
    }
}

/// Gives a fault in a ValidatingAdmissionPolicy's field the path that the field has in the rule.
fn in_rule(rule: &Field, fault: Fault) -> Fault {
    let (list, rest) = fault.field.split_once('[').unwrap_or((&fault.field, ""));
    let list = match list {
        "matchConditions" => rule.get("celPreconditions"),
        "validations" => rule.at("validate.cel.expressions"),
        _ => rule.at("validate.cel").get(list),
    };
    let field = format!("{}[{rest}", list.invalid("").field);
    fault.at(field)
}
