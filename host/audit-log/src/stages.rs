//! Picks one event for each request, from its several stages and from files that overlap.

use std::{
    hash::{BuildHasher, RandomState},
    ops::ControlFlow,
};

use crate::{
    event::{Event, Stage},
    recent::Recent,
};

const MAX_RECEIVED_BYTES: usize = 32 << 20;
const MAX_REMEMBERED: usize = 400_000;

pub(crate) struct Stages {
    hasher: RandomState,
    /// The requests that have had no response yet.
    received: Recent<Event>,
    /// Those that have been given, and will have another event when they end. That may be days later.
    lasting: Recent<()>,
    /// The last that have been given. Files are merged by time, so a copy of an event is near the original.
    given: Recent<()>,
}

impl Default for Stages {
    fn default() -> Self {
        Self {
            hasher: RandomState::new(),
            received: Recent::new(MAX_RECEIVED_BYTES),
            lasting: Recent::new(MAX_REMEMBERED),
            given: Recent::new(MAX_REMEMBERED),
        }
    }
}

impl Stages {
    /// Gives a request's first event that has a response, since earlier ones lack impersonation and objects.
    pub(crate) fn add(&mut self, event: Event, mut give: impl FnMut(Event) -> ControlFlow<()>) -> ControlFlow<()> {
        let key = self.hasher.hash_one((&event.audit_id, &event.request_received_timestamp, &event.request_uri));
        let is_given = self.given.get(key).is_some() || self.lasting.get(key).is_some();
        if event.is_unfinished() {
            let size = event.size();
            for (key, overdue) in (!is_given).then(|| self.received.insert(key, event, size)).into_iter().flatten() {
                self.lasting.put(key, (), 1);
                give(overdue)?;
            }
            return ControlFlow::Continue(());
        }
        self.received.remove(key);
        self.given.put(key, (), 1);
        // A request that fails authentication has no later stage.
        if event.stage == Some(Stage::ResponseStarted) && event.code() != 401 {
            self.lasting.put(key, (), 1);
        } else {
            self.lasting.remove(key);
        }
        if is_given { ControlFlow::Continue(()) } else { give(event) }
    }

    /// The requests to which the log has no response, oldest first.
    pub(crate) fn unfinished(self) -> impl Iterator<Item = Event> {
        let mut events = Vec::from_iter(self.received.into_values());
        events.sort_by(|a, b| a.stage_timestamp.cmp(&b.stage_timestamp));
        events.into_iter()
    }
}
