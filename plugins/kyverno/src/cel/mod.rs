//! The policies and rules that are written in CEL.
//!
//! A `rule` of a ClusterPolicy has the API server's functions. A `policy` of the group `policies.kyverno.io` also has
//! Kyverno's `library`. Its `evaluation` has steps: its `constraints`, each `exception`, its match conditions, and then
//! its `validation`, `mutation` or `generation`.

mod autogen;
mod constraints;
mod evaluation;
mod exception;
mod generation;
mod library;
mod mutation;
mod policy;
mod rule;
mod settings;
#[cfg(test)]
mod tests;
mod usage;
mod validation;

pub(crate) use exception::CelException;
pub(crate) use generation::Generated;
pub(crate) use library::Downstream;
pub(crate) use policy::CelPolicy;
pub(crate) use rule::CelRule;
pub(crate) use settings::PolicyType;
pub(crate) use validation::Judged;
