use std::fmt::{self, Display};

use regorus::unstable::Span;

/// A line of a module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub module: String,
    pub line: u32,
}

impl From<&Span> for Location {
    fn from(span: &Span) -> Self {
        Self { module: span.source.file().clone(), line: span.line }
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.module, self.line)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Parse,
    Compile,
    /// OPA would run the policy, and this crate can't.
    Unsupported,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{location}: {cause}")]
pub struct CompileError {
    pub phase: Phase,
    pub location: Location,
    pub cause: String,
}

impl CompileError {
    pub(crate) fn invalid(span: &Span, cause: impl Display) -> Self {
        Self { phase: Phase::Compile, location: span.into(), cause: cause.to_string() }
    }

    pub(crate) fn unsupported(span: &Span, what: impl Display) -> Self {
        Self { phase: Phase::Unsupported, location: span.into(), cause: format!("{what} is not supported") }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum EvalError {
    /// A rule, a function or a key has two values. The text is OPA's.
    #[error("{0}")]
    Conflict(String),
    #[error("cannot read data.inventory: {0}")]
    Data(Box<dyn std::error::Error>),
    /// OPA would have an answer, and this crate can't be sure to give the same.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// A value is too large or too deep for the machine.
    #[error("{0}")]
    Limit(String),
}
