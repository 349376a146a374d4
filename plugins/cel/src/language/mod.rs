//! The language, with no function but its operators.
//!
//! Compiling parses an expression, expands its `macros`, has its types checked by `check`, and rewrites it in `lower`
//! so that the `cel` crate evaluates it as the API server would.

mod arguments;
mod ast;
mod check;
mod declarations;
mod environment;
mod error;
mod extension_macros;
mod first_error;
mod hidden;
mod literals;
mod lower;
mod macros;
mod operators;
mod program;
mod types;
mod value;

pub use arguments::{Arguments, Returned, failure, list, no_such_overload, optional, returns, strings};
pub(crate) use ast::literal_text;
pub use declarations::Declarations;
pub(crate) use declarations::{Kept, standard};
pub use environment::Environment;
pub use error::{CompileError, Error};
pub(crate) use hidden::Hidden;
pub use literals::{Known, Literals, Origin};
pub use program::{Program, Scope, Variables};
pub(crate) use types::Types;
pub(crate) use value::sorted_entries;
pub use value::{Value, to_json};
