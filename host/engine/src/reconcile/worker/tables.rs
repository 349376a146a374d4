//! A worker's subscriptions to the hub, which follow its plugin's rights.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use reeve_core::{Collection, Rights, Table};
use reeve_sources::Summarize;
use tokio::sync::watch;

use crate::hub::Hub;

pub(super) struct Tables {
    hub: Arc<Hub>,
    plugin: String,
    rights: Arc<Rights>,
    /// By position in the rights. None for a retired collection.
    receivers: Vec<Option<watch::Receiver<Table>>>,
}

impl Tables {
    /// It must be called inside the runtime, and so must [`Tables::follow`].
    pub(super) fn new(hub: Arc<Hub>, plugin: &str, rights: Arc<Rights>) -> Self {
        let mut tables = Self { hub, plugin: plugin.into(), rights, receivers: Vec::new() };
        tables.subscribe();
        tables
    }

    pub(super) fn follow(&mut self, rights: Arc<Rights>) {
        if !Arc::ptr_eq(&self.rights, &rights) {
            self.rights = rights;
            self.subscribe();
        }
    }

    fn subscribe(&mut self) {
        self.receivers.resize_with(self.rights.collections().len(), || None);
        for (position, (collection, receiver)) in self.rights.collections().zip(&mut self.receivers).enumerate() {
            if self.rights.is_retired(position) {
                *receiver = None;
            } else if receiver.is_none() {
                receiver.insert(self.hub.subscribe_for(&self.plugin, collection)).mark_changed();
            }
        }
    }

    /// A watch beside those of the rights.
    pub(super) fn summaries(&self, collection: &Collection, summarize: Summarize) -> watch::Receiver<Table> {
        self.hub.subscribe_to_summaries(collection, summarize)
    }

    /// Each table that has changed since the last call, with its position.
    pub(super) fn take_changed(&mut self) -> impl Iterator<Item = (usize, Table)> {
        self.receivers.iter_mut().enumerate().filter_map(|(position, receiver)| {
            let receiver = receiver.as_mut().filter(|receiver| receiver.has_changed().unwrap_or(false))?;
            Some((position, receiver.borrow_and_update().clone()))
        })
    }

    /// For each table, a future that resolves when it changes, and leaves that change to be taken.
    pub(super) fn changes(&mut self) -> impl Iterator<Item = BoxFuture<'_, ()>> {
        self.receivers.iter_mut().flatten().map(|table| {
            async {
                // A table whose watch has ended, as at shutdown, never changes again.
                if table.changed().await.is_err() {
                    std::future::pending::<()>().await;
                }
                table.mark_changed();
            }
            .boxed()
        })
    }
}
