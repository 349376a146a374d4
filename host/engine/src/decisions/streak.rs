//! Backs off a plugin whose calls keep failing at great cost, without letting one user, who may
//! have chosen a request that does that, shut it out for the rest.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// After this many failures in a row, the users whose requests they were are backed off.
const FAILURES: u32 = 3;
/// Once they were of this many users, the fault is the plugin's, and everyone is.
const USERS: usize = 8;
/// One request in this time still reaches the plugin, to find out whether it has recovered.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Streak {
    /// So that the usual call takes no lock.
    has_begun: AtomicBool,
    failures: Mutex<Failures>,
}

#[derive(Default)]
struct Failures {
    count: u32,
    users: HashSet<String>,
    last_try: Option<Instant>,
}

impl Streak {
    /// Whether this user's request should fail at once.
    pub(super) fn turns_away(&self, user: &str, now: impl FnOnce() -> Instant) -> bool {
        if !self.has_begun.load(Relaxed) {
            return false;
        }
        let mut failures = self.failures.lock();
        if failures.count < FAILURES || (failures.users.len() < USERS && !failures.users.contains(user)) {
            return false;
        }
        let now = now();
        let is_too_soon = failures.last_try.is_some_and(|last| now.duration_since(last) < PROBE_INTERVAL);
        if !is_too_soon {
            failures.last_try = Some(now);
        }
        is_too_soon
    }

    pub(super) fn extend(&self, user: &str, now: Instant) {
        let mut failures = self.failures.lock();
        (failures.count, failures.last_try) = (failures.count.saturating_add(1), Some(now));
        if failures.users.len() < USERS {
            failures.users.insert(user.to_owned());
        }
        self.has_begun.store(true, Relaxed);
    }

    pub(super) fn end(&self) {
        if self.has_begun.load(Relaxed) {
            let mut failures = self.failures.lock();
            *failures = Failures::default();
            self.has_begun.store(false, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_users_failures_turn_only_that_user_away_but_for_a_probe() {
        let (streak, now) = (Streak::default(), Instant::now());
        for _ in 0..FAILURES {
            assert!(!streak.turns_away("mallory", || now));
            streak.extend("mallory", now);
        }
        assert_eq!(["mallory", "alice"].map(|user| streak.turns_away(user, || now)), [true, false]);
        assert_eq!([(); 2].map(|()| streak.turns_away("mallory", || now + PROBE_INTERVAL)), [false, true]);
    }

    #[test]
    fn failures_for_many_users_turn_everyone_away_until_a_call_ends_well() {
        let (streak, now) = (Streak::default(), Instant::now());
        (0..USERS).for_each(|user| streak.extend(&user.to_string(), now));
        assert!(streak.turns_away("alice", || now));
        streak.end();
        assert!(!streak.turns_away("0", || now));
    }
}
