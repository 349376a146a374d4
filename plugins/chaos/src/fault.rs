//! Why an experiment is rejected.

use std::fmt::Display;

use reeve_sdk::ReadError;

#[derive(Debug)]
pub(crate) struct Fault {
    pub reason: &'static str,
    /// It names the field, the template or the setting to change.
    pub message: String,
}

impl Fault {
    pub(crate) fn invalid(field: &str, cause: impl Display) -> Self {
        Self { reason: "Invalid", message: format!("{field}: {cause}") }
    }

    pub(crate) fn out_of_bounds(what: impl Display, setting: &str) -> Self {
        Self { reason: "OutOfBounds", message: format!("{what} is not allowed by the setting `{setting}`") }
    }
}

/// No unit runs while a watch is down, so this is a grant that is narrower than the settings.
impl From<ReadError> for Fault {
    fn from(error: ReadError) -> Self {
        Self { reason: "Unreadable", message: error.to_string() }
    }
}
