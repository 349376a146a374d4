//! `reeve apply`, `reeve delete`, and the order of a reconcile's writes.

mod failures;
mod install;
mod offline;
mod plugins;
mod pruning;
mod reading;
mod site;
mod upstream;
