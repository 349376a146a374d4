//! The PolicyException of the group `policies.kyverno.io`.

use reeve_cel::{Conditions, Input, Scope, Variables};
use reeve_cel_policy::fields::{self, in_spec, one_of};
use reeve_sdk::{Context, Fault, Field};
use serde_json::json;

use super::{
    constraints::lookups,
    library::{Call, Caller, ENVIRONMENT},
    usage::{Survey, Usage},
};
use crate::{
    context::Need,
    error::{Error, Result},
    index::{Filed, Origin},
    request::Request,
};

pub(crate) struct CelException {
    origin: Origin,
    /// With a fault, it excepts nothing.
    terms: Result<Terms, Fault>,
}

struct Terms {
    /// The kind and name of each policy.
    policies: Vec<(String, String)>,
    conditions: Conditions,
    images: Vec<String>,
    values: Vec<String>,
    is_reported_as_pass: bool,
    usage: Usage,
}

/// What the exceptions that hold for a request make of one policy.
pub(super) enum Excepted {
    Wholly {
        reason: String,
        is_reported_as_pass: bool,
    },
    /// The policy is evaluated, and may look at what they allow.
    Partly(Allowed),
}

#[derive(Default)]
pub(super) struct Allowed {
    images: Vec<String>,
    values: Vec<String>,
}

impl CelException {
    pub(crate) fn compile(filed: &Filed) -> Self {
        Self { origin: filed.origin.clone(), terms: Terms::compile(&Field::new("spec", &filed.manifest["spec"])) }
    }

    pub(crate) fn fault(&self) -> Option<&Fault> {
        self.terms.as_ref().err()
    }

    pub(crate) fn needs(&self) -> Vec<Need> {
        self.terms.iter().flat_map(|terms| terms.usage.reads.clone()).collect()
    }

    /// One whose conditions fail doesn't hold, and the policy judges the request as if it weren't there.
    fn holds(&self, terms: &Terms, cx: &Context, request: &Request, input: &Input) -> Result<bool> {
        let mut input = input.clone();
        if terms.usage.names_namespace {
            input.namespace_object = lookups(cx, request).namespace()?;
        }
        let scope = Allowed::default().scope(&Variables::default(), &input);
        // It reads alike in a reconcile, so that it holds there for the same objects.
        let caller = Caller::new(cx, request, &self.origin, Call::Admit);
        Ok(caller.run(|| terms.conditions.hold_in(&scope).map_err(Error::Invalid)) == Ok(true))
    }
}

impl Terms {
    fn compile(spec: &Field) -> Result<Self, Fault> {
        spec.expect_only(&["policyRefs", "matchConditions", "images", "allowedValues", "reportResult"])?;
        let mut policies = Vec::new();
        for reference in spec.get("policyRefs").items()? {
            reference.expect_only(&["kind", "name"])?;
            policies
                .push((reference.get("kind").required_text()?.into(), reference.get("name").required_text()?.into()));
        }
        if policies.is_empty() {
            return Err(spec.get("policyRefs").invalid("is required"));
        }
        let variables = Variables::default();
        let written = fields::named(&spec.get("matchConditions"))?;
        let conditions = Conditions::compile(&ENVIRONMENT, &variables, &written).map_err(in_spec)?;
        let mut survey = Survey::new(true, false);
        survey.add_shared(&variables, &conditions)?;
        let strings = |name| spec.get(name).strings().map(|texts| texts.into_iter().map(String::from).collect());
        Ok(Self {
            policies,
            conditions,
            images: strings("images")?,
            values: strings("allowedValues")?,
            is_reported_as_pass: one_of(&spec.get("reportResult"), &["skip", "pass"])? == Some("pass"),
            usage: survey.finish(),
        })
    }

    fn names(&self, policy: &Origin) -> bool {
        let is_it = |(kind, name): &(String, String)| name.ends_with(&policy.name) && *kind == policy.kind().name;
        let mut named = self.policies.iter().filter(|it| is_it(it));
        named.any(|(_, name)| *name == policy.name || *name == policy.key())
    }
}

impl Excepted {
    pub(super) fn by(
        exceptions: &[CelException],
        policy: &Origin,
        cx: &Context,
        request: &Request,
        input: &Input,
    ) -> Result<Self> {
        let mut allowed = Allowed::default();
        let mut whole = Vec::new();
        for exception in exceptions {
            let Ok(terms) = &exception.terms else { continue };
            if terms.names(policy) && exception.holds(terms, cx, request, input)? {
                if terms.images.is_empty() && terms.values.is_empty() {
                    whole.push((exception.origin.key(), terms.is_reported_as_pass));
                }
                allowed.images.extend_from_slice(&terms.images);
                allowed.values.extend_from_slice(&terms.values);
            }
        }
        let Some(&(_, is_reported_as_pass)) = whole.first() else { return Ok(Self::Partly(allowed)) };
        let keys = Vec::from_iter(whole.into_iter().map(|(key, _)| key)).join(", ");
        Ok(Self::Wholly { reason: format!("rule is skipped due to policy exception: {keys}"), is_reported_as_pass })
    }
}

impl Allowed {
    /// What a policy's expressions see.
    pub(super) fn scope(&self, variables: &Variables, input: &Input) -> Scope {
        variables.scope([
            ("object", input.object.clone()),
            ("oldObject", input.old_object.clone()),
            ("request", input.request.clone()),
            ("namespaceObject", input.namespace_object.clone()),
            ("exceptions", (&json!({"allowedImages": self.images, "allowedValues": self.values})).into()),
        ])
    }
}
