//! `reeve can-i`, `reeve who-can` and `reeve audit`, as a library: questions to the plugins about a [`Target`].
//!
//! A function that takes `note` calls it with what the user should know beside the answer.

mod access;
mod audit;
mod error;
mod spelling;
mod target;

pub use self::{
    access::{Access, Allowed, Answer, Authorizers},
    audit::{Audit, AuditedObject, Options, Report, Verdict, Violation},
    error::Error,
    target::{Location, ManifestUse, Target},
};
