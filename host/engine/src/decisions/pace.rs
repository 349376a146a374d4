//! Tells a plugin that is slow from one whose thread a busy machine happened to hold up.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use super::moment::Moment;

/// Two such calls in a row are worth a thread of their own, and failing after one is worth backing off.
pub(super) const SLOW_CALL: Duration = Duration::from_millis(5);
/// Longer than a scheduler usually keeps a thread waiting, so one is enough.
const VERY_SLOW_CALL: Duration = Duration::from_millis(25);
const REMEMBER_SLOW: Duration = Duration::from_secs(10);

pub(super) struct Pace {
    last_was_slow: AtomicBool,
    found_slow: Moment,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self { last_was_slow: false.into(), found_slow: Moment::unset() }
    }

    pub(super) fn note(&self, call: Duration) {
        let (is_slow, last_was_slow) = (call >= SLOW_CALL, self.last_was_slow.load(Relaxed));
        if call >= VERY_SLOW_CALL || (is_slow && last_was_slow) {
            self.found_slow.set_now();
        }
        if is_slow != last_was_slow {
            self.last_was_slow.store(is_slow, Relaxed);
        }
    }

    pub(super) fn has_been_slow(&self) -> bool {
        self.found_slow.elapsed().is_some_and(|since| since < REMEMBER_SLOW)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_slow_after(milliseconds: &[u64]) -> bool {
        let pace = Pace::new();
        milliseconds.iter().for_each(|call| pace.note(Duration::from_millis(*call)));
        pace.has_been_slow()
    }

    #[test]
    fn calls_that_were_held_up_now_and_then_make_no_plugin_slow() {
        assert!(!is_slow_after(&[0, 24, 0, 24, 4, 4]));
        assert!(is_slow_after(&[5, 5, 0]) && is_slow_after(&[25, 0]));
    }
}
