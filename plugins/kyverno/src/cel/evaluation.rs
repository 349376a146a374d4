//! What a policy makes of one request. Each function gives None if the policy doesn't match it.

use reeve_cel::{Input, Scope};
use reeve_sdk::{Context, ObjectRef};
use serde_json::Value;

use super::{
    CelException, CelPolicy, Generated, Judged,
    autogen::Template,
    constraints::lookups,
    exception::{Allowed, Excepted},
    library::{Call, Caller},
    policy::Body,
    settings::PolicyType,
};
use crate::{
    error::{Error, Result},
    outcome::{Mutated, Outcome},
    request::Request,
};

const UNMET: &str = "match conditions not met";

/// A request that the policy's constraints match.
struct Matched<'a> {
    cx: &'a Context<'a>,
    request: &'a Request<'a>,
    input: Input,
    /// The policy is for Pods, and the object is a controller of them.
    template: Option<Template>,
    call: Call,
}

/// A policy whose match conditions hold, and that no exception skips.
struct InForce<'a> {
    body: &'a Body,
    allowed: &'a Allowed,
    /// That of the match conditions.
    scope: Scope,
    caller: &'a Caller<'a>,
}

enum Ended<T> {
    Done(T),
    Skip { reason: String, is_reported_as_pass: bool },
}

impl CelPolicy {
    pub(crate) fn validate(
        &self,
        cx: &Context,
        request: &Request,
        exceptions: &[CelException],
    ) -> Result<Option<Judged>> {
        let Some(matched) = self.matched(cx, request, PolicyType::Validating)? else { return Ok(None) };
        let ended = self.run(&matched, exceptions, |it| match it.body {
            Body::Validating(validations) => validations.judge(&it.scope),
            _ => unreachable!("a policy's body is of its type"),
        });
        Ok(Some(match ended? {
            Ended::Done(judged) => judged,
            Ended::Skip { is_reported_as_pass: true, .. } => Outcome::Pass.into(),
            Ended::Skip { reason, .. } => Outcome::Skip(reason).into(),
        }))
    }

    /// `object` is the request's, as other policies have left it. As in Kyverno, a policy that applies counts as a
    /// change even if it leaves the object as it was.
    pub(crate) fn mutate(
        &self,
        cx: &Context,
        request: &Request,
        object: &Value,
        exceptions: &[CelException],
    ) -> Result<Option<Mutated>> {
        if object.is_null() || self.has_own_targets() {
            return Ok(None);
        }
        let Some(mut matched) = self.matched(cx, request, PolicyType::Mutating)? else { return Ok(None) };
        if matched.template.is_some() && request.has_fixed_template() {
            return Ok(None);
        }
        matched.input.object = Input::object(object);
        self.mutated(&matched, object, exceptions).map(Some)
    }

    /// Whether a request makes it mutate its own targets.
    pub(crate) fn is_triggered_by(&self, cx: &Context, request: &Request) -> Result<bool> {
        let Some(matched) = self.matched(cx, request, PolicyType::Mutating)? else { return Ok(false) };
        Ok(matched.template.is_none() && matches!(self.run(&matched, &[], |_| Ok(()))?, Ended::Done(())))
    }

    /// The objects that `targetMatchConstraints.expression` gives for a trigger. None if there is no expression.
    pub(crate) fn given_targets(&self, cx: &Context, trigger: &Request) -> Result<Option<Vec<ObjectRef>>> {
        let Body::Mutating(mutations) = self.body.as_ref().map_err(Clone::clone)? else { return Ok(None) };
        let scope = Allowed::default().scope(&self.variables, &self.input(cx, trigger)?);
        Caller::new(cx, trigger, &self.origin, Call::Reconcile).run(|| mutations.targets(&scope))
    }

    /// The request shows an existing object. The expressions see that as `object`, and the trigger's as `request`.
    pub(crate) fn mutate_target(
        &self,
        cx: &Context,
        target: &Request,
        trigger: &Request,
        exceptions: &[CelException],
    ) -> Result<Option<Mutated>> {
        let is_given = self.has_own_targets() && self.targets.is_empty();
        if !self.may_reach(target) || !(is_given || self.targets.matches(cx, target, true)?) {
            return Ok(None);
        }
        let input = Input { request: trigger.cel_input()?.request.clone(), ..self.input(cx, target)? };
        self.mutated(
            &Matched { cx, request: target, input, template: None, call: Call::Reconcile },
            target.object()?,
            exceptions,
        )
        .map(Some)
    }

