//! Sources of which each plugin has its own.

use std::{collections::BTreeMap, sync::Arc};

use reeve_core::{Collection, Table};
use tokio::sync::watch;

use crate::{Source, Summarize};

/// The sources that all plugins share, by name.
pub type Sources = BTreeMap<String, Arc<dyn Source>>;

/// Joins the shared watch of a collection's summaries. The watch runs for as long as any receiver lives.
pub type Subscribe = Box<dyn Fn(&Collection, Summarize) -> watch::Receiver<Table> + Send + Sync>;

/// Creates a private source for each plugin that uses its name.
pub trait SourceFactory: Send + Sync {
    /// The name that plugins and grants give as `source`.
    fn name(&self) -> &str;

    /// Called when a plugin first uses the name. The source outlives a reload, and is dropped when the plugin stops.
    fn create(&self, shared: &Sources, subscribe: Subscribe) -> Arc<dyn Source>;
}
