//! Runs a policy's rules on one request, in order.

use std::{borrow::Cow, collections::BTreeMap};

use reeve_cel::Variables;
use reeve_sdk::{PolicyAction, Review, isolate};
use serde_json::{Map, Value, json};

use super::{Action, Policy, Rule, RuleType};
use crate::{
    autogen,
    error::{Error, Result},
    exception::{Exception, Exceptions},
    matching::Subject,
    outcome::{Mutated, Outcome},
    request::Request,
    validate::PodSecurityExclusion,
    variables::Scope,
};

#[derive(Clone, Copy)]
pub(crate) struct Evaluation<'a> {
    pub subject: &'a Subject<'a>,
    pub exceptions: &'a Exceptions,
    pub given: &'a Given,
}

/// The variables that a test sets, by their dotted names.
#[derive(Default)]
pub(crate) struct Given {
    pub all: Map<String, Value>,
    pub rules: BTreeMap<String, Map<String, Value>>,
}

pub(crate) enum Applied<T> {
    NoMatch,
    /// An exception holds, or the preconditions don't.
    Skip(String),
    Done(T),
}

/// What comes of a rule's result for this request.
#[derive(Clone, Copy)]
pub(crate) struct Actions {
    pub on_violation: PolicyAction,
    pub on_failure: PolicyAction,
}

/// It is called inside the rule's `isolate`, once for each rule that has a result.
type Each<'a> = &'a mut dyn FnMut(&Rule, Actions, Result<Outcome>);

