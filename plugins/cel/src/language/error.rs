use std::fmt;

use cel::{ExecutionError, Value};

/// Why an expression can't be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompileError {
    pub message: String,
    /// The line and column, counted from 1.
    pub position: Option<(usize, usize)>,
    /// The API server may accept the expression, but it can't be evaluated here.
    pub unsupported: bool,
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((line, column)) = self.position {
            write!(f, "line {line}, column {column}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for CompileError {}

/// A [`CompileError`] at a node of the syntax tree, whose position is looked up only when it is reported.
pub(super) struct Problem {
    pub(super) node: u64,
    pub(super) message: String,
    pub(super) unsupported: bool,
}

impl Problem {
    pub(super) fn invalid(node: u64, message: impl Into<String>) -> Self {
        Self { node, message: message.into(), unsupported: false }
    }

    pub(super) fn unsupported(node: u64, what: impl fmt::Display) -> Self {
        Self { node, message: format!("{what} is unsupported"), unsupported: true }
    }
}

/// Why an evaluation failed, in the API server's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub(super) String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<ExecutionError> for Error {
    fn from(error: ExecutionError) -> Self {
        use ExecutionError::*;
        Self(match error {
            FunctionError { message, .. } => message,
            NoSuchKey(key) => format!("no such key: {key}"),
            DivisionByZero(_) => "division by zero".into(),
            RemainderByZero(_) => "modulus by zero".into(),
            Overflow(_, Value::UInt(_), _) => "unsigned integer overflow".into(),
            Overflow(_, Value::Timestamp(_), Value::Duration(_)) | Overflow(_, _, Value::Timestamp(_)) => {
                "timestamp overflow".into()
            }
            Overflow(..) => "integer overflow".into(),
            DuplicateKey(Value::String(key)) => format!("insert failed: key {key} already exists"),
            DuplicateKey(_) => "insert failed: key already exists".into(),
            UnsupportedKeyType(_) => "a map's key must be a string, an integer or a bool".into(),
            NoSuchOverload(call) if call.function().starts_with('@') => {
                format!("no such overload: {}({})", &call.function()[1..], call.argument_types().join(", "))
            }
            // The crate's own text would show the operands, which may be long or secret.
            _ => "no such overload".into(),
        })
    }
}
