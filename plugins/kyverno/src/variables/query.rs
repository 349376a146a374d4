//! JMESPath in a policy: a field that is an expression, or a variable in a string.

use std::{borrow::Cow, time::SystemTime};

use reeve_jmespath::{self as jmespath, Environment, Expression, Piece};
use reeve_sdk::{Fault, Field};
use serde_json::Value;

use super::{Part, Scope, Text, references};
use crate::error::{Error, Result, unsupported};

const MAX_NESTING: usize = 8;
/// A longer expression is cut short in messages.
const MAX_QUOTED_CHARACTERS: usize = 200;

/// Where a value may come from, in the order of how freely a request's author can choose it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    /// The policy, or a ConfigMap that it names.
    #[default]
    Configuration,
    /// An API call.
    Cluster,
    Request,
}

/// A field such as `jmesPath` or `list`. A variable in it is a parameter, and never becomes syntax.
#[derive(Debug)]
pub(crate) struct Query {
    expression: Expression,
    /// The expression's text, whose variables are its parameters.
    text: Text,
    /// The expression and its field, for messages.
    place: String,
}

/// What is between `{{` and `}}`.
#[derive(Debug)]
pub(crate) struct Variable(Box<Query>);

impl Query {
    pub(crate) fn compile(field: &Field) -> Result<Self, Fault> {
        Self::parse(&references::unescape(field.required_text()?), field, 0)
    }

    /// None if the field is absent or empty.
    pub(crate) fn optional(field: &Field) -> Result<Option<Self>, Fault> {
        field.text()?.map(|_| Self::compile(field)).transpose()
    }

    fn parse(written: &str, field: &Field, depth: usize) -> Result<Self, Fault> {
        let text = Text::parse_within(written, field, depth)?;
        let pieces = text.parts().iter().map(|part| match part {
            Part::Literal(text) => Piece::Text(text),
            Part::Variable(_) => Piece::Parameter,
        });
        let quoted: String = written.trim().chars().take(MAX_QUOTED_CHARACTERS).collect();
        let expression = Expression::with_parameters(&pieces.collect::<Vec<_>>()).map_err(|error| match error {
            jmespath::Error::Unsupported(feature) => unsupported(field, feature),
            error => field.invalid(format_args!("`{quoted}` is not valid JMESPath: {error}")),
        })?;
        Ok(Self { expression, text, place: format!("{quoted} at {}", field.invalid("").field) })
    }

    /// A key that is missing is an error.
    pub(crate) fn evaluate<'a>(&'a self, scope: &'a Scope) -> Result<Cow<'a, Value>> {
        self.run(None, scope, false).map_err(|error| self.explain(error))
    }

    /// A key that is missing gives None.
    pub(crate) fn find<'a>(&'a self, scope: &'a Scope) -> Result<Option<Cow<'a, Value>>> {
        match self.run(None, scope, false) {
            Err(jmespath::Error::MissingKey(_)) => Ok(None),
            result => result.map(Some).map_err(|error| self.explain(error)),
        }
    }

