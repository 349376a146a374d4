//! JMESPath as Kyverno evaluates it, with Kyverno's functions.
//!
//! The `jmespath` crate parses. Its interpreter needs every input copied into its own type, and can't tell a missing
//! key from null, so this crate has its own, which borrows from [`Value`]s.

mod data;
mod functions;
mod image;
mod interpreter;
mod json;
mod node;
mod parameters;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, time::SystemTime};

use serde_json::Value;

use crate::{
    data::Data,
    interpreter::Interpreter,
    node::{Lowering, Node},
    parameters::{Form, Skeleton, Token},
};
pub use crate::{
    image::ImageInfo,
    json::{as_text, descend, equal, to_json},
    parameters::Piece,
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// No message quotes a value, which might be a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Only a path gives this. As an operand, an argument or an item, a missing key is null.
    #[error("Unknown key {0:?} in path")]
    MissingKey(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0} is unsupported")]
    Unsupported(&'static str),
    /// The [`Environment`] failed. No operator hides this.
    #[error("{0}")]
    Environment(Box<dyn std::error::Error>),
}

impl Error {
    fn invalid(cause: impl std::fmt::Display) -> Self {
        Self::Invalid(cause.to_string())
    }
}

impl From<reeve_re2::Error> for Error {
    fn from(error: reeve_re2::Error) -> Self {
        match error {
            reeve_re2::Error::Invalid(_) => Self::invalid(error),
            reeve_re2::Error::Unsupported(feature) => Self::Unsupported(feature),
        }
    }
}

/// What an expression can learn beyond its input.
pub trait Environment<'a> {
    /// The value at a path that starts with a variable's name.
    fn variable(&self, path: &[String]) -> Result<Cow<'a, Value>>;

    fn now(&self) -> SystemTime;

    /// What `random` derives its text from.
    fn seed(&self) -> String;
}

#[derive(Debug)]
pub struct Expression {
    root: Node,
    tokens: Vec<Token>,
    variables: Vec<String>,
    has_wildcard: bool,
}

impl Expression {
    pub fn parse(text: &str) -> Result<Self> {
        Self::with_parameters(&[Piece::Text(text)])
    }

    /// An expression with gaps, such as `a."GAP"`, `[?name == 'GAP']` or `a[GAP]`. It is parsed once, without what
    /// fills them, so no value can change its structure.
    pub fn with_parameters(pieces: &[Piece]) -> Result<Self> {
        let Skeleton { text, tokens } = Skeleton::new(pieces)?;
        let ast = jmespath::parse(&text).map_err(|error| Error::invalid(error.reason))?;
        let has_wildcard = tokens.iter().any(Token::has_wildcard);
        let mut lowering = Lowering { text: &text, tokens: &tokens, has_wildcard, depth: 0 };
        let root = lowering.lower(ast)?;
        let has_wildcard = lowering.has_wildcard;
        if root.starts_with_parameter() {
            return Err(Error::Unsupported("an expression that comes from a variable"));
        }
        let mut variables = Vec::new();
        root.add_roots(&mut variables);
        Ok(Self { root, tokens, variables, has_wildcard })
    }

    /// Searches `input`, or with none, the environment's variables. `parameters` fill the gaps, in order.
    pub fn evaluate<'a>(
        &'a self,
        input: Option<&'a Value>,
        parameters: &[Cow<Value>],
        environment: &dyn Environment<'a>,
    ) -> Result<Cow<'a, Value>> {
        let bound = self.tokens.iter().map(|token| token.bind(parameters)).collect::<Result<Vec<_>>>()?;
        let input = input.map_or(Data::Variables, Data::Borrowed);
        Ok(Interpreter::new(environment, &bound).run(&self.root, &input)?.into_cow())
    }

    /// The variables that it reads if it has no input. `@` stands for any of them.
    pub fn variables(&self) -> &[String] {
        &self.variables
    }

    /// Whether its parameters are only keys and indexes, which choose among values and never become one.
    pub fn only_selects_by_parameters(&self) -> bool {
        self.tokens.iter().all(|token| matches!(token.form, Form::Key | Form::Index))
    }

    /// Whether a literal in it has a `*` or a `?`.
    pub fn has_wildcard(&self) -> bool {
        self.has_wildcard
    }
}