impl Evaluation<'_> {
    /// It isolates each rule, so the caller must not.
    pub(crate) fn validate(&self, policy: &Policy, each: Each) {
        for rule in self.candidates(policy, RuleType::Validate) {
            let Some(actions) = self.actions(policy, rule) else { continue };
            let run = || {
                let Some(outcome) = self.judge(policy, rule, actions).transpose() else { return false };
                let is_applied = matches!(outcome, Ok(Outcome::Pass | Outcome::Fail(_)));
                each(rule, actions, outcome);
                is_applied
            };
            if isolate(policy.running(rule, actions), run) == Ok(true) && policy.applies_one {
                break;
            }
        }
    }

    /// Each rule sees the object as the earlier ones left it, and passes if it changes it. It isolates each rule, so
    /// the caller must not. If it `must_finish`, a rule that is stopped refuses the request whatever its failure policy.
    pub(crate) fn mutate(&self, policy: &Policy, object: &mut Cow<Value>, must_finish: bool, each: Each) {
        let actions = policy.actions(true);
        let if_stopped = if must_finish { Actions { on_failure: PolicyAction::Deny, ..actions } } else { actions };
        for rule in self.candidates(policy, RuleType::Mutate) {
            if rule.is_generated && self.subject.request.has_fixed_template() {
                continue;
            }
            let run = || {
                let apply = |scope: &Scope, action: &Action, _: &[&PodSecurityExclusion]| match action {
                    Action::Mutate(mutation) => mutation.apply(scope, object),
                    _ => unreachable!("a rule's type is that of its action"),
                };
                let (outcome, changed) = match self.on_object(policy, rule, Some(object), apply) {
                    Ok(Applied::NoMatch) => return None,
                    Ok(Applied::Done(Mutated::Changed(changed))) => (Ok(Outcome::Pass), Some(changed)),
                    Ok(Applied::Done(Mutated::Skip(why)) | Applied::Skip(why)) => (Ok(Outcome::Skip(why)), None),
                    Err(error) => (Err(error), None),
                };
                each(rule, actions, outcome);
                changed
            };
            if let Ok(Some(changed)) = isolate(policy.running(rule, if_stopped), run) {
                *object = Cow::Owned(changed);
                if policy.applies_one {
                    break;
                }
            }
        }
    }

    /// Runs `body` in the rule's scope if the rule matches, no exception holds, and its preconditions do.
    pub(crate) fn in_scope<T>(
        &self,
        policy: &Policy,
        rule: &Rule,
        body: impl FnOnce(&Scope, &Action, &[&PodSecurityExclusion]) -> Result<T>,
    ) -> Result<Applied<T>> {
        self.on_object(policy, rule, None, body)
    }

    fn candidates<'p>(&self, policy: &'p Policy, of_type: RuleType) -> impl Iterator<Item = &'p Rule> {
        let is_audit = self.subject.request.extra.audit;
        policy.rules.iter().filter(move |rule| {
            let lacks_user = is_audit && (rule.needs_user || policy.conditions_need_user);
            rule.of_type == of_type && !lacks_user && rule.matcher.may_match(self.subject)
        })
    }

    /// None if the namespace could not be read, which the host has then reported.
    fn actions(&self, policy: &Policy, rule: &Rule) -> Option<Actions> {
        let resolve = || policy.actions(rule.failure_action.is_enforced(self.subject));
        if !rule.failure_action.reads_namespace() {
            return Some(resolve());
        }
        isolate(policy.running(rule, policy.actions(rule.failure_action.is_ever_enforced())), resolve).ok()
    }

    fn judge(&self, policy: &Policy, rule: &Rule, actions: Actions) -> Result<Option<Outcome>> {
        let outcome = self.check(policy, rule)?;
        let may_be_allowed = matches!(outcome, Some(Outcome::Fail(_)))
            && rule.allows_existing_violations
            && matches!(rule.action, Ok(Action::Validate(_)))
            && actions.on_violation == PolicyAction::Deny
            && self.subject.request.review.operation == "UPDATE";
        if may_be_allowed && self.was_violated(policy, rule) {
            return Ok(Some(Outcome::Skip("the object already violated the rule".into())));
        }
        Ok(outcome)
    }

    fn check(&self, policy: &Policy, rule: &Rule) -> Result<Option<Outcome>> {
        let Subject { cx, request, .. } = self.subject;
        let applied = self.in_scope(policy, rule, |scope, action, exempt| match action {
            Action::Validate(validation) => validation.evaluate(scope, request.object()?, exempt),
            Action::Cel(rule) => rule.evaluate(cx, request, policy.namespace()).map(Some),
            _ => unreachable!("a rule's type is that of its action"),
        })?;
        Ok(match applied {
            Applied::NoMatch => None,
            Applied::Skip(why) => Some(Outcome::Skip(why)),
            Applied::Done(outcome) => outcome,
        })
    }

    /// Whether the old object would fail if it were being created. An error is no violation, so it excuses nothing.
    fn was_violated(&self, policy: &Policy, rule: &Rule) -> bool {
        let Request { review, extra, .. } = self.subject.request;
        let Some(old) = &review.old_object else { return false };
        let creation = Review {
            subject: review.subject.clone(),
            subresource: review.subresource.clone(),
            object: Some(old.clone()),
            ..Review::create(review.target.clone(), &Value::Null)
        };
        let request = Request::new(&creation, extra);
        Subject::new(self.subject.cx, &request).is_ok_and(|subject| {
            let evaluation = Evaluation { subject: &subject.asked_by_stranger(), ..*self };
            matches!(evaluation.check(policy, rule), Ok(Some(Outcome::Fail(_))))
        })
    }

    /// `mutated` takes the place of the request's object.
    fn on_object<T>(
        &self,
        policy: &Policy,
        rule: &Rule,
        mutated: Option<&Value>,
        body: impl FnOnce(&Scope, &Action, &[&PodSecurityExclusion]) -> Result<T>,
    ) -> Result<Applied<T>> {
        let Subject { cx, request, .. } = self.subject;
        let object = mutated.map_or_else(|| request.resource(), Ok)?;
        if !self.matches(policy, rule, object)? {
            return Ok(Applied::NoMatch);
        }

        let roles = || Ok(json!(self.subject.local_roles()?.roles));
        let cluster_roles = || Ok(json!(self.subject.cluster_wide_roles()?.cluster_roles));
        let root = Scope::new(*cx);
        let of_request = root.with_request(request);
        let with_roles = of_request.with_lazy("request.roles", &roles);
        let with_all_roles = with_roles.with_lazy("request.clusterRoles", &cluster_roles);
        let scope = &with_all_roles;
        let frame = mutated.map(|object| scope.with_object(object));
        let scope = frame.as_ref().unwrap_or(scope);
        let frame = (!self.given.all.is_empty()).then(|| scope.with_values(&self.given.all));
        let scope = frame.as_ref().unwrap_or(scope);
        let frame = self.given.of_rule(&rule.name).map(|values| scope.with_values(values));
        let scope = frame.as_ref().unwrap_or(scope);
        let frame = policy.namespace().map(|namespace| scope.confined_to(namespace));
        let scope = frame.as_ref().unwrap_or(scope);
        let guard = rule.guard.as_ref().ok();
        let frame = guard.map(|guard| scope.with_image_extractors(&guard.image_extractors));
        let scope = frame.as_ref().unwrap_or(scope);
        let frame = guard.map(|guard| scope.with_context(&guard.context));
        let scope = frame.as_ref().unwrap_or(scope);

        // An exception is a way past a broken rule too.
        let exceptions = self.exceptions.matching((&policy.key, &rule.name), self.subject, object, scope);
        let is_pod_security = matches!(&rule.action, Ok(Action::Validate(it)) if it.is_pod_security());
        let is_whole = |exception: &&&Exception| !is_pod_security || exception.pod_security.is_empty();
        if let Some(exception) = exceptions.iter().find(is_whole) {
            return Ok(Applied::Skip(format!("rule is skipped due to policy exception {}", exception.key)));
        }
        let guard = policy.fault.as_ref().map_or(rule.guard.as_ref(), Err).map_err(Clone::clone)?;
        if rule.reads_secret_values {
            request.check_revealed()?;
        }
        if !guard.preconditions.holds(scope).map_err(|error| error.context("failed to evaluate preconditions"))? {
            return Ok(Applied::Skip("preconditions not met".into()));
        }
        let exempt = Vec::from_iter(exceptions.iter().flat_map(|exception| &exception.pod_security));
        body(scope, rule.action.as_ref().map_err(Clone::clone)?, &exempt).map(Applied::Done)
    }

    fn matches(&self, policy: &Policy, rule: &Rule, object: &Value) -> Result<bool> {
        let request = self.subject.request;
        if policy.namespace().is_some_and(|own| own != request.namespace() || self.subject.is_policy()) {
            return Ok(false);
        }
        let is_match = match rule.matcher.matches(self.subject, object) {
            // A namespace may be so new that its labels are not known. What is valid in any namespace can go ahead.
            Err(Error::Unresolved(_)) if rule.of_type == RuleType::Validate => true,
            matched => matched?,
        };
        match &policy.match_conditions {
            Some(conditions) if is_match && self.subject.has_request() => {
                conditions.hold(&Variables::default(), request.cel_input()?).map_err(Error::Invalid)
            }
            _ => Ok(is_match),
        }
    }
}

impl Policy {
    /// As in Kyverno, a rule that only audits refuses nothing, whatever the failure policy is.
    fn actions(&self, is_enforced: bool) -> Actions {
        let lenient = if self.emits_warnings { PolicyAction::Warn } else { PolicyAction::Audit };
        let on_violation = if is_enforced { PolicyAction::Deny } else { lenient };
        Actions { on_violation, on_failure: if self.ignores_failure { lenient } else { on_violation } }
    }

    pub(crate) fn running<'a>(&'a self, rule: &'a Rule, actions: Actions) -> reeve_sdk::Policy<'a> {
        reeve_sdk::Policy::new(&self.key).rule(&rule.name).on_failure(actions.on_failure)
    }
}

impl Given {
    /// A generated rule has the values of its source, unless it has its own.
    fn of_rule(&self, name: &str) -> Option<&Map<String, Value>> {
        let source = name.strip_prefix(autogen::PREFIX);
        let names = [Some(name), source, source.and_then(|it| it.strip_prefix("cronjob-"))];
        names.into_iter().flatten().find_map(|name| self.rules.get(name))
    }
}
