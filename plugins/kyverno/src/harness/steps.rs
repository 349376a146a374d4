//! Each thing that a policy may do with a request. A policy that traps is reported by the host.

use std::borrow::Cow;

use reeve_sdk::isolate;
use serde_json::Value;

use super::{
    answer::{Applied, split},
    question::{Question, Values},
};
use crate::{
    catalog::Entry,
    cel::{CelPolicy, Generated},
    compiled::Compiled,
    error::Result,
    generate,
    matching::Subject,
    outcome::Outcome,
    policy::{self, Action, Evaluation, Policy, Rule},
    request::Request,
    variables::Scope,
};

/// The kinds that are written in CEL have no rules.
const NO_RULE: &str = "";

pub(super) struct Step<'a> {
    pub question: &'a Question,
    pub entry: &'a Entry,
    pub evaluation: Evaluation<'a>,
    pub applied: &'a mut Applied,
}

impl Step<'_> {
    /// The request's object, if the policy has changed it.
    pub(super) fn mutate(&mut self) -> Result<Option<Value>> {
        let Evaluation { subject: Subject { cx, request, .. }, exceptions, .. } = self.evaluation;
        let mut object = Cow::Borrowed(request.object()?);
        match self.entry.compiled() {
            _ if object.is_null() => {}
            Compiled::Rules(policy) => {
                self.evaluation
                    .mutate(policy, &mut object, false, &mut |rule, _, outcome| self.applied.add(&rule.name, outcome));
            }
            Compiled::Cel(policy) => {
                if let Some(mutated) = self.alone(|| policy.mutate(cx, request, &object, &exceptions.cel).transpose()) {
                    let (outcome, changed) = split(mutated);
                    self.applied.add(NO_RULE, outcome);
                    return Ok(changed);
                }
            }
        }
        Ok(if let Cow::Owned(changed) = object { Some(changed) } else { None })
    }

    pub(super) fn validate(&mut self) {
        let Evaluation { subject: Subject { cx, request, .. }, exceptions, .. } = self.evaluation;
        match self.entry.compiled() {
            Compiled::Rules(policy) => {
                self.evaluation.validate(policy, &mut |rule, _, outcome| self.applied.add(&rule.name, outcome));
            }
            Compiled::Cel(policy) => {
                if let Some(judged) = self.alone(|| policy.validate(cx, request, &exceptions.cel).transpose()) {
                    self.applied.add(NO_RULE, judged.map(|judged| judged.outcome));
                }
            }
        }
    }

    pub(super) fn generate(&mut self) {
        let Evaluation { subject: Subject { cx, request, .. }, exceptions, .. } = self.evaluation;
        match self.entry.compiled() {
            Compiled::Rules(policy) => {
                for rule in &policy.rules {
                    let Ok(Action::Generate(generation)) = &rule.action else { continue };
                    if let Some(objects) = self.in_scope(policy, rule, |scope| generation.wanted(scope).whole()) {
                        self.applied.add_generated(&rule.name, objects.into_iter().map(|it| it.object).collect());
                    }
                }
            }
            Compiled::Cel(policy) => match self.alone(|| policy.generate(cx, request, &exceptions.cel).transpose()) {
                Some(Ok(Generated::Objects(objects))) => {
                    let objects = objects.into_iter().map(|it| generate::cleaned(it.object));
                    self.applied.add_generated(NO_RULE, objects.collect());
                }
                Some(Ok(Generated::Skip(why))) => self.applied.add(NO_RULE, Ok(Outcome::Skip(why))),
                Some(Err(error)) => self.applied.add(NO_RULE, Err(error)),
                None => {}
            },
        }
    }

    pub(super) fn mutate_existing(&mut self) {
        match self.entry.compiled() {
            Compiled::Rules(policy) => {
                for rule in &policy.rules {
                    let Ok(Action::MutateExisting(targets)) = &rule.action else { continue };
                    for target in self.in_scope(policy, rule, |scope| targets.mutated(scope)).into_iter().flatten() {
                        self.applied.add_target(&rule.name, target.object, target.result);
                    }
                }
            }
            Compiled::Cel(policy) if policy.mutates_existing() => {
                let key = reeve_sdk::Policy::new(&self.entry.key);
                if let Ok(Err(error)) = isolate(key, || self.mutate_targets(policy)) {
                    self.applied.add(NO_RULE, Err(error));
                }
            }
            Compiled::Cel(_) => {}
        }
    }

    /// Without targets of its own, the policy takes each object that it matches as its own trigger.
    fn mutate_targets(&mut self, policy: &CelPolicy) -> Result<()> {
        let Evaluation { subject: Subject { cx, request, .. }, exceptions, .. } = self.evaluation;
        if policy.has_own_targets() && !policy.is_triggered_by(cx, request)? {
            return Ok(());
        }
        let named = policy.given_targets(cx, request)?;
        let targets = self.question.targets.iter();
        for resource in targets.filter(|it| named.as_ref().is_none_or(|named| named.contains(&it.target()))) {
            let (review, extra) = self.question.review(resource, &resource.object, &Values::default());
            let target = Request::new(&review, &extra);
            let trigger = if policy.has_own_targets() { *request } else { &target };
            if let Some(mutated) = policy.mutate_target(cx, &target, trigger, &exceptions.cel).transpose() {
                self.applied.add_target(NO_RULE, resource.object.clone(), mutated);
            }
        }
        Ok(())
    }

    /// None if the rule doesn't match, or if it is skipped or fails, which is then its outcome.
    fn in_scope<T>(&mut self, policy: &Policy, rule: &Rule, body: impl FnOnce(&Scope) -> Result<T>) -> Option<T> {
        match self.alone(|| Some(self.evaluation.in_scope(policy, rule, |scope, _, _| body(scope))))? {
            Ok(policy::Applied::Done(done)) => return Some(done),
            Ok(policy::Applied::NoMatch) => {}
            Ok(policy::Applied::Skip(why)) => self.applied.add(&rule.name, Ok(Outcome::Skip(why))),
            Err(error) => self.applied.add(&rule.name, Err(error)),
        }
        None
    }

    fn alone<T>(&self, run: impl FnOnce() -> Option<T>) -> Option<T> {
        isolate(reeve_sdk::Policy::new(&self.entry.key), run).ok().flatten()
    }
}
