//! The functions that the API server offers, and what it takes to add others.
//!
//! ```
//! use reeve_cel::library::{self, Arguments, returns, types::CelString};
//! use reeve_cel::{Environment, Variables};
//!
//! let environment = Environment::new(&[library::kubernetes, |declarations| {
//!     declarations.function("string::twice() -> string", |it| returns::<CelString>(it.text(0)?.repeat(2)));
//! }]);
//! let value = environment.compile("'ab'.twice()")?.evaluate(&Variables::default().scope([]))?;
//! assert_eq!(value.as_str(), Some("abab"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod conversions;
mod extensions;
mod formats;
mod lists;
mod network;
mod objects;
mod opaque;
mod optionals;
mod patterns;
mod quantities;
mod string_format;
mod strings;
mod time;
mod urls;
mod versions;

pub use cel::{
    ExecutionError,
    common::{types, value::CowVal},
};
pub use extensions::extensions;
pub use objects::{check_type_names, patch_types};
pub use opaque::{Opaque, OpaqueType};

use crate::language::Declarations;
pub use crate::language::{Arguments, Returned, failure, list, no_such_overload, optional, returns, strings, to_json};

/// CEL's standard functions, and the libraries of Kubernetes 1.34 but for the authorizer.
pub fn kubernetes(declarations: &mut Declarations) {
    conversions::declare(declarations);
    formats::declare(declarations);
    lists::declare(declarations);
    network::declare(declarations);
    optionals::declare(declarations);
    patterns::declare(declarations);
    quantities::declare(declarations);
    string_format::declare(declarations);
    strings::declare(declarations);
    time::declare(declarations);
    urls::declare(declarations);
    versions::declare(declarations);
}
