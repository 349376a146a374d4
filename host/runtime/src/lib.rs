//! The [`settings`], and the wiring of sources, engine and servers into a process that [`run`]s.

pub mod bundled;
pub mod certificate;
mod cluster_state;
mod election;
mod error;
mod events;
mod exemptions;
pub mod logging;
mod object_api;
mod own_crd;
pub mod plugin_objects;
pub mod promotion;
pub mod rbac;
mod registries;
mod remote;
mod reports;
mod run;
pub mod settings;
mod sources;
pub mod state;
mod traces;
pub mod webhooks;

pub use self::{
    error::Error,
    run::run,
    sources::{ConfiguredSources, open_sources},
};
