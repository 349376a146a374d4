//! CEL as Kubernetes evaluates it, for plugins.
//!
//! The `cel` crate parses and evaluates. This one adds what the API server has and that crate lacks: a type checker,
//! Kubernetes' libraries, and the rules of admission policies. Where the two differ, it follows the API server.
//!
//! ```
//! use reeve_cel::{Environment, Input, Source, Validator, Value};
//!
//! let source: Source = serde_json::from_value(serde_json::json!({
//!     "validations": [{"expression": "quantity(object.size).isLessThan(quantity('1Gi'))", "message": "too large"}],
//! }))?;
//! let validator = Validator::compile(&Environment::admission(), &source)?;
//! let input = Input { object: Value::parse(r#"{"size": "2048Mi"}"#)?, ..Input::default() };
//! assert_eq!(validator.validate(&input).violations[0].message, "too large");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! For other variables and functions, give [`Environment::new`] [`library::kubernetes`] and a library of your own.

mod admission;
mod language;
pub mod library;

pub use admission::{
    AuditAnnotation, Conditions, Input, Named, Outcome, Source, Validation, Validator, Violation, compile_field,
    compile_variables,
};
pub use language::{
    CompileError, Declarations, Environment, Error, Known, Literals, Origin, Program, Scope, Value, Variables,
};
