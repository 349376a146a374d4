//! Keeps the audit out of admission's way.

use std::{
    thread,
    time::{Duration, Instant},
};

/// Admission counts as busy for this long after a request.
const BUSY_FOR: Duration = Duration::from_millis(250);
/// A slow policy has cost its time already, and a long rest would only delay other objects.
const MAX_REST: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Pace {
    last_request: Option<Instant>,
}

impl Pace {
    /// Lowers the priority of the calling thread. Only Linux gives each thread a priority of its own.
    pub(super) fn of_this_thread() -> Self {
        #[cfg(target_os = "linux")]
        if let Err(error) = rustix::process::nice(5) {
            tracing::warn!("can't lower the audit's priority: {error}");
        }
        Self::default()
    }

    /// While admission is busy, it rests for as long as it has worked. A priority alone would not do, since a
    /// container's threads share one quota of processor time, and all are stopped once it is spent.
    pub(super) fn rest_after(&mut self, worked: Duration, has_had_a_request: bool) {
        if has_had_a_request {
            self.last_request = Some(Instant::now());
        }
        if self.last_request.is_some_and(|last| last.elapsed() < BUSY_FOR) {
            thread::sleep(worked.min(MAX_REST));
        }
    }
}
