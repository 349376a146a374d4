//! `reeve audit` and `reeve test`.

mod cluster;
mod defaults;
mod differential;
mod files;
mod fixture;
mod formats;
mod languages;
mod suites;
