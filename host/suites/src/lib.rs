//! `reeve test`, as a library: it finds test files, and runs other engines' suites through the plugins that speak
//! their languages.
//!
//! Each format has a folder, such as [`gator`]. A format turns a file into [`Outcome`]s, with a [`CompiledPlugin`].

mod filter;
mod find;
pub mod gator;
mod outcome;
mod plugin;

pub use self::{
    filter::{Filter, FilterError},
    find::{FindError, Format, TestFile, find},
    outcome::{Outcome, Status},
    plugin::CompiledPlugin,
};
