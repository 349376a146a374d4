//! Keeps each plugin's running version in step with its files.
//!
//! A [`source`] offers each plugin's module and config. The [`supervisor`] runs one instance for each plugin, which
//! feeds events to its [`lifecycle`] and carries out the effects that come back. Two effects take time: to
//! fetch a module from a registry, and to [`load`] a version.

pub(crate) mod history;
mod lifecycle;
pub(crate) mod load;
pub(crate) mod load_status;
pub(crate) mod refusal;
pub(crate) mod source;
pub(crate) mod spec;
pub(crate) mod supervisor;
