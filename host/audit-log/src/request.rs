//! One request of the log.

use std::{sync::Arc, time::SystemTime};

use crate::event::Event;

pub struct LoggedRequest {
    pub(crate) event: Event,
    pub(crate) old_object: Option<Arc<str>>,
}

/// Why the log doesn't tell what Reeve would have been asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    /// It has only the stage `RequestReceived`.
    NoResponse,
    /// The log doesn't say whom the user asked to be.
    RefusedImpersonation,
    /// Its level is `Metadata`.
    NoObject,
    /// The API server dropped the objects, since the event was too large.
    Truncated,
    /// The log has the patch, and not the object that it led to.
    OnlyThePatch,
    NoOldObject,
}

impl LoggedRequest {
    /// Its `auditID`.
    pub fn id(&self) -> &str {
        &self.event.audit_id
    }

    pub fn time(&self) -> Option<SystemTime> {
        let time: jiff::Timestamp = self.event.request_received_timestamp.parse().ok()?;
        (time.as_second() >= 0).then(|| time.into())
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        self.event.size() + self.old_object.as_ref().map_or(0, |old| old.len())
    }

    /// Whether it got as far as the authorizers. Authentication and flow control come before them.
    pub(crate) fn has_reached_authorization(&self) -> bool {
        self.event.was_authorized().is_some() || !matches!(self.event.code(), 401 | 429)
    }
}
