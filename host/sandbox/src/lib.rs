//! Compiles plugins and calls them within their limits.
//!
//! [`Sandbox::load`] turns a file's bytes into a [`Module`]; a [`Plugin`] is a module with settings
//! and [`Limits`]; each of its calls ends in a [`Call`], whatever the guest does. No wasmtime type
//! leaves this crate, and nothing that a guest says is logged here, since it may hold secrets.

mod binary;
mod bindings;
mod cache;
mod call;
mod compile;
mod context;
mod engine;
mod error;
mod heap;
mod hooks;
mod imports;
mod instance;
mod limits;
mod load;
mod log;
mod module;
mod ordering;
mod output;
mod plugin;
mod prepared;
mod reuse;
mod warm;
mod wasi;

pub use binary::digest;
pub use call::Call;
pub use compile::{CompileLimits, run_if_compiler};
pub use context::processor_time;
pub use engine::StartError;
pub use error::LoadError;
pub use limits::Limits;
pub use load::Sandbox;
pub use module::Module;
pub use plugin::{AdmitOptions, Plugin};
pub use reeve_core::{CallError, Hook, Size};
