//! Why an object is not as its spec says, for its status.

use reeve_sdk::{Code, ReadError, prelude::*, status::Condition};

/// The reasons that pass by themselves, and so deserve no warning.
pub(crate) const STARTING: &str = "Starting";
pub(crate) const RESIZING: &str = "Resizing";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    pub reason: &'static str,
    pub message: String,
}

/// What cuts a pass short: something to report, or a failed read, after which the call is made again.
pub(crate) enum Stop {
    Fault(Fault),
    Unread(ReadError),
}

impl Fault {
    pub(crate) fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    pub(crate) fn invalid(field: &str, why: &str) -> Self {
        Self::new("Invalid", format!("{field}: {why}"))
    }

    /// The first of the unit's last writes that failed for a cause of its own.
    pub(crate) fn of_last_writes(work: &Work) -> Option<Self> {
        let failed = work.last.iter().find(|outcome| {
            let kind = &outcome.target.kind;
            // After a lost reply, what is created again is there all the same.
            let is_harmless =
                matches!(outcome.code, Code::Stale | Code::Skipped | Code::Exists) || *kind == Kind::EVENT;
            !outcome.code.is_success() && !is_harmless
        })?;
        let what = format!("{} {}", failed.target.kind.name, failed.target.name);
        Some(Self::new("WriteFailed", format!("cannot {} the {what}: {}", failed.verb, failed.message)))
    }

    pub(crate) fn is_progress(reason: &str) -> bool {
        [STARTING, RESIZING].contains(&reason)
    }

    pub(crate) fn condition(&self, name: &str) -> Condition {
        Condition::new(name, false, self.reason, &self.message)
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<ReadError> for Stop {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Denied(why) => Self::Fault(Fault::new("NotGranted", why)),
            error => Self::Unread(error),
        }
    }
}

impl Stop {
    pub(crate) fn into_fault(self) -> Result<Fault, ReadError> {
        match self {
            Self::Fault(fault) => Ok(fault),
            Self::Unread(error) => Err(error),
        }
    }
}
