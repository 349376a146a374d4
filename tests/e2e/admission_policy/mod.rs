//! CEL and the plugin admission-policy, against the API server's own admission policies.
//!
//! `REEVE_TEST_SEED` chooses what is generated. `REEVE_TEST_EXPRESSIONS` and `REEVE_TEST_OBJECTS` set how much.

mod differential;
mod expressions;
mod kubescape;
mod language;
mod objects;
mod offline;
mod schemas;
mod server;
