//! The order of a set of writes. Plugins give the edges; nothing here knows a kind.

mod fetcher;
mod graph;
mod schedule;
#[cfg(test)]
mod tests;

pub use fetcher::Fetcher;
pub use graph::{Cycle, Graph};
pub use schedule::{Schedule, Turn, Waiting};
