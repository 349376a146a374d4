//! Keeps the audit out of admission's way.

use std::{
    thread,
    time::{Duration, Instant},
};

/// Admission counts as busy for this long after a request.
const BUSY_FOR: Duration = Duration::from_secs(1);
const MAX_THREADS: usize = 4;
/// While admission is idle, the audit looks up from its work this often.
const BATCH_TIME: Duration = Duration::from_millis(20);
/// A slow policy has cost its time already, and a long rest would only delay other objects.
const MAX_REST: Duration = Duration::from_millis(100);

pub(super) struct Pace {
    threads: usize,
    last_request: Option<Instant>,
}

impl Pace {
    /// Lowers the priority of the calling thread, and of those that it starts. Only Linux gives each thread its own.
    pub(super) fn of_this_thread() -> Self {
        #[cfg(target_os = "linux")]
        if let Err(error) = rustix::process::nice(5) {
            tracing::warn!("can't lower the audit's priority: {error}");
        }
        Self { threads: thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS), last_request: None }
    }

    /// Gives `work` the threads and the time that it may use. While admission is busy, that is one object on one thread,
    /// and then a rest as long as the work. A priority alone would not do, since a container's threads share one quota
    /// of processor time, and all are stopped once it is spent.
    pub(super) fn run(&mut self, has_had_a_request: bool, work: impl FnOnce(usize, Duration)) {
        let began = Instant::now();
        if has_had_a_request {
            self.last_request = Some(began);
        }
        if self.last_request.is_none_or(|last| began - last > BUSY_FOR) {
            return work(self.threads, BATCH_TIME);
        }
        work(1, Duration::ZERO);
        thread::sleep(began.elapsed().min(MAX_REST));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_request_it_judges_one_object_at_a_time_and_rests() {
        let (mut pace, mut given) = (Pace { threads: 4, last_request: None }, Vec::new());
        pace.run(false, |threads, time| given.push((threads, time)));
        let began = Instant::now();
        pace.run(true, |threads, time| {
            given.push((threads, time));
            thread::sleep(MAX_REST / 10);
        });
        assert!(began.elapsed() >= MAX_REST / 5);
        assert_eq!(given, [(4, BATCH_TIME), (1, Duration::ZERO)]);
    }
}
