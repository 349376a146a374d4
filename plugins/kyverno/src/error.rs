//! Why a rule could not be evaluated. What is wrong with a policy's text is a [`Fault`], which names the field.

use std::fmt::Display;

use reeve_sdk::{Fault, Field, ReadError};

/// The reason of a [`Fault`] for what Kyverno has and Reeve lacks.
pub(crate) const UNSUPPORTED: &str = "Unsupported";

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Each of these fails a request as the policy's failure policy says. None is a pass, and none prunes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Unsupported(String),
    /// The policy is wrong, or doesn't fit this object.
    #[error("{0}")]
    Invalid(String),
    /// A variable names something that is not there.
    #[error("{0}")]
    Unresolved(String),
    /// A read failed, or was not allowed.
    #[error("{0}")]
    Read(String),
}

impl Error {
    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self::Invalid(cause.to_string())
    }

    /// Says what was being done, as in `failed to evaluate preconditions: CAUSE`.
    #[must_use]
    pub(crate) fn context(mut self, doing: impl Display) -> Self {
        let (Self::Unsupported(cause) | Self::Invalid(cause) | Self::Unresolved(cause) | Self::Read(cause)) = &mut self;
        *cause = format!("{doing}: {cause}");
        self
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        Self::Read(error.to_string())
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault.reason {
            UNSUPPORTED => Self::Unsupported(fault.to_string()),
            _ => Self::Invalid(fault.to_string()),
        }
    }
}

/// Reads as `FIELD: FEATURE is unsupported`.
pub(crate) fn unsupported(field: &Field, feature: impl Display) -> Fault {
    let mut fault = field.invalid(format_args!("{feature} is unsupported"));
    fault.reason = UNSUPPORTED;
    fault
}
