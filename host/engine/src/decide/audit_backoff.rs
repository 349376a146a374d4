//! Backs a policy off in the continuous audit while it keeps failing at great cost, so that it can't hold up the others.
//!
//! The reports judge the objects that were turned away again later. So every object gets its own verdict in the end.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use reeve_core::PolicyId;

pub(super) const BACKED_OFF: &str =
    "it has run out of time or memory on several objects, so it is backed off and will judge this one later";
/// Stands for a call that fails as a whole.
pub(super) const WHOLE_PLUGIN: PolicyId = (String::new(), String::new());

/// How many failures in a row back a policy off in a namespace, and in how many namespaces for all of them.
const FAILURES: usize = 3;
const PAUSE: Duration = Duration::from_secs(4);

#[derive(Default)]
pub(super) struct AuditBackoff {
    /// So that the usual call takes no lock.
    has_any: AtomicBool,
    /// With the generation of the policies, so that an edit gets a fresh start.
    policies: Mutex<(u64, HashMap<PolicyId, Failures>)>,
}

#[derive(Default)]
struct Failures {
    /// How many in a row, and when the last was.
    by_namespace: HashMap<String, (usize, Instant)>,
    /// It works on some objects, so one namespace's odd ones must not put off the verdicts of another.
    has_answered: bool,
}

impl Failures {
    fn forget_old(&mut self, now: Instant) {
        self.by_namespace.retain(|_, (_, last)| now.duration_since(*last) < PAUSE);
    }

    fn turns_away(&mut self, namespace: &str, now: Instant) -> bool {
        self.forget_old(now);
        let fails_here = self.by_namespace.get(namespace).is_some_and(|(count, _)| *count >= FAILURES);
        fails_here || (!self.has_answered && self.by_namespace.len() >= FAILURES)
    }
}

impl AuditBackoff {
    pub(super) fn turned_away(&self, namespace: &str, generation: u64, now: impl Fn() -> Instant) -> Vec<PolicyId> {
        if !self.has_any.load(Relaxed) {
            return Vec::new();
        }
        let (known, policies) = &mut *self.policies.lock();
        let current = policies.iter_mut().filter(|_| *known == generation);
        current.filter_map(|(policy, failures)| failures.turns_away(namespace, now()).then(|| policy.clone())).collect()
    }

    /// Takes the policies that failed at great cost in one call.
    pub(super) fn note(
        &self,
        (namespace, generation): (&str, u64),
        failed: Vec<PolicyId>,
        has_answered: impl Fn(&PolicyId) -> bool,
        now: impl Fn() -> Instant,
    ) {
        if failed.is_empty() && !self.has_any.load(Relaxed) {
            return;
        }
        let (known, policies) = &mut *self.policies.lock();
        if std::mem::replace(known, generation) != generation {
            policies.clear();
        }
        for (_, failures) in policies.iter_mut().filter(|(policy, _)| !failed.contains(policy) && has_answered(policy))
        {
            failures.by_namespace.remove(namespace);
            failures.has_answered = true;
        }
        for policy in failed {
            let (failures, now) = (policies.entry(policy).or_default(), now());
            failures.forget_old(now);
            let count = failures.by_namespace.get(namespace).map_or(0, |(count, _)| *count);
            failures.by_namespace.insert(namespace.into(), (count + 1, now));
        }
        self.has_any.store(!policies.is_empty(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn looping() -> Vec<PolicyId> {
        vec![("loops".into(), String::new())]
    }

    #[test]
    fn a_policy_is_backed_off_where_it_keeps_failing_until_a_pause_or_an_edit() {
        let (backoff, now) = (AuditBackoff::default(), Instant::now());
        for _ in 0..FAILURES {
            assert_eq!(backoff.turned_away("wild", 1, || now), []);
            backoff.note(("wild", 1), looping(), |_| false, || now);
        }
        assert_eq!(backoff.turned_away("wild", 1, || now), looping());
        assert_eq!(backoff.turned_away("shop", 1, || now), []);
        assert_eq!(backoff.turned_away("wild", 2, || now), []);
        assert_eq!(backoff.turned_away("wild", 1, || now + PAUSE), []);
    }

    #[test]
    fn only_a_policy_that_answers_nowhere_is_backed_off_everywhere() {
        let (backoff, now) = (AuditBackoff::default(), Instant::now());
        let fail_widely =
            || ["a", "b", "c"].map(|namespace| backoff.note((namespace, 1), looping(), |_| false, || now));
        fail_widely();
        assert_eq!(backoff.turned_away("shop", 1, || now), looping());
        backoff.note(("shop", 1), Vec::new(), |_| true, || now);
        fail_widely();
        assert_eq!(backoff.turned_away("shop", 1, || now), []);
    }
}