    /// Searches `input`. Only its parameters come from the scope.
    pub(crate) fn search<'a>(&'a self, input: &'a Value, scope: &'a Scope) -> Result<Cow<'a, Value>> {
        self.run(Some(input), scope, false).map_err(|error| self.explain(error))
    }

    /// Searches `input` or else the scope. None if the expression itself fails, so that a default can stand in.
    /// The failure of a variable that it reads is still an error.
    pub(crate) fn attempt<'a>(&'a self, input: Option<&'a Value>, scope: &'a Scope) -> Result<Option<Cow<'a, Value>>> {
        match self.run(input, scope, false) {
            Err(jmespath::Error::MissingKey(_) | jmespath::Error::Invalid(_)) => Ok(None),
            result => result.map(Some).map_err(|error| self.explain(error)),
        }
    }

    pub(crate) fn words(&self) -> impl Iterator<Item = &str> {
        self.text.words()
    }

    pub(crate) fn source(&self, scope: &Scope) -> Source {
        let sources = self.expression.variables().iter().map(|name| scope.source(name));
        sources.fold(self.source_of_parameters(scope), Source::max)
    }

    pub(crate) fn source_of_parameters(&self, scope: &Scope) -> Source {
        if self.expression.only_selects_by_parameters() { Source::Configuration } else { self.text.source(scope) }
    }

    /// Whether the policy wrote a `*` or a `?` in it, or one can reach it from elsewhere than the request.
    pub(crate) fn has_own_wildcard(&self, scope: &Scope) -> bool {
        self.expression.has_wildcard()
            || self.expression.variables().iter().any(|name| scope.has_own_wildcard(name))
            || self.text.variables().any(|parameter| parameter.has_own_wildcard(scope))
    }

    fn run<'a>(
        &'a self,
        input: Option<&'a Value>,
        scope: &'a Scope,
        reads_old_object: bool,
    ) -> jmespath::Result<Cow<'a, Value>> {
        let parameters = self.text.variables().map(|variable| variable.evaluate(scope));
        let parameters = parameters.collect::<Result<Vec<_>>>()?;
        self.expression.evaluate(input, &parameters, &Surroundings { scope, place: &self.place, reads_old_object })
    }

    fn explain(&self, error: jmespath::Error) -> Error {
        let error = match error {
            jmespath::Error::MissingKey(_) => Error::Unresolved(error.to_string()),
            jmespath::Error::Invalid(cause) => Error::Invalid(cause),
            jmespath::Error::Unsupported(_) => Error::Unsupported(error.to_string()),
            jmespath::Error::Environment(error) => error.downcast().map_or_else(Error::invalid, |error| *error),
        };
        error.context(format_args!("failed to resolve {}", self.place))
    }
}

impl From<Error> for jmespath::Error {
    fn from(error: Error) -> Self {
        Self::Environment(Box::new(error))
    }
}

impl Variable {
    pub(super) fn parse(inner: &str, field: &Field, depth: usize) -> Result<Self, Fault> {
        if depth == MAX_NESTING {
            return Err(field.invalid(format_args!("variables are nested at most {MAX_NESTING} deep")));
        }
        // A dash asks that the value not be searched for variables, and here none ever is.
        let inner = inner.trim_start();
        Ok(Self(Box::new(Query::parse(inner.strip_prefix('-').unwrap_or(inner), field, depth + 1)?)))
    }

    /// On a delete, `request.object` is the object that is being deleted.
    pub(crate) fn evaluate<'a>(&'a self, scope: &'a Scope) -> Result<Cow<'a, Value>> {
        self.0.run(None, scope, scope.is_delete()).map_err(|error| self.0.explain(error))
    }

    /// Whether its value comes only from the policy and from ConfigMaps, so that it may hold a pattern's operators.
    pub(crate) fn is_configuration(&self, scope: &Scope) -> bool {
        self.source(scope) == Source::Configuration
    }

    pub(crate) fn mentions(&self, word: &str) -> bool {
        self.0.words().any(|own| own == word)
    }

    pub(super) fn source(&self, scope: &Scope) -> Source {
        self.0.source(scope)
    }

    pub(super) fn has_own_wildcard(&self, scope: &Scope) -> bool {
        self.0.has_own_wildcard(scope)
    }

    pub(super) fn has_wildcard(&self) -> bool {
        self.0.expression.has_wildcard() || self.0.text.variables().any(Self::has_wildcard)
    }
}

struct Surroundings<'a> {
    scope: &'a Scope<'a>,
    place: &'a str,
    reads_old_object: bool,
}

impl<'a> Environment<'a> for Surroundings<'a> {
    fn variable(&self, path: &[String]) -> jmespath::Result<Cow<'a, Value>> {
        match path {
            [request, object, rest @ ..] if self.reads_old_object && request == "request" && object == "object" => {
                self.scope.variable(&[&[request.clone(), "oldObject".into()], rest].concat())
            }
            _ => self.scope.variable(path),
        }
    }

    fn now(&self) -> SystemTime {
        self.scope.now()
    }

    fn seed(&self) -> String {
        self.scope.seed() + self.place
    }
}
