//! A plugin's revisions. Every replica knows them, whether or not it leads.

use std::sync::Arc;

use crate::{Engine, History, OperationError};

impl Engine {
    /// Blocks.
    pub fn history(&self, plugin: &str) -> Result<History, OperationError> {
        let unknown = || OperationError::Unknown(format!("no plugin named {plugin} has served; see `reeve status`"));
        self.supervisor.history(plugin).and_then(|store| store.history()).ok_or_else(unknown)
    }

    /// The module of one of its revisions. Blocks.
    pub fn module(&self, plugin: &str, digest: &str) -> Result<Arc<[u8]>, OperationError> {
        let module = self.supervisor.history(plugin).and_then(|store| store.module(digest));
        module.ok_or_else(|| OperationError::Unable(format!("the module {digest} of {plugin} is no longer kept")))
    }
}
