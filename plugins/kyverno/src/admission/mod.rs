//! Runs the policies that match a request, and reports their results.

mod report;

use std::borrow::Cow;

use reeve_sdk::{AdmissionPhase, PolicyAction, Ruling, isolate, matching::Target, patch};
use serde_json::Value;

use self::report::Reporter;
use crate::{
    catalog::{Catalog, Entry},
    cel::{CelPolicy, PolicyType},
    compiled::Compiled,
    error::Result,
    matching::Subject,
    outcome::{Mutated, Outcome},
    policy::{Evaluation, Given},
};

struct Admission<'a> {
    catalog: &'a Catalog,
    evaluation: Evaluation<'a>,
    target: Target<'a>,
    reporter: Reporter<'a>,
}

pub(crate) fn admit(catalog: &Catalog, subject: &Subject) -> Result<Ruling> {
    let request = subject.request;
    let admission = Admission {
        catalog,
        evaluation: Evaluation { subject, exceptions: &catalog.exceptions, given: &Given::default() },
        target: Target::new(subject.cx, request.review, request.extra),
        reporter: Reporter::new(subject),
    };
    let mut ruling = Ruling::allow();
    if request.extra.phase == Some(AdmissionPhase::Mutate) {
        ruling.patch = admission.mutate()?;
    } else {
        // The cluster's policies come first, so that a tenant's can't use up their time.
        catalog.cluster_wide.candidates(subject).for_each(|entry| admission.validate(entry));
        admission.each_of_namespace(|entry| admission.validate(entry));
    }
    Ok(ruling)
}

impl Admission<'_> {
    /// Returns whether the namespace may have policies of its own.
    fn each_of_namespace(&self, mut run: impl FnMut(&Entry)) -> bool {
        let subject = self.evaluation.subject;
        let namespace = subject.request.namespace();
        if namespace.is_empty() || subject.is_policy() {
            return false;
        }
        if crate::background::is_by_cluster_rule(subject.cx, subject.request) == Ok(true) {
            return false;
        }
        // If either step fails, the host reports that.
        let all = reeve_sdk::Policy::new("namespaced policies");
        let own = match isolate(all, || self.catalog.of_namespace(subject.cx, namespace)) {
            Ok(Ok(Some(own))) => own,
            found => return !matches!(found, Ok(Ok(None))),
        };
        for entry in own.candidates(subject) {
            if entry.is_loaded() || isolate(reeve_sdk::Policy::new(&entry.key), || _ = entry.loaded()).is_ok() {
                run(entry);
            }
        }
        true
    }

    /// A manifest that a command checks is judged by the policies of both uses.
    fn is_asked(&self, is_in_admission: bool, is_in_background: bool) -> bool {
        match self.evaluation.subject.request.extra {
            extra if extra.audit => is_in_background,
            extra if extra.offline => is_in_admission || is_in_background,
            _ => is_in_admission,
        }
    }

    fn is_candidate(&self, policy: &CelPolicy) -> bool {
        self.is_asked(policy.is_in_admission(), policy.is_in_background())
            && policy.may_match(self.evaluation.subject.request, &self.target)
    }

    fn validate(&self, entry: &Entry) {
        let Subject { cx, request, .. } = self.evaluation.subject;
        match entry.compiled() {
            Compiled::Rules(policy) if self.is_asked(policy.is_in_admission, policy.is_in_background) => {
                let mut report = |rule: &_, actions, outcome| self.reporter.rule(entry, policy, rule, actions, outcome);
                self.evaluation.validate(policy, &mut report);
            }
            Compiled::Cel(policy) if matches!(policy.of_type, PolicyType::Validating) && self.is_candidate(policy) => {
                let running = running(entry, policy, policy.action());
                _ = isolate(running, || match policy.validate(cx, request, &self.catalog.exceptions.cel) {
                    Ok(Some(it)) => self.reporter.cel(entry, policy, running, Ok(it.outcome), it.audit_annotations),
                    Ok(None) => {}
                    Err(error) => self.reporter.cel(entry, policy, running, Err(error), <_>::default()),
                });
            }
            _ => {}
        }
    }

    fn mutate(&self) -> Result<Vec<Value>> {
        let request = self.evaluation.subject.request;
        if request.review.object.is_none() {
            return Ok(Vec::new());
        }
        let original = request.object()?;
        let mut object = Cow::Borrowed(original);
        // A namespace's policies run first and never again, so that they can undo nothing that the cluster's do.
        let mut follows_tenant = false;
        if request.extra.once {
            follows_tenant = self.each_of_namespace(|entry| self.mutate_by(entry, &mut object, false, |_| true));
        }
        // The namespace's may have used up the time or the memory, which must not let the object off the cluster's.
        for entry in self.catalog.cluster_wide.candidates(self.evaluation.subject) {
            self.mutate_by(entry, &mut object, follows_tenant, |is_repeatable| is_repeatable != request.extra.once);
        }
        if let (Cow::Owned(changed), true) = (&mut object, request.extra.own) {
            crate::background::keep_marks(original, changed);
        }
        Ok(if let Cow::Owned(changed) = object { patch::diff(original, &changed) } else { Vec::new() })
    }

    /// `is_due` is told whether the policy may be repeated, and says whether this call is for it.
    fn mutate_by(&self, entry: &Entry, object: &mut Cow<Value>, must_finish: bool, is_due: impl Fn(bool) -> bool) {
        match entry.compiled() {
            _ if self.evaluation.subject.request.extra.exempt.contains(&entry.key) => {}
            Compiled::Rules(policy) if policy.is_in_admission && is_due(policy.is_repeatable()) => {
                let mut report = |rule: &_, actions, outcome| self.reporter.rule(entry, policy, rule, actions, outcome);
                self.evaluation.mutate(policy, object, must_finish, &mut report);
            }
            Compiled::Cel(policy)
                if matches!(policy.of_type, PolicyType::Mutating) && is_due(policy.is_reinvoked()) =>
            {
                self.mutate_in_cel(entry, policy, object, must_finish);
            }
            _ => {}
        }
    }

    fn mutate_in_cel(&self, entry: &Entry, policy: &CelPolicy, object: &mut Cow<Value>, must_finish: bool) {
        if !policy.is_in_admission() || !self.is_candidate(policy) {
            return;
        }
        let Subject { cx, request, .. } = self.evaluation.subject;
        let running = running(entry, policy, PolicyAction::Deny);
        let run = || {
            let (outcome, changed) = match policy.mutate(cx, request, object, &self.catalog.exceptions.cel) {
                Ok(Some(Mutated::Changed(changed))) => (Ok(Outcome::Pass), Some(changed)),
                Ok(_) => return None,
                Err(error) => (Err(error), None),
            };
            self.reporter.cel(entry, policy, running, outcome, <_>::default());
            changed
        };
        let if_stopped = if must_finish { running.on_failure(PolicyAction::Deny) } else { running };
        if let Ok(Some(changed)) = isolate(if_stopped, run) {
            *object = Cow::Owned(changed);
        }
    }
}

fn running<'a>(entry: &'a Entry, policy: &CelPolicy, action: PolicyAction) -> reeve_sdk::Policy<'a> {
    reeve_sdk::Policy::new(&entry.key).on_failure(if policy.ignores_failure() { PolicyAction::Audit } else { action })
}
