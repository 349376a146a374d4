//! What Kubernetes' admission policies and Kyverno's CEL policies share, beyond the language: the fields that hold
//! their expressions, their parameters, their mutations, and what they look up about a request.

pub mod fields;
pub mod json_patch;
mod lookups;
mod mutation;
mod parameters;
pub mod schema;

pub use lookups::{LookupError, Lookups};
pub use mutation::Mutation;
pub use parameters::{ParamKind, ParamRef};