    pub(crate) fn generate(
        &self,
        cx: &Context,
        request: &Request,
        exceptions: &[CelException],
    ) -> Result<Option<Generated>> {
        let Some(matched) = self.matched(cx, request, PolicyType::Generating)? else { return Ok(None) };
        let ended = self.run(&matched, exceptions, |it| match it.body {
            Body::Generating(generations) => generations.run(&it.scope).map(|()| it.caller.take_generated()),
            _ => unreachable!("a policy's body is of its type"),
        });
        Ok(Some(match ended? {
            Ended::Done(objects) => Generated::Objects(objects),
            Ended::Skip { reason, .. } => Generated::Skip(reason),
        }))
    }

    fn mutated(&self, matched: &Matched, object: &Value, exceptions: &[CelException]) -> Result<Mutated> {
        let ended = self.run(matched, exceptions, |it| {
            let Body::Mutating(mutations) = it.body else { unreachable!("a policy's body is of its type") };
            let scope = |input: &Input| it.allowed.scope(&self.variables, input);
            mutations.apply(
                lookups(matched.cx, matched.request),
                object,
                matched.input.clone(),
                matched.template,
                scope,
            )
        });
        Ok(match ended? {
            Ended::Done(object) => Mutated::Changed(object),
            Ended::Skip { is_reported_as_pass: true, .. } => Mutated::Changed(object.clone()),
            Ended::Skip { reason, .. } => Mutated::Skip(reason),
        })
    }

    fn matched<'a>(
        &self,
        cx: &'a Context<'a>,
        request: &'a Request<'a>,
        wanted: PolicyType,
    ) -> Result<Option<Matched<'a>>> {
        if self.of_type != wanted || !self.may_reach(request) {
            return Ok(None);
        }
        let is_only_call = wanted != PolicyType::Validating;
        let template = match &self.controllers {
            _ if self.constraints.matches(cx, request, is_only_call)? => None,
            Some((_, constraints)) if constraints.matches(cx, request, is_only_call)? => {
                Some(Template::of(&request.review.target.kind))
            }
            _ => return Ok(None),
        };
        let call =
            if wanted == PolicyType::Generating || self.has_own_targets() { Call::Reconcile } else { Call::Admit };
        Ok(Some(Matched { cx, request, input: self.input(cx, request)?, template, call }))
    }

    fn input(&self, cx: &Context, request: &Request) -> Result<Input> {
        let mut input = request.cel_input()?.clone();
        if self.usage.names_namespace {
            input.namespace_object = lookups(cx, request).namespace()?;
        }
        Ok(input)
    }

    /// Calls `act` unless an exception or a match condition keeps the policy from the request.
    fn run<T>(
        &self,
        matched: &Matched,
        exceptions: &[CelException],
        act: impl FnOnce(InForce) -> Result<T>,
    ) -> Result<Ended<T>> {
        let Matched { cx, request, input, template, call } = matched;
        // As in Kyverno, an exception sees a controller as it is.
        let allowed = match Excepted::by(exceptions, &self.origin, cx, request, input)? {
            Excepted::Wholly { reason, is_reported_as_pass } => return Ok(Ended::Skip { reason, is_reported_as_pass }),
            Excepted::Partly(allowed) => allowed,
        };
        let shown = template.map(|template| match self.of_type {
            PolicyType::Mutating => template.show_with_own_path(input),
            _ => template.show(input),
        });
        let scope = allowed.scope(&self.variables, shown.as_ref().unwrap_or(input));
        let caller = Caller::new(cx, request, &self.origin, *call);
        caller.run(|| match (self.conditions.hold_in(&scope), &self.body) {
            (Ok(false), _) => Ok(Ended::Skip { reason: UNMET.into(), is_reported_as_pass: false }),
            (_, Err(fault)) => Err(fault.clone().into()),
            (Err(error), _) => Err(Error::Invalid(error)),
            (Ok(true), Ok(body)) => act(InForce { body, allowed: &allowed, scope, caller: &caller }).map(Ended::Done),
        })
    }
}
