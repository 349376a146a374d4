//! Reading and compiling policies and bindings.
//!
//! One with a fault is still read as far as it can be, so that the requests which it matches fail as its failure
//! policy says.

mod binding;
mod definition;
mod expressions;
mod parameters;

pub(crate) use binding::Binding;
pub(crate) use definition::Definition;
pub(crate) use expressions::{Expressions, Mutation};
pub(crate) use parameters::{ParamKind, ParamRef};
use reeve_sdk::{Fault, Field};

/// The field's text, which must be one of these if it is there.
fn one_of<'a>(field: &Field<'a>, allowed: &[&str]) -> Result<Option<&'a str>, Fault> {
    match field.text()? {
        Some(text) if !allowed.contains(&text) => Err(field.invalid(format_args!("must be {}", allowed.join(" or ")))),
        text => Ok(text),
    }
}
