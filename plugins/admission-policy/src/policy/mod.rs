//! Reading and compiling policies and bindings.
//!
//! One with a fault is still read as far as it can be, so that the requests which it matches fail as its failure
//! policy says.

mod binding;
mod definition;
mod expressions;

pub(crate) use binding::Binding;
pub(crate) use definition::Definition;
pub(crate) use expressions::Expressions;
