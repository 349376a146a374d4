//! The engine, whatever the plugin: loading, reloading, limits, grants, outages and the command line.

mod admin;
mod bad_files;
mod cluster;
mod command_line;
mod compiling;
mod configs;
mod fixture;
mod kubeconfig;
mod local;
mod mischief;
mod narrowed;
mod promoting;
mod recordings;
mod reloading;
mod socket;
mod sources;
mod state;

use reeve_harness::copier;
