//! Backs a plugin, or one of its policies, off for a caller whose calls keep failing at great cost.
//! It is never backed off for anyone else, since any number of callers may be one tenant's accounts.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use reeve_contract::Review;
use reeve_core::PolicyId;

/// After this many failures in a row, the caller is backed off.
const FAILURES: u32 = 3;
/// After each pause one request reaches the plugin. Each further failure brings the next pause.
const PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(4), Duration::from_secs(16)];
const FORGET_AFTER: Duration = Duration::from_secs(60);

/// Neither half would do alone. A controller acts for every namespace, and a namespace's admin can have any
/// user's name asked about there.
#[derive(Clone, Copy, Hash)]
pub(super) struct Caller<'a> {
    pub user: &'a str,
    pub namespace: &'a str,
}

impl<'a> Caller<'a> {
    pub(super) fn of(review: &'a Review) -> Self {
        Self { user: &review.subject.user, namespace: &review.target.namespace }
    }
}

#[derive(Default)]
pub(super) struct CallerBackoff {
    /// So that the usual call takes no lock.
    has_any: AtomicBool,
    /// By the caller's hash, since a client chooses how long its name is.
    streaks: Mutex<HashMap<u64, Failures>>,
    hasher: RandomState,
}

struct Failures {
    failures: u32,
    last_try: Instant,
}

impl Failures {
    fn turns_away(&mut self, now: impl FnOnce() -> Instant) -> bool {
        let Some(pauses) = self.failures.checked_sub(FAILURES) else { return false };
        let now = now();
        let is_too_soon = now.duration_since(self.last_try) < PAUSES[(pauses as usize).min(PAUSES.len() - 1)];
        if !is_too_soon {
            self.last_try = now;
        }
        is_too_soon
    }
}

impl CallerBackoff {
    /// Whether this caller's request should fail at once.
    pub(super) fn turns_away(&self, caller: Caller, now: impl FnOnce() -> Instant) -> bool {
        if !self.has_any.load(Relaxed) {
            return false;
        }
        let key = self.hasher.hash_one(caller);
        let mut streaks = self.streaks.lock();
        streaks.get_mut(&key).is_some_and(|streak| streak.turns_away(now))
    }

    pub(super) fn extend(&self, caller: Caller, now: Instant) {
        let key = self.hasher.hash_one(caller);
        let mut streaks = self.streaks.lock();
        streaks.retain(|_, backoff| now.duration_since(backoff.last_try) < FORGET_AFTER);
        let failures = streaks.get(&key).map_or(1, |backoff| backoff.failures.saturating_add(1));
        streaks.insert(key, Failures { failures, last_try: now });
        self.has_any.store(true, Relaxed);
    }

    pub(super) fn end(&self, caller: Caller) {
        if self.has_any.load(Relaxed) {
            let key = self.hasher.hash_one(caller);
            let mut streaks = self.streaks.lock();
            streaks.remove(&key);
            self.has_any.store(!streaks.is_empty(), Relaxed);
        }
    }
}

/// As [`CallerBackoff`], for each of a plugin's policies by itself.
#[derive(Default)]
pub(super) struct PolicyBackoff {
    has_any: AtomicBool,
    /// By the hash of the caller and the generation of the policies, so that an edit gets a fresh start.
    streaks: Mutex<HashMap<u64, HashMap<PolicyId, Failures>>>,
    hasher: RandomState,
}

impl PolicyBackoff {
    /// The policies that should fail at once for this caller.
    pub(super) fn turned_away(&self, caller: Caller, generation: u64, now: impl Fn() -> Instant) -> Vec<PolicyId> {
        if !self.has_any.load(Relaxed) {
            return Vec::new();
        }
        let mut all = self.streaks.lock();
        let streaks = all.get_mut(&self.hasher.hash_one((caller, generation))).into_iter().flatten();
        streaks.filter_map(|(policy, streak)| streak.turns_away(&now).then(|| policy.clone())).collect()
    }

