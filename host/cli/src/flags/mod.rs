//! The flags that several commands share, and what they open.

pub(crate) mod access;
pub(crate) mod apply;
pub(crate) mod cluster;
pub(crate) mod engine;
pub(crate) mod policies;
pub(crate) mod registry;
pub(crate) mod target;
