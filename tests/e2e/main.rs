//! The `reeve` binary on real servers, with compiled plugins. One binary, since each takes long to link.

mod engine;
mod replication;