    /// Takes the policies that failed at great cost in one call. A policy that `has_answered` starts afresh.
    pub(super) fn note(
        &self,
        (caller, generation): (Caller, u64),
        failed: Vec<PolicyId>,
        has_answered: impl Fn(&PolicyId) -> bool,
        now: impl FnOnce() -> Instant,
    ) {
        if failed.is_empty() && !self.has_any.load(Relaxed) {
            return;
        }
        let (mut all, key) = (self.streaks.lock(), self.hasher.hash_one((caller, generation)));
        let mut streaks = all.remove(&key).unwrap_or_default();
        streaks.retain(|policy, _| failed.contains(policy) || !has_answered(policy));
        if !failed.is_empty() {
            let now = now();
            let is_recent = |streak: &Failures| now.duration_since(streak.last_try) < FORGET_AFTER;
            all.retain(|_, streaks| streaks.values().any(is_recent));
            for policy in failed {
                let failures =
                    streaks.get(&policy).filter(|it| is_recent(it)).map_or(1, |it| it.failures.saturating_add(1));
                streaks.insert(policy, Failures { failures, last_try: now });
            }
        }
        all.extend((!streaks.is_empty()).then_some((key, streaks)));
        self.has_any.store(!all.is_empty(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MALLORY: Caller = Caller { user: "mallory", namespace: "wild" };
    const ALICE: Caller = Caller { user: "alice", namespace: "shop" };

    fn fail_enough(streaks: &CallerBackoff, caller: Caller, now: Instant) {
        for _ in 0..FAILURES {
            assert!(!streaks.turns_away(caller, || now));
            streaks.extend(caller, now);
        }
    }

    #[test]
    fn a_caller_that_keeps_failing_gets_one_try_after_each_pause_until_a_call_of_its_own_ends_well() {
        let (streaks, mut now) = (CallerBackoff::default(), Instant::now());
        fail_enough(&streaks, MALLORY, now);
        streaks.end(ALICE);
        for pause in PAUSES {
            assert!(streaks.turns_away(MALLORY, || now + pause / 2));
            now += pause;
            assert_eq!([(); 2].map(|()| streaks.turns_away(MALLORY, || now)), [false, true]);
            streaks.extend(MALLORY, now);
        }
        streaks.end(MALLORY);
        assert!(!streaks.turns_away(MALLORY, || now));
    }

    #[test]
    fn a_policy_is_backed_off_for_one_caller_until_it_answers_or_is_edited() {
        let (backoff, now) = (PolicyBackoff::default(), Instant::now());
        let slow = || vec![("slow".to_owned(), String::new())];
        for _ in 0..FAILURES {
            assert_eq!(backoff.turned_away(MALLORY, 1, || now), []);
            backoff.note((MALLORY, 1), slow(), |_| true, || now);
        }
        backoff.note((ALICE, 1), Vec::new(), |_| true, || now);
        backoff.note((MALLORY, 1), Vec::new(), |(name, _)| name == "other", || now);
        assert_eq!(backoff.turned_away(MALLORY, 1, || now), slow());
        assert_eq!(backoff.turned_away(ALICE, 1, || now), []);
        assert_eq!(backoff.turned_away(MALLORY, 2, || now), []);
        backoff.note((MALLORY, 1), Vec::new(), |_| true, || now);
        assert_eq!(backoff.turned_away(MALLORY, 1, || now), []);
    }

    #[test]
    fn no_number_of_names_backs_it_off_for_another_namespace() {
        let (streaks, now) = (CallerBackoff::default(), Instant::now());
        for number in 0..100 {
            fail_enough(&streaks, Caller { user: &number.to_string(), ..MALLORY }, now);
        }
        fail_enough(&streaks, Caller { user: ALICE.user, ..MALLORY }, now);
        fail_enough(&streaks, Caller { namespace: ALICE.namespace, ..MALLORY }, now);
        assert!(!streaks.turns_away(ALICE, || now));
    }
}
