//! Why a hook gave no answer that can be used.

use std::{
    fmt::{self, Write},
    time::Duration,
};

use humantime::format_duration;

use super::{Hook, Size};

/// Each variant is one phase of asking a plugin. Its text may hold secrets until it is redacted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HookError {
    /// The plugin was not called, such as when its watches are not synced.
    #[error("{0}")]
    NotCalled(String),
    #[error(transparent)]
    Call(#[from] CallError),
    /// It answered, but on a view that was incomplete or not current.
    #[error("{0}")]
    UnreliableView(String),
    #[error(transparent)]
    Answer(#[from] InvalidAnswer),
    /// It admitted an object that it could not index.
    #[error("`observe` fails on the object: {0}")]
    Unobservable(CallError),
}

impl HookError {
    /// Whether it is the plugin's own error or panic. That can name source files and quote what the plugin has
    /// read, so it is not for whoever made the request.
    pub fn is_private(&self) -> bool {
        let (Self::Call(error) | Self::Unobservable(error)) = self else { return false };
        error.is_private()
    }

    pub(crate) fn redacted(mut self, redact: impl FnOnce(String) -> String) -> Self {
        if let Some(text) = self.text_mut() {
            *text = redact(std::mem::take(text));
        }
        self
    }

    /// The part that has to be redacted. The rest is the host's own words.
    pub(crate) fn text_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::NotCalled(text) | Self::UnreliableView(text) | Self::Answer(InvalidAnswer(text)) => Some(text),
            Self::Call(error) | Self::Unobservable(error) => match error {
                CallError::Returned(text) | CallError::Trap(text) | CallError::Malformed(text) => Some(text),
                _ => None,
            },
        }
    }
}

/// An answer breaks the contract, or goes beyond the plugin's grant.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidAnswer(pub String);

impl From<&str> for InvalidAnswer {
    fn from(why: &str) -> Self {
        Self(why.to_owned())
    }
}

/// How the sandbox ended a call. It displays as one line, which reads on from the plugin's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The hook's own error.
    #[error("{}", OneLine(.0))]
    Returned(String),
    #[error("trapped: {}", OneLine(.0))]
    Trap(String),
    #[error("overflowed its stack; look for unbounded recursion")]
    StackOverflow,
    #[error("ran for longer than {} (limits.{key})", format_duration(*.limit))]
    Timeout { limit: Duration, key: &'static str },
    #[error("needed more than {0} of memory (limits.memory)")]
    Memory(Size),
    #[error("logged more than {0} in one call (limits.log)")]
    LogFlood(Size),
    #[error("returned more than {0} of output (limits.output)")]
    OutputTooLarge(Size),
    #[error("returned {count} actions, more than {limit} (limits.actions)")]
    TooManyActions { count: usize, limit: usize },
    #[error("returned malformed output: {}", OneLine(.0))]
    Malformed(String),
    #[error("was interrupted, since this version no longer serves")]
    Interrupted,
    #[error("has no `{0}` hook")]
    NoHook(Hook),
    /// Not the guest's fault; a later call may succeed.
    #[error("could not start, since too many calls have been running for too long")]
    Busy,
}

impl CallError {
    fn is_private(&self) -> bool {
        matches!(self, Self::Returned(_) | Self::Trap(_))
    }

    /// What whoever made the request may be told.
    pub(crate) fn for_caller(&self) -> String {
        if self.is_private() { "it ran into an error, which Reeve's log shows".into() } else { format!("it {self}") }
    }
}

/// Shows control characters as spaces, so that a guest can neither forge a log line nor steer a terminal.
pub struct OneLine<'a>(pub &'a str);

impl fmt::Display for OneLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| f.write_char(if c.is_control() { ' ' } else { c }))
    }
}
