//! What a rule makes of one trigger.

use reeve_sdk::{Context, Field, Filter, Metadata, ValueExt, matching};
use serde_json::Value;

use super::{
    rule::{Body, Mode, Rule},
    trigger::TriggerKind,
};
use crate::{
    cel::{CelPolicy, Generated},
    discovery,
    error::{Error, Result},
    exception::Exceptions,
    existing::Target,
    generate::{Downstream, Wanted},
    index,
    matching::{Subject, has_wildcard},
    objects,
    outcome::Mutated,
    policy::{self, Action, Applied, Evaluation, Given, Policy},
    request::{Request, check_revealed},
};

pub(super) enum Effect {
    Objects(Wanted),
    Targets(Vec<Target>),
}

impl Rule<'_> {
    /// False only if the rule is known not to match the object, whoever asks. It looks at the metadata alone.
    pub(super) fn may_select(&self, cx: &Context, kind: &TriggerKind, metadata: &Metadata) -> bool {
        let operation = self.events.operations.first().copied().unwrap_or_default();
        let occasion = kind.occasion(&kind.head(metadata), operation, "", cx.now());
        let request = occasion.request();
        if self.ignores(&request.review.target) {
            return false;
        }
        // A trigger that may come to match must be seen when it is new, or it would be taken for new then.
        if self.events.sees_only_creation() && self.selects_by_labels {
            return true;
        }
        match self.body {
            Body::Classic(_, rule) => {
                let matches = || rule.matcher.matches(&Subject::new(cx, &request)?.whoever_asks(), request.object()?);
                matches().unwrap_or(true)
            }
            Body::Cel(policy) => policy.may_match(&request, &matching::Target::new(cx, request.review, request.extra)),
        }
    }

    /// Whether a request that is being admitted sets the rule off, as far as that can be told without its effect.
    pub(super) fn is_set_off_by(&self, cx: &Context, request: &Request) -> Result<bool> {
        let exceptions = Exceptions::compile(&index::exceptions(cx)?);
        match self.body {
            Body::Classic(policy, rule) => {
                let evaluation = Evaluation {
                    subject: &Subject::new(cx, request)?,
                    exceptions: &exceptions,
                    given: &Given::default(),
                };
                Ok(matches!(evaluation.in_scope(policy, rule, |_, _, _| Ok(()))?, Applied::Done(())))
            }
            Body::Cel(policy) => {
                Ok(policy.may_match(request, &matching::Target::new(cx, request.review, request.extra)))
            }
        }
    }

    /// With `was_admitted`, the user and the operation have already been matched. A user's roles may have changed since.
    pub(super) fn evaluate(&self, cx: &Context, request: &Request, was_admitted: bool) -> Result<Applied<Effect>> {
        objects::check_readable(&request.review.target, request.resource()?)?;
        if self.reads_secret_values {
            check_revealed(&request.review.target.kind, std::slice::from_ref(request.resource()?))?;
        }
        let exceptions = Exceptions::compile(&index::exceptions(cx)?);
        let mut applied = match self.body {
            Body::Classic(policy, rule) => {
                let subject = Subject::new(cx, request)?;
                let subject = if was_admitted { subject.whoever_asks() } else { subject };
                classic(
                    Evaluation { subject: &subject, exceptions: &exceptions, given: &Given::default() },
                    policy,
                    rule,
                )?
            }
            Body::Cel(policy) if self.mode == Mode::Mutate => self.mutated_by_cel(cx, policy, request, &exceptions)?,
            Body::Cel(policy) => generated_by_cel(policy.generate(cx, request, &exceptions.cel)?),
        };
        if let Applied::Done(Effect::Objects(wanted)) = &mut applied {
            for downstream in std::mem::take(&mut wanted.objects) {
                match self.placed(cx, downstream) {
                    Ok(downstream) => wanted.objects.push(downstream),
                    Err(error) => wanted.errors.push(error),
                }
            }
        }
        Ok(applied)
    }

    /// Checks the object's namespace against its kind's scope, and against the policy's own.
    fn placed(&self, cx: &Context, mut downstream: Downstream) -> Result<Downstream> {
        let target = &mut downstream.target;
        let is_namespaced = discovery::by_kind(cx, &target.kind)?.map(|resource| resource.is_namespaced);
        match (self.origin.confinement(), is_namespaced) {
            (Some(own), Some(true)) if target.namespace.is_empty() || target.namespace == own => {
                target.namespace = own.into()
            }
            (Some(own), Some(_)) => return Err(objects::outside(own)),
            (Some(_), None) => return Err(Error::Invalid(format!("the cluster has no kind {}", target.kind))),
            (None, Some(true)) if target.namespace.is_empty() => {
                return Err(Error::Invalid(format!("{target} needs a namespace")));
            }
            (None, Some(false)) => target.namespace.clear(),
            (None, _) => {}
        }
        downstream.object["metadata"]["namespace"] = target.namespace.as_str().into();
        Ok(downstream)
    }

    fn mutated_by_cel(
        &self,
        cx: &Context,
        policy: &CelPolicy,
        trigger: &Request,
        exceptions: &Exceptions,
    ) -> Result<Applied<Effect>> {
        if policy.has_own_targets() && !policy.is_triggered_by(cx, trigger)? {
            return Ok(Applied::NoMatch);
        }
        let mut targets = Vec::new();
        for (kind, object) in self.targets_of_cel(cx, policy, trigger)? {
            let target = objects::reference(&kind.resource.kind(), &object);
            let apply = |object: &Value| {
                objects::check_readable(&target, object)?;
                let shown =
                    kind.occasion(object, "UPDATE", &trigger.extra.request_uid, trigger.time.unwrap_or(cx.now()));
                policy.mutate_target(cx, &shown.request(), trigger, &exceptions.cel)
            };
            let Some(result) = apply(&object).transpose() else { continue };
            let is_idempotent = match &result {
                Ok(Mutated::Changed(once)) if *once != object => match apply(once) {
                    Ok(Some(Mutated::Changed(twice))) => twice == *once,
                    again => again.is_ok(),
                },
                _ => true,
            };
            targets.push(Target { target, is_status: false, object, result, is_idempotent });
        }
        Ok(Applied::Done(Effect::Targets(targets)))
    }

    fn targets_of_cel(&self, cx: &Context, policy: &CelPolicy, trigger: &Request) -> Result<Vec<(TriggerKind, Value)>> {
        let own = self.origin.confinement();
        let given = match policy.has_own_targets() {
            true => policy.given_targets(cx, trigger)?,
            false => Some(vec![trigger.review.target.clone()]),
        };
        let mut found = Vec::new();
        for target in given.iter().flatten() {
            if let Some(own) = own.filter(|own| *own != target.namespace) {
                return Err(objects::outside(own));
            }
            let version =
                trigger.extra.kind.as_ref().filter(|_| !policy.has_own_targets()).map(|it| it.version.clone());
            let kind = discovery::by_kind(cx, &target.kind)?.map(|resource| TriggerKind { resource, version });
            found.extend(kind.zip(cx.get(target)?));
        }
        for (named, _) in self.writes.iter().filter(|_| given.is_none()) {
            let version = Some(named.pattern.version.clone()).filter(|version| !has_wildcard(version));
            for resource in named.resolve(cx)?.into_iter().filter(|it| it.is_namespaced || own.is_none()) {
                if found.iter().any(|(known, _)| known.resource == resource) {
                    continue;
                }
                let filter = Filter { namespace: own.unwrap_or_default().into(), ..Filter::default() };
                let kind = TriggerKind { resource, version: version.clone() };
                found.extend(cx.list(&kind.resource.kind(), &filter)?.into_iter().map(|object| (kind.clone(), object)));
            }
        }
        Ok(found)
    }
}

