//! `reeve test`, as a library: it finds test files, and runs other engines' suites through the plugins that speak
//! their languages.
//!
//! Each format has a folder, [`gator`] and [`kyverno`]. A format turns a file into [`Outcome`]s, with a [`CompiledPlugin`].

mod filter;
mod find;
pub mod gator;
pub mod kyverno;
mod manifest;
mod outcome;
mod plugin;

pub use self::{
    filter::{Filter, FilterError},
    find::{FindError, Format, TestFile, find},
    outcome::{Outcome, Status},
    plugin::CompiledPlugin,
};
