//! The CEL of admission policies: what expressions see, and what their results mean.

mod conditions;
mod input;
mod source;
mod validator;

pub use conditions::Conditions;
pub use input::Input;
pub use source::{AuditAnnotation, Named, Source, Validation, compile_field, compile_variables};
pub use validator::{Outcome, Validator, Violation};
