//! Counts the requests that are being decided, so that an audit can give way to them.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

/// The audit polls, so that a request has nobody to wake.
const POLL_INTERVAL: Duration = Duration::from_micros(500);

#[derive(Default)]
pub(super) struct Traffic {
    in_flight: AtomicUsize,
}

/// A request counts until this is dropped.
pub(super) struct InFlight<'a>(&'a Traffic);

impl Traffic {
    pub(super) fn begin(&self) -> InFlight<'_> {
        self.in_flight.fetch_add(1, Relaxed);
        InFlight(self)
    }

    /// Blocks while any request is being decided, and takes the time out of `patience`. With none left it returns at
    /// once, so that requests without pause can't stop an audit.
    pub(super) fn give_way(&self, patience: &mut Duration) {
        while !patience.is_zero() && self.in_flight.load(Relaxed) > 0 {
            let began = Instant::now();
            thread::sleep(POLL_INTERVAL);
            *patience = patience.saturating_sub(began.elapsed());
        }
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_waits_only_while_a_request_is_in_flight_and_only_until_its_patience_is_spent() {
        let (traffic, whole) = (Traffic::default(), 4 * POLL_INTERVAL);
        let mut patience = whole;
        drop(traffic.begin());
        traffic.give_way(&mut patience);
        assert_eq!(patience, whole);

        let _request = traffic.begin();
        traffic.give_way(&mut patience);
        assert_eq!(patience, Duration::ZERO);
    }
}