fn classic(evaluation: Evaluation, policy: &Policy, rule: &policy::Rule) -> Result<Applied<Effect>> {
    let is_rival = |earlier: &&policy::Rule| policy.applies_one && earlier.of_type == rule.of_type;
    for earlier in policy.rules.iter().take_while(|earlier| earlier.name != rule.name).filter(is_rival) {
        if matches!(evaluation.in_scope(policy, earlier, |_, _, _| Ok(()))?, Applied::Done(())) {
            return Ok(Applied::NoMatch);
        }
    }
    evaluation.in_scope(policy, rule, |scope, action, _| match action {
        Action::Generate(generation) => Ok(Effect::Objects(generation.wanted(scope))),
        Action::MutateExisting(targets) => targets.mutated(scope).map(Effect::Targets),
        _ => unreachable!("a rule's type is that of its action"),
    })
}

fn generated_by_cel(generated: Option<Generated>) -> Applied<Effect> {
    let given = match generated {
        None => return Applied::NoMatch,
        Some(Generated::Skip(why)) => return Applied::Skip(why),
        Some(Generated::Objects(given)) => given,
    };
    let mut wanted = Wanted::default();
    for crate::cel::Downstream { object, source } in given {
        let downstream = || {
            let target = objects::reference(&objects::kind_in(&Field::new("", &object))?, &object);
            let api_version = object["apiVersion"].text().to_owned();
            match source {
                _ if target.name.is_empty() => Err(Error::Invalid(format!("a generated {} has no name", target.kind))),
                Some(source) if source == target => Ok(None),
                Some(source) => Downstream::clone_of(source, object, target).map(Some),
                None => Downstream::new(target, &api_version, object).map(Some),
            }
        };
        match downstream() {
            Ok(downstream) => wanted.objects.extend(downstream),
            Err(error) => wanted.errors.push(error),
        }
    }
    Applied::Done(Effect::Objects(wanted))
}
